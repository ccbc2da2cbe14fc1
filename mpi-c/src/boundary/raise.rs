//! From a failure to an error handler (MPI 4.1, section 9.3).

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, thread};

use super::failure::Details;
use super::{Failure, Result};
use crate::abi::*;
use crate::objects::errhandler::Reaction;
use crate::objects::{codes, comm, process};

/// Runs the body of an exported function. A C++ exception from a callback passes through to the
/// caller, and a panic ends the job, since nothing is then known of the messages in flight.
#[inline(always)]
pub fn guard(function: &'static str, body: impl FnOnce() -> Result) -> Result {
    // `catch_unwind` would abort on an exception.
    let unwinding = AbortOnPanic(function);
    let outcome = body();
    mem::forget(unwinding);
    outcome
}

struct AbortOnPanic(&'static str);

impl Drop for AbortOnPanic {
    #[inline(always)]
    fn drop(&mut self) {
        abort_if_panicking(self.0);
    }
}

#[cold]
#[inline(never)]
fn abort_if_panicking(function: &str) {
    if thread::panicking() {
        process::abort(MPI_ERR_INTERN, &format!("{function}: a bug in oxmpi (MPI_ERR_INTERN)"))
    }
}

/// The outcome of a function that is not implemented.
#[cold]
#[inline(never)]
pub fn missing(was_called: &AtomicBool) -> Result {
    let text = "oxmpi does not implement this function";
    let mut failure = Failure::new(MPI_ERR_UNSUPPORTED_OPERATION, text);
    failure.0.is_printed = !was_called.swap(true, Ordering::Relaxed);
    Err(failure)
}

/// Gives the failure to the error handler that answers for `comm`, and returns its code. The
/// functions of `MPI_T` have no handler.
#[cold]
#[inline(never)]
pub fn raise(function: &'static str, comm: Option<MPI_Comm>, failure: Failure) -> c_int {
    let unwinding = AbortOnPanic(function);
    let (code, handler_code, handler) = report(function, comm, failure);
    mem::forget(unwinding);
    if let Some(handler) = handler {
        call(handler, handler_code);
    }
    code
}

/// A communicator, and the function that the program set as its error handler.
type Handler = (MPI_Comm, MPI_Comm_errhandler_function);

/// Does all but call the program's handler. That may leave by `longjmp`, so it is called only when
/// nothing is left to drop.
fn report(
    function: &str,
    comm: Option<MPI_Comm>,
    failure: Failure,
) -> (c_int, c_int, Option<Handler>) {
    let Details { code, handler_code, message, context, is_printed } = *failure.0;
    // The core names some calls itself, but knows nothing of `_c` or `_init`.
    let named = message
        .split_once(": ")
        .filter(|(name, _)| name.starts_with("MPI_") && !name.contains(' '));
    let message = format!("{function}: {}", named.map_or(&*message, |(_, rest)| rest));
    codes::remember(handler_code, &message);
    codes::remember(code, &message);
    let comm = context.and_then(comm::with_context).or(comm);
    let handler = comm.and_then(|comm| abort_or_find_handler(comm, handler_code, &message));
    if is_printed {
        process::warn(&message);
    }
    (code, handler_code, handler)
}

fn abort_or_find_handler(comm: MPI_Comm, code: c_int, message: &str) -> Option<Handler> {
    match comm::reaction(comm) {
        (_, Reaction::Return) => None,
        (comm, Reaction::Call(function)) => Some((comm, function)),
        (_, Reaction::Abort) => {
            let status = codes::class_of(code).filter(|class| (1..=255).contains(class));
            process::abort(status.unwrap_or(1), &format!("{message} ({})", codes::name(code)))
        }
    }
}

fn call((mut comm, function): Handler, mut code: c_int) {
    // SAFETY: the program gave this function as an error handler.
    unsafe { function(&raw mut comm, &raw mut code) }
}

/// Does what the handler that answers for `comm` says.
pub fn invoke_handler(comm: MPI_Comm, code: c_int, message: &str) {
    if let Some(handler) = abort_or_find_handler(comm, code, message) {
        call(handler, code);
    }
}
