//! The commonest sends and receives: contiguous data, a named peer, and nothing wrong.
//!
//! Each either does its whole job or changes nothing. They have no errors to build, so they compile
//! to a few dozen instructions, and leave all else to the general calls, which try them first.

use oxmpi_base::Result;
use oxmpi_btl::Rank;
use oxmpi_pml::{ANY_TAG, Id, Label, Mode, Sink, Source};
use oxmpi_progress::{Origin, Peer, Request, Status};

use super::address::Address;
use crate::Comm;

impl Comm {
    /// The rank here, the world rank and the label of a named peer, with a tag of `least` or more.
    #[inline(always)]
    fn named(&self, address: Address, least: i32) -> Option<(usize, Rank, Label)> {
        let Address { peer: Peer::Rank(rank), tag, signature } = address else { return None };
        let world_rank = self.peers().get(rank).filter(|_| tag >= least)?;
        Some((rank, world_rank, Label { context: self.context(), tag, signature }))
    }

    /// Makes a standard send of `len` bytes, if the address is good.
    ///
    /// # Safety
    /// As for [`send`](Self::send).
    #[inline(always)]
    pub unsafe fn try_send(&self, (start, len): (*mut u8, usize), to: Address) -> bool {
        let Some((_, to, label)) = self.named(to, 0) else { return false };
        let source = Source::bytes(start, len);
        // SAFETY: the caller's promise, and the send ends before this returns.
        if let Some(id) = unsafe { self.progress().send(to, label, source, Mode::Standard) } {
            self.finish_send("MPI_Send", id);
        }
        true
    }

    /// Starts a standard send of `len` bytes, if the address is good.
    ///
    /// # Safety
    /// As for [`isend`](Self::isend).
    #[inline(always)]
    pub unsafe fn try_isend(
        &self,
        (start, len): (*mut u8, usize),
        to: Address,
    ) -> Option<Result<Request>> {
        let (rank, to, label) = self.named(to, 0)?;
        let source = Source::bytes(start, len);
        // SAFETY: the caller's promise.
        let id = unsafe { self.progress().send(to, label, source, Mode::Nonblocking) };
        Some(id.map_or(Ok(Request::SENT), |id| self.send_request(id, rank)))
    }

    #[inline(never)]
    fn send_request(&self, id: Id, rank: usize) -> Result<Request> {
        self.progress().request(id, Origin::Rank(rank), None)
    }

    /// Receives into `len` bytes, if the message is there or about to be.
    ///
    /// # Safety
    /// As for [`recv`](Self::recv).
    #[inline(always)]
    pub unsafe fn try_recv(&self, (start, len): (*mut u8, usize), from: Address) -> Option<Status> {
        let (_, world_rank, label) = self.named(from, ANY_TAG)?;
        // SAFETY: the caller's promise.
        let message =
            unsafe { self.progress().try_receive(world_rank, label, Sink::bytes(start, len)) }?;
        Some(Status::of(&message, from.peer))
    }

    /// Whether the address is good, and no probe could find anything now.
    #[inline(always)]
    pub fn has_no_message(&self, from: Address) -> bool {
        let is_member = matches!(from.peer, Peer::Rank(rank) if rank < self.peers().size());
        let is_good = (is_member | (from.peer == Peer::Any)) & (from.tag >= ANY_TAG);
        is_good && self.progress().is_quiet()
    }

    /// Starts a receive into `len` bytes, if no message has come unexpected.
    ///
    /// # Safety
    /// As for [`irecv`](Self::irecv).
    #[inline(always)]
    pub unsafe fn try_irecv(
        &self,
        (start, len): (*mut u8, usize),
        from: Address,
    ) -> Option<Request> {
        let (rank, world_rank, label) = self.named(from, ANY_TAG)?;
        // SAFETY: the caller's promise.
        unsafe { self.progress().try_post(world_rank, label, Sink::bytes(start, len), rank) }
    }
}
