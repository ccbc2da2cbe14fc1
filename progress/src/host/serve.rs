//! The host's end of its guests' calls.

use std::ptr;
use std::sync::Arc;
use std::task::Poll;

use oxmpi_base::{Error, Result};
use oxmpi_btl::Rank;
use oxmpi_pml::{Envelope, Id, Label, MatchedMessage, Mode, Outcome, Sink, Source};

use super::boxed::Bytes;
use super::marshal::{Marshal, Polled, Slice, Task};
use super::table::{Table, with_calls};
use super::waker::LentWaker;
use crate::progress::Progress;
use crate::request::{Generalized, Origin, Request};
use crate::status::{Completion, Status};

macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        /// What this build offers its guests.
        pub static TABLE: Table = Table {$(
            $name: {
                unsafe extern "C" fn call(engine: usize, $($argument: <$type as Marshal>::Form),*) -> <$result as Marshal>::Form {
                    // SAFETY: the guest gives this side's engine, and keeps to the method's contract.
                    unsafe {
                        let engine = &*ptr::with_exposed_provenance::<Progress>(engine);
                        engine.$name($(<$type>::import($argument)),*).export()
                    }
                }
                call
            },
        )*};
    };
}

with_calls!(functions);

/// The calls whose arguments have to be rebuilt. What those borrow is alive.
impl Progress {
    fn request_for_guest(&self, id: Id, origin: Origin) -> Result<Request> {
        self.request(id, origin, None)
    }

    unsafe fn poll_finish_for_guest(&self, id: Id, waker: LentWaker) -> Poll<Outcome> {
        // SAFETY: see above.
        unsafe { waker.with(|context| self.poll_finish(id, context)) }
    }

    unsafe fn poll_request_for_guest(
        &self,
        request: Request,
        waker: LentWaker,
    ) -> Poll<Completion> {
        // SAFETY: see above.
        unsafe { waker.with(|context| self.poll_request(request, context)) }
    }

    unsafe fn await_request_for_guest(
        &self,
        request: Request,
        waker: LentWaker,
    ) -> Poll<Completion> {
        // SAFETY: see above.
        unsafe { waker.with(|context| self.await_request(request, context)) }
    }

    fn claim_for_guest(
        &self,
        call: Option<&'static str>,
        from: Rank,
        label: Label,
    ) -> Option<(Envelope, Option<MatchedMessage>)> {
        self.claim(call, from, label).map(|found| (found.envelope, found.claim))
    }

    unsafe fn wait_any_for_guest(
        &self,
        call: &'static str,
        requests: Slice<Request>,
    ) -> Option<usize> {
        // SAFETY: see above.
        self.wait_any(call, unsafe { requests.get() }.iter().copied().enumerate())
    }

    fn abort_for_guest(&self, status: i32, message: Bytes) {
        self.abort(status, &String::from_utf8_lossy(&message))
    }

    fn tolerate_for_guest(&self, kind: &'static str, mistake: Error) -> Result<()> {
        self.tolerate(kind, || mistake.clone())
    }

    fn mismatch_for_guest(&self, ours: u64, message: Envelope) -> Error {
        self.mismatch(ours, &message)
    }

    fn judge_length_for_guest(&self, ours: u64, message: Envelope, room: usize) -> Result<()> {
        self.judge_length(ours, &message, room)
    }
}
