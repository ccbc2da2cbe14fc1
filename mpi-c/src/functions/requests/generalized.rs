//! Requests whose work the program does itself.

use std::ffi::c_int;

use oxmpi_core::{Generalized, Peer, Status};

use super::{handle, progress, resolve};
use crate::abi::*;
use crate::boundary::{Out, Result};
use crate::objects::keyval::{Opaque, returned};

/// As in other MPIs, a null function does nothing.
struct Callbacks {
    query: Option<MPI_Grequest_query_function>,
    free: Option<MPI_Grequest_free_function>,
    cancel: Option<MPI_Grequest_cancel_function>,
    state: Opaque,
}

impl Generalized for Callbacks {
    fn query(&self) -> (Status, oxmpi_core::Result<()>) {
        let mut filled = MPI_Status::EMPTY;
        // SAFETY: the program gave this function for this purpose.
        let code = self.query.map(|query| unsafe { query(self.state.get(), &mut filled) });
        let status = Status {
            // Any integer, even a negative one, comes back from this unchanged.
            source: Peer::Rank(filled.source as usize),
            tag: translate_tag(filled.tag),
            bytes: filled.bytes(),
            cancelled: filled.cancelled(),
            signature: 0,
        };
        (status, outcome(code, "a generalized request's query callback"))
    }

    fn free(&self) -> oxmpi_core::Result<()> {
        // SAFETY: the program gave this function for this purpose.
        let code = self.free.map(|free| unsafe { free(self.state.get()) });
        outcome(code, "a generalized request's free callback")
    }

    fn cancel(&self, is_complete: bool) -> oxmpi_core::Result<()> {
        // SAFETY: the program gave this function for this purpose.
        let code =
            self.cancel.map(|cancel| unsafe { cancel(self.state.get(), is_complete.into()) });
        outcome(code, "a generalized request's cancel callback")
    }
}

fn outcome(code: Option<c_int>, callback: &str) -> oxmpi_core::Result<()> {
    returned(code.unwrap_or(MPI_SUCCESS), callback)
}

pub fn grequest_start(
    query: Option<MPI_Grequest_query_function>,
    free: Option<MPI_Grequest_free_function>,
    cancel: Option<MPI_Grequest_cancel_function>,
    state: *mut u8,
    request: Out<MPI_Request>,
) -> Result {
    let callbacks = Callbacks { query, free, cancel, state: Opaque::new(state) };
    request.give(handle(progress()?.generalized(callbacks)))
}

pub fn grequest_complete(request: MPI_Request) -> Result {
    Ok(progress()?.complete_generalized(resolve(request)?)?)
}
