//! Receives.

use oxmpi_base::Result;
use oxmpi_datatype::Datatype;
use oxmpi_pml::Sink;
use oxmpi_progress::{Buffer, Completion, Peer, Request, Status};

use super::address::{Address, Resolved};
use crate::Comm;

impl Comm {
    /// Receives into `room`.
    ///
    /// # Safety
    /// The room is writable, and nothing else uses it.
    #[inline(always)]
    pub unsafe fn recv(&self, room: Buffer<'_>, from: Address) -> Completion {
        // SAFETY: the caller's promise.
        match room.run().and_then(|run| unsafe { self.try_recv(run, from) }) {
            Some(status) => Completion { status, ..Completion::EMPTY },
            // SAFETY: the caller's promise.
            None => unsafe { self.recv_slow(room, from) },
        }
    }

    /// As [`recv`](Self::recv), for a caller that has tried [`try_recv`](Self::try_recv).
    ///
    /// # Safety
    /// As for `recv`.
    #[inline(never)]
    pub unsafe fn recv_slow(&self, room: Buffer<'_>, from: Address) -> Completion {
        match self.source(from) {
            // SAFETY: the caller's promise.
            Ok(source) => unsafe { self.receive_in("MPI_Recv", room.sink(), from.peer, source) },
            Err(error) => Completion::from_result(self.context(), Err(error)),
        }
    }

    /// Starts a receive into `room`.
    ///
    /// # Safety
    /// The room stays writable, and nothing else uses it, until the receive ends.
    #[inline(always)]
    pub unsafe fn irecv(&self, room: Buffer<'_>, from: Address) -> Result<Request> {
        // SAFETY: the caller's promise, and the request keeps the datatype.
        unsafe {
            match room.run().and_then(|run| self.try_irecv(run, from)) {
                Some(request) => Ok(request),
                None => self.start_receive(room.sink(), from, room.keep_alive()),
            }
        }
    }

    /// As [`irecv`](Self::irecv), into any sink, such as a [deferred](Sink::deferred) one.
    ///
    /// # Safety
    /// All that the sink names stays valid until the receive ends.
    pub unsafe fn irecv_into(&self, sink: Sink, from: Address) -> Result<Request> {
        // SAFETY: the caller's promise.
        unsafe { self.start_receive(sink, from, None) }
    }

    #[inline(never)]
    unsafe fn start_receive(
        &self,
        sink: Sink,
        from: Address,
        datatype: Option<Datatype>,
    ) -> Result<Request> {
        let Some((rank, label)) = self.source(from)? else { return Ok(Request::NULL_RECEIVE) };
        // SAFETY: the caller's promise.
        let id = unsafe { self.progress().receive(rank, label, sink) };
        self.progress().request(id, self.origin(from.peer), datatype)
    }

    #[inline(always)]
    pub(super) unsafe fn receive_in(
        &self,
        call: &'static str,
        sink: Sink,
        peer: Peer,
        source: Resolved,
    ) -> Completion {
        let Some((rank, label)) = source else { return Completion::NULL };
        let progress = self.progress();
        if peer == Peer::Any
            // SAFETY: the caller's promise.
            && let Some(message) = unsafe { progress.try_receive_any(label, sink) }
        {
            let status = Status::of(&message, self.sender(peer, message.peer));
            return Completion { status, ..Completion::EMPTY };
        }
        // SAFETY: the caller's promise, and the receive ends before this returns.
        let outcome = progress.finish(call, unsafe { progress.receive(rank, label, sink) });
        Completion::of(&outcome, self.sender(peer, outcome.message.peer))
    }
}
