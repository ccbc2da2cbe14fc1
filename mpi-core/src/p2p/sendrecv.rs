//! A send and a receive in one call.

use std::future::poll_fn;
use std::sync::Arc;

use oxmpi_base::{ErrorKind, Result};
use oxmpi_pml::{Id, Mode};
use oxmpi_progress::{Buffer, Completion, Request};

use super::address::Address;
use super::packed::Packed;
use crate::Comm;

/// After a refusal the send is not waited for: the peer may have refused it in the same way.
fn is_refusal(completion: &Completion) -> bool {
    completion.error.as_ref().is_some_and(|error| error.kind() == ErrorKind::Type)
}

impl Comm {
    /// `MPI_Sendrecv`.
    ///
    /// # Safety
    /// The data is readable, and the room is writable and apart from it.
    #[inline]
    pub unsafe fn sendrecv(
        &self,
        data: Buffer<'_>,
        to: Address,
        room: Buffer<'_>,
        from: Address,
    ) -> Completion {
        const CALL: &str = "MPI_Sendrecv";
        let started = self.source(from).and_then(|source| {
            // SAFETY: the caller's promise, and the send ends before this call does.
            Ok((source, unsafe { self.start_crossing(data, to) }?))
        });
        let (source, send) = match started {
            Ok(started) => started,
            Err(error) => return Completion::from_result(self.context(), Err(error)),
        };
        if send.is_none()
            // SAFETY: the caller's promise.
            && let Some(status) = room.run().and_then(|run| unsafe { self.try_recv(run, from) })
        {
            return Completion { status, ..Completion::EMPTY };
        }
        // SAFETY: the caller's promise.
        let completion = unsafe { self.receive_in(CALL, room.sink(), from.peer, source) };
        match send {
            Some(id) if is_refusal(&completion) => self.progress().abandon(id),
            Some(id) => self.finish_send(CALL, id),
            None => {}
        }
        completion
    }

    /// `MPI_Sendrecv_replace`.
    ///
    /// # Safety
    /// The data is readable and writable, and nothing else uses it.
    pub unsafe fn sendrecv_replace(
        &self,
        data: Buffer<'_>,
        to: Address,
        from: Address,
    ) -> Completion {
        // SAFETY: the caller's promise, and the copy is apart from the data.
        unsafe {
            match Packed::new(data.source()) {
                Ok(copy) => self.sendrecv(copy.buffer(), to, data, from),
                Err(error) => Completion::from_result(self.context(), Err(error)),
            }
        }
    }

    /// `MPI_Isendrecv`.
    ///
    /// # Safety
    /// As for [`sendrecv`](Self::sendrecv), until the request ends.
    pub unsafe fn isendrecv(
        self: &Arc<Self>,
        data: Buffer<'_>,
        to: Address,
        room: Buffer<'_>,
        from: Address,
    ) -> Result<Request> {
        // SAFETY: the caller's promise.
        unsafe { self.start_both(data, to, room, from, None) }
    }

    /// `MPI_Isendrecv_replace`.
    ///
    /// # Safety
    /// As for [`sendrecv_replace`](Self::sendrecv_replace), until the request ends.
    pub unsafe fn isendrecv_replace(
        self: &Arc<Self>,
        data: Buffer<'_>,
        to: Address,
        from: Address,
    ) -> Result<Request> {
        // SAFETY: the caller's promise, and the task keeps the copy, whose bytes do not move.
        unsafe {
            let copy = Packed::new(data.source())?;
            self.start_both(copy.buffer(), to, data, from, Some(copy))
        }
    }

    /// `None` if the send has ended.
    #[inline(always)]
    unsafe fn start_crossing(&self, data: Buffer<'_>, to: Address) -> Result<Option<Id>> {
        let Some((rank, label)) = self.destination(to)? else { return Ok(None) };
        // SAFETY: the caller's promise.
        Ok(unsafe { self.progress().send(rank, label, data.source(), Mode::Exchange) })
    }

    unsafe fn start_both(
        self: &Arc<Self>,
        data: Buffer<'_>,
        to: Address,
        room: Buffer<'_>,
        from: Address,
        copy: Option<Packed>,
    ) -> Result<Request> {
        let (comm, progress, source) = (self.clone(), self.progress(), self.source(from)?);
        // SAFETY: the caller's promise, and the task keeps the datatypes until both have ended.
        let (send, receive) = unsafe {
            let send = self.start_crossing(data, to)?;
            (send, source.map(|(rank, label)| progress.receive(rank, label, room.sink())))
        };
        let kept = (copy, data.keep_alive(), room.keep_alive());
        let both = async move {
            let _kept = kept;
            let progress = comm.progress();
            let ended = |id| poll_fn(move |context| progress.poll_finish(id, context));
            let mut completion = Completion::NULL;
            if let Some(id) = receive {
                let outcome = ended(id).await;
                completion = Completion::of(&outcome, comm.sender(from.peer, outcome.message.peer));
            }
            match send {
                Some(id) if is_refusal(&completion) => progress.abandon(id),
                Some(id) => drop(ended(id).await),
                None => {}
            }
            completion
        };
        // SAFETY: all that the future holds is `Send`.
        Ok(unsafe { progress.spawn_with_status("MPI_Isendrecv", both) })
    }
}
