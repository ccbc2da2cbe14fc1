//! Short cuts for the commonest cases: contiguous data, a named peer, and nothing wrong.
//!
//! Each either does its whole job or changes nothing. They have no errors to build, so they compile
//! to a few dozen instructions, and leave all else to the general calls, which try them first.

use oxmpi_btl::Rank;
use oxmpi_pml::{End, Envelope, Label, Sink, Source};

use super::{ANY_TAG, Address, Peer};
use crate::request::{Origin, Target};
use crate::{Comm, Request, Runtime, Status};

impl Runtime {
    /// Sends to a world rank, if that can end at once.
    ///
    /// # Safety
    /// The data is readable.
    #[inline(always)]
    pub(crate) unsafe fn try_send(&self, to: Rank, label: Label, source: Source) -> bool {
        // SAFETY: the caller's promise.
        self.survive(unsafe { self.enter().engine.try_send(to, label, source) })
    }

    /// Receives from a world rank, if its message is there or about to be.
    ///
    /// # Safety
    /// The room is writable, and nothing else uses it.
    #[inline(always)]
    pub(crate) unsafe fn try_receive(
        &self,
        from: Rank,
        label: Label,
        sink: Sink,
    ) -> Option<Envelope> {
        let mut core = self.enter();
        let may_linger = self.may_linger(core.is_shared());
        // SAFETY: the caller's promise.
        self.survive(unsafe { core.engine.try_receive(from, label, sink, may_linger) })
    }

    /// [Takes](Self::take) a send, or a receive from a named peer, that has ended well.
    #[inline(always)]
    pub fn try_take(&self, request: Request) -> Option<Status> {
        let id = match request.target() {
            Target::Sent => return Some(Status::EMPTY),
            Target::Operation(id) => id,
            Target::NullReceive | Target::Chore(_) => return None,
        };
        let mut core = self.look();
        let outcome = core.engine.outcome(id)?;
        if !matches!(outcome.end, End::Sent | End::Received) || outcome.message.len > outcome.room {
            return None;
        }
        let source = core.requests.take_plain(id)?;
        core.engine.finish(id);
        Some(Status::of(&outcome.message, Peer::Rank(source)))
    }
}

impl Comm {
    /// The rank here, the world rank and the label of a named peer, with a tag of `least` or more.
    #[inline(always)]
    fn named(&self, address: Address, least: i32) -> Option<(usize, Rank, Label)> {
        let Address { peer: Peer::Rank(rank), tag, signature } = address else { return None };
        let world_rank = self.peers().get(rank).filter(|_| tag >= least)?;
        Some((rank, world_rank, Label { context: self.context(), tag, signature }))
    }

    /// Makes a standard send of `len` bytes, if it can end at once.
    ///
    /// # Safety
    /// As for [`send`](Self::send).
    #[inline(always)]
    pub unsafe fn try_send(&self, (start, len): (*mut u8, usize), to: Address) -> bool {
        let Some((_, to, label)) = self.named(to, 0) else { return false };
        // SAFETY: the caller's promise.
        unsafe { self.runtime().try_send(to, label, Source::bytes(start, len)) }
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
            unsafe { self.runtime().try_receive(world_rank, label, Sink::bytes(start, len)) }?;
        Some(Status::of(&message, from.peer))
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
        let mut core = self.runtime().enter();
        // SAFETY: the caller's promise.
        let id = unsafe { core.engine.try_post(world_rank, label, Sink::bytes(start, len)) }?;
        // If there are too many, the receive has been taken back, and the general call says so.
        core.request(id, Origin::Rank(rank), None).ok()
    }
}
