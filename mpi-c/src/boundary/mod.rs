//! The way in from C, and the way back.

mod data;
mod failure;
mod number;
mod pointer;
mod raise;

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use data::{Data, Elements, is_in_place, not_in_place, plain};
pub(crate) use failure::fail;
pub use failure::{Failure, Result};
pub use number::Number;
pub use pointer::{Array, Out, OutArray, OutStatus, OutStatuses, OutText, Text};
pub use raise::{invoke_handler, unsupported, unsupported_quietly};

use crate::abi::{MPI_Comm, MPI_SUCCESS};

/// What a parameter of C type `Raw` can be taken as. A function's signature chooses.
pub trait Argument<Raw>: Sized {
    /// Checks the argument of the parameter `name`.
    fn accept(raw: Raw, name: &'static str) -> Result<Self>;
}

/// Anything can be taken as it is, for where MPI ignores an argument on some ranks.
impl<Raw> Argument<Raw> for Raw {
    #[inline(always)]
    fn accept(raw: Raw, _: &'static str) -> Result<Self> {
        Ok(raw)
    }
}

#[inline(always)]
pub fn accept<Raw, Checked: Argument<Raw>>(raw: Raw, name: &'static str) -> Result<Checked> {
    Checked::accept(raw, name)
}

/// Runs the body of an exported function, and gives its failure to the error handler of `comm`.
#[inline(always)]
pub fn call(function: &'static str, comm: MPI_Comm, body: impl FnOnce() -> Result) -> c_int {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => MPI_SUCCESS,
        Ok(Err(failure)) => raise::raise(function, comm, failure),
        Err(_) => raise::panicked(function),
    }
}
