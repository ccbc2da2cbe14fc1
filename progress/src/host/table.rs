//! The calls that a guest makes on its host's engine.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;

use oxmpi_base::{Error, Result};
use oxmpi_btl::{Rank, fingerprint};
use oxmpi_datatype::Datatype;
use oxmpi_pml::{Envelope, Id, Label, MatchedMessage, Mode, Outcome, Sink, Source};

use super::boxed::Bytes;
use super::marshal::{Marshal, Polled, SIZES, Slice, Task};
use super::waker::LentWaker;
use crate::request::{Generalized, Origin, Request};
use crate::status::{Completion, Status};

/// Gives `then` the list of calls. Each is the method of that name on the host's engine.
macro_rules! with_calls {
    ($then:ident) => {
        $then! {
            send(to: Rank, label: Label, source: Source, mode: Mode) -> Option<Id>;
            try_send(to: Rank, label: Label, source: Source) -> bool;
            receive(from: Rank, label: Label, sink: Sink) -> Id;
            receive_claimed(claim: MatchedMessage, sink: Sink) -> Id;
            try_receive(from: Rank, label: Label, sink: Sink) -> Option<Envelope>;
            try_receive_any(label: Label, sink: Sink) -> Option<Envelope>;
            try_post(from: Rank, label: Label, sink: Sink, rank: usize) -> Option<Request>;
            request_for_guest(id: Id, origin: Origin) -> Result<Request>;
            finish(call: &'static str, id: Id) -> Outcome;
            try_finish(id: Id) -> Option<Outcome>;
            poll_finish_for_guest(id: Id, waker: LentWaker) -> Poll<Outcome>;
            detach(id: Id) -> ();
            abandon(id: Id) -> ();
            probe(call: &'static str, from: Rank, label: Label) -> Envelope;
            try_probe(from: Rank, label: Label) -> Option<Envelope>;
            claim_for_guest(call: Option<&'static str>, from: Rank, label: Label)
                -> Option<(Envelope, Option<MatchedMessage>)>;
            start_task(call: &'static str, future: Task<'static, Completion>, has_callbacks: bool) -> Request;
            wake(task: Request) -> ();
            insert_generalized(callbacks: Arc<dyn Generalized>) -> Request;
            complete_generalized(request: Request) -> Result<()>;
            is_complete(request: Request) -> bool;
            take(request: Request) -> Option<Completion>;
            try_take(request: Request) -> Option<Status>;
            poll_request_for_guest(request: Request, waker: LentWaker) -> Poll<Completion>;
            await_request_for_guest(request: Request, waker: LentWaker) -> Poll<Completion>;
            wait_in(call: &'static str, request: Request) -> Completion;
            wait_for(call: &'static str, request: Request) -> ();
            wait_any_for_guest(call: &'static str, requests: Slice<Request>) -> Option<usize>;
            cancel(request: Request) -> Result<()>;
            free(request: Request) -> Result<()>;
            progress() -> bool;
            poll() -> bool;
            block_on(call: &'static str, context: u64, future: Polled<()>) -> ();
            notify() -> ();
            abort_for_guest(status: i32, message: Bytes) -> ();
            tolerate_for_guest(kind: &'static str, mistake: Error) -> Result<()>;
            mismatch_for_guest(ours: u64, message: Envelope) -> Error;
            judge_length_for_guest(ours: u64, message: Envelope, room: usize) -> Result<()>;
            transport_to(peer: Rank) -> Option<&'static str>;
            count_thread() -> ();
            adopt(start: *mut u8, len: usize) -> ();
            disown(start: *mut u8) -> ();
        }
    };
}
pub(super) use with_calls;

macro_rules! table {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        /// A function for each call, which first takes the address of the host's engine.
        #[repr(C)]
        pub struct Table {
            $(pub(super) $name: unsafe extern "C" fn(usize, $(<$type as Marshal>::Form),*) -> <$result as Marshal>::Form,)*
        }

        impl HostEngine {$(
            /// # Safety
            /// As for the method that it stands for. What the arguments borrow lives as long as that needs.
            #[inline(always)]
            pub(crate) unsafe fn $name(&self, $($argument: $type),*) -> $result {
                // SAFETY: the caller's promise, and both sides have one table.
                unsafe { Marshal::import((self.table.$name)(self.address, $($argument.export()),*)) }
            }
        )*}

        /// Tells apart builds that could not call each other.
        pub const FINGERPRINT: u64 = fingerprint(oxmpi_base::FINGERPRINT ^ oxmpi_pml::FINGERPRINT, &[
            env!("CARGO_PKG_VERSION").as_bytes(),
            include_bytes!("table.rs"),
            include_bytes!("marshal.rs"),
            include_bytes!("boxed.rs"),
            include_bytes!("service.rs"),
            include_bytes!("waker.rs"),
            include_bytes!("../status.rs"),
            SIZES,
        ]);
    };
}

with_calls!(table);

/// The host's engine, as its guest sees it.
pub struct HostEngine {
    table: &'static Table,
    address: usize,
    /// The datatypes of requests, which the host cannot hold. Each stays until its request's bits are
    /// used again for another, which shows that its transfer has ended even if it was freed.
    datatypes: Mutex<HashMap<Request, Datatype>>,
}

impl HostEngine {
    /// # Safety
    /// The table is the host's, with this build's fingerprint, and its engine stays at `address` for good.
    pub unsafe fn new(table: &'static Table, address: usize) -> Self {
        Self { table, address, datatypes: Mutex::default() }
    }

    pub(crate) fn keep(&self, request: Request, datatype: Datatype) {
        self.datatypes.lock().unwrap_or_else(PoisonError::into_inner).insert(request, datatype);
    }
}

/// In a guest, returns from this method with the result of the host's.
macro_rules! forward {
    ($progress:ident.$name:ident($($argument:expr),*) $($rest:tt)*) => {
        if let Some(host) = $progress.host() {
            // SAFETY: the host's method needs no more than the one that this stands in.
            let result = unsafe { host.$name($($argument),*) };
            return result $($rest)*;
        }
    };
}
pub(crate) use forward;
