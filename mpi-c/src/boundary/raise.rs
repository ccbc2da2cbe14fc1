//! From a failure to an error handler.

use std::ffi::c_int;

use super::Failure;
use super::failure::Details;
use crate::abi::*;
use crate::objects::errhandler::Reaction;
use crate::objects::{codes, comm, process};

#[cold]
#[inline(never)]
pub(super) fn raise(function: &str, comm: MPI_Comm, failure: Failure) -> c_int {
    let Details { code, handler_code, message, context } = *failure.0;
    let comm = context.and_then(comm::with_context).unwrap_or(comm);
    // The raw layer names some calls itself, but knows nothing of `_c` or `_init`.
    let named = message
        .split_once(": ")
        .filter(|(name, _)| name.starts_with("MPI_") && !name.contains(' '));
    let message = format!("{function}: {}", named.map_or(&*message, |(_, rest)| rest));
    codes::remember(handler_code, &message);
    codes::remember(code, &message);
    invoke_handler(comm, handler_code, message);
    code
}

/// Does what the handler that answers for `comm` says.
pub fn invoke_handler(comm: MPI_Comm, mut code: c_int, message: String) {
    let (mut comm, reaction) = comm::reaction(comm);
    match reaction {
        Reaction::Return => {}
        Reaction::Abort => {
            let status = codes::class_of(code).filter(|class| (1..=255).contains(class));
            process::abort(status.unwrap_or(1), &format!("{message} ({})", codes::name(code)))
        }
        Reaction::Call(handler) => {
            // A handler may leave by `longjmp`, so nothing is left to drop.
            drop(message);
            // SAFETY: the program gave this function as an error handler.
            unsafe { handler(&raw mut comm, &raw mut code) }
        }
    }
}

const UNSUPPORTED: &str = "oxmpi does not implement this function";

#[cold]
#[inline(never)]
pub fn unsupported(function: &str, comm: MPI_Comm) -> c_int {
    raise(function, comm, Failure::new(MPI_ERR_UNSUPPORTED_OPERATION, UNSUPPORTED))
}

#[cold]
#[inline(never)]
pub fn unsupported_quietly(function: &str) -> c_int {
    codes::remember(MPI_ERR_UNSUPPORTED_OPERATION, &format!("{function}: {UNSUPPORTED}"));
    MPI_ERR_UNSUPPORTED_OPERATION
}

/// After a panic nothing is known of the messages in flight, so no handler can let the job go on.
#[cold]
#[inline(never)]
pub(super) fn panicked(function: &str) -> ! {
    process::abort(MPI_ERR_INTERN, &format!("{function}: a bug in oxmpi (MPI_ERR_INTERN)"))
}
