//! Makes a call in its blocking, nonblocking or persistent form, and reports how it started.

use oxmpi::{ErrorKind, Persistent, Request, Result};

use crate::backend::Started;
use crate::call::{Class, Observed, Outcome};

/// Makes the call `$name` in `$form`. `$observe` is given its buffers, as a request hands them back.
macro_rules! in_form {
    ($comm:expr, $form:expr, $name:ident($($buffer:ident),* $(; $($argument:expr),*)?), $observe:expr) => {
        match $form {
            Form::Blocking => {
                $(let mut $buffer = $buffer;)*
                let called = $comm.$name($(&mut $buffer,)* $($($argument),*)?);
                done(called.map(|()| $observe(&($($buffer),*))))
            }
            Form::Nonblocking => {
                let request = $comm.nonblocking().$name($($buffer,)* $($($argument),*)?);
                pending(request.map(|request| request.map(|buffers| $observe(&buffers))))
            }
            Form::Persistent => {
                let request = $comm.persistent().$name($($buffer,)* $($($argument),*)?);
                done(request.and_then(run_once).map(|buffers| $observe(&buffers)))
            }
        }
    };
}
pub(super) use in_form;

pub type Start<'u> = Started<Request<'u, Observed>>;

pub fn outcome(result: Result<Observed>) -> Outcome {
    result.map_err(|error| match error.kind() {
        ErrorKind::Rank => Class::Rank,
        ErrorKind::Root => Class::Root,
        ErrorKind::Tag => Class::Tag,
        ErrorKind::Truncated => Class::Truncate,
        _ => Class::Other(error.to_string()),
    })
}

pub fn done<'u>(result: Result<Observed>) -> Start<'u> {
    Started::Done(outcome(result))
}

pub fn pending(request: Result<Request<'_, Observed>>) -> Start<'_> {
    request.map_or_else(|error| done(Err(error)), Started::Pending)
}

pub fn run_once<T>(mut request: Persistent<'_, T>) -> Result<T> {
    request.start()?;
    request.wait()?;
    request.into_inner()
}

pub fn nothing<T>(_: &T) -> Observed {
    Observed::default()
}
