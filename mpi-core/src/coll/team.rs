//! The ranks that run an algorithm together, and the steps that they take.

use oxmpi_btl::Rank;
use oxmpi_pml::{Envelope, Label, Mode, Sink, Source};

use super::batch::Batch;
use super::nodes::Nodes;
use super::rounds::Round;
use super::scratch::Pool;
use super::signature::Signature;
use super::view::View;
use crate::runtime::misfit;
use crate::{Comm, Group, Runtime, Transfer, diagnosis};
use crate::{Error, Result};

/// A peer, and what goes to it or comes from it.
pub(super) type Leg<'v> = (usize, View<'v>);

/// A communicator, or some of its ranks, during one call.
///
/// All teams of a call use one label. Messages between two ranks are matched in order, so the
/// phases of an algorithm need nothing more to keep them apart.
#[derive(Clone, Copy)]
pub(super) struct Team<'a> {
    pub(super) runtime: &'a Runtime,
    members: &'a Group,
    /// This process's rank, which on an intercommunicator is not among the members.
    pub(super) rank: usize,
    /// How the members lie across nodes, if that makes two levels.
    pub(super) nodes: Option<&'a Nodes>,
    label: Label,
}

impl<'a> Team<'a> {
    #[inline(always)]
    pub(super) fn new(comm: &'a Comm, tag: i32, signature: Signature) -> Self {
        let label = Label { context: comm.context() | 1, tag, signature: signature.0 };
        let (runtime, members) = (&**comm.runtime(), comm.peers());
        runtime.diagnosis().history.remember(label);
        Self { runtime, members, rank: comm.rank(), nodes: Nodes::of(comm), label }
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        self.members.size()
    }

    #[inline(always)]
    pub(super) fn world_rank(&self, member: usize) -> Rank {
        self.members.world_rank(member)
    }

    #[inline]
    pub(super) fn pool(&self) -> &'a Pool {
        &self.runtime.workspace().pool
    }

    /// Other ranks on the same call, among which this one has `rank`.
    pub(super) fn among(&self, members: &'a Group, rank: usize) -> Self {
        Self { members, rank, nodes: None, ..*self }
    }

    /// The local side of an intercommunicator, on the same call.
    pub(super) fn within(&self, local: &'a Comm) -> Self {
        Self { members: local.peers(), nodes: Nodes::of(local), ..*self }
    }

    pub(super) fn signature(&self) -> Signature {
        Signature(self.label.signature)
    }

    pub(super) fn signed(&self, signature: Signature) -> Self {
        Self { label: Label { signature: signature.0, ..self.label }, ..*self }
    }

    /// The team for a message of `len` bytes, which says so if the call has no one size.
    #[inline(always)]
    pub(super) fn for_block(&self, len: usize) -> Self {
        if self.signature().is_varied() { self.signed(self.signature().size(len)) } else { *self }
    }

    /// The error for a block of `ours` bytes to which `peer` gives `theirs`.
    pub(super) fn disagreement(&self, ours: usize, peer: usize, theirs: usize) -> Error {
        let message = Envelope {
            peer: self.world_rank(peer),
            label: self.for_block(theirs).label,
            len: theirs,
        };
        diagnosis::mismatch(self.runtime, self.for_block(ours).label.signature, &message)
    }

    /// The rank that is `distance` above this one, round the ring. That is at most the size.
    #[inline]
    pub(super) fn above(&self, distance: usize) -> usize {
        let rank = self.rank + distance;
        if rank >= self.size() { rank - self.size() } else { rank }
    }

    /// The rank that is `distance` below this one, round the ring. That is at most the size.
    #[inline]
    pub(super) fn below(&self, distance: usize) -> usize {
        self.above(self.size() - distance)
    }

    #[inline]
    pub(super) fn send<'v>(&'v self, to: usize, data: View<'v>) -> Transfer<'v> {
        self.post_send(to, data)
    }

    #[inline]
    pub(super) fn recv<'v>(&'v self, from: usize, room: View<'v>) -> Transfer<'v> {
        self.post_recv(from, room, room.sink())
    }

    /// Starts a send and a receive.
    #[inline]
    pub(super) fn exchange<'v>(
        &'v self,
        outgoing: Leg<'v>,
        incoming: Leg<'v>,
    ) -> impl Future<Output = Result<usize>> + 'v {
        self.start(Round::new(outgoing, incoming))
    }

    #[inline(always)]
    pub(super) fn start<'v>(
        &'v self,
        round: Round<'v>,
    ) -> impl Future<Output = Result<usize>> + 'v {
        let (to, from) = (self.world_rank(round.to), self.world_rank(round.from));
        // SAFETY: the round's memory is valid for as long as the future lives.
        unsafe { self.runtime.exchange(self.label, to, round.source, from, round.sink) }
    }

    /// Plays a round to its end, in the MPI function `call`. `meanwhile` runs once the send has begun.
    #[inline(always)]
    pub(super) fn exchange_now(
        &self,
        call: &'static str,
        round: Round<'_>,
        meanwhile: impl FnOnce(),
    ) -> Result<()> {
        let (to, from) = (self.world_rank(round.to), self.world_rank(round.from));
        // SAFETY: the round's memory is valid until this returns.
        unsafe {
            let is_sent = self.runtime.try_send(to, self.label, round.source);
            let send = if is_sent { None } else { Some(self.post_apart(to, round.source)) };
            meanwhile();
            if is_sent && let Some(message) = self.runtime.try_receive(from, self.label, round.sink)
            {
                let room = round.sink.len();
                return if message.len == room { Ok(()) } else { Err(misfit(&message, room)) };
            }
            self.finish_apart(call, send, from, round.sink)
        }
    }

    /// # Safety
    /// The source is readable while the transfer lives.
    #[inline(never)]
    unsafe fn post_apart(&self, to: Rank, source: Source) -> Transfer<'a> {
        // SAFETY: the caller's promise.
        unsafe { self.runtime.post_send_in(Mode::Crossing, to, self.label, source) }
    }

    /// # Safety
    /// The sink is writable until this returns.
    #[inline(never)]
    unsafe fn finish_apart(
        &self,
        call: &'static str,
        send: Option<Transfer<'_>>,
        from: Rank,
        sink: Sink,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        self.block_on(call, unsafe { self.runtime.post_recv(from, self.label, sink) })?;
        send.map_or(Ok(()), |send| self.block_on(call, send).map(drop))
    }

    /// Waits for `future`, in the MPI function `call`.
    #[inline(always)]
    pub(super) fn block_on<F: Future>(&self, call: &'static str, future: F) -> F::Output {
        self.runtime.block_on(call, self.label.context, future)
    }

    /// Sends, receives, or does both at once.
    pub(super) async fn step(
        &self,
        outgoing: Option<Leg<'_>>,
        incoming: Option<Leg<'_>>,
    ) -> Result<()> {
        let mut batch = Batch::new();
        if let Some((from, room)) = incoming {
            batch.recv(self, from, room);
        }
        if let Some((to, data)) = outgoing {
            batch.send(self, to, data);
        }
        batch.finish().await
    }

    #[inline(always)]
    pub(super) fn post_send(&self, to: usize, data: View<'a>) -> Transfer<'a> {
        // SAFETY: the view is valid for as long as the transfer lives.
        unsafe { self.runtime.post_send(self.world_rank(to), self.label, data.source()) }
    }

    /// Starts a receive into a `sink` that writes only `_room`.
    #[inline(always)]
    pub(super) fn post_recv(&self, from: usize, _room: View<'a>, sink: Sink) -> Transfer<'a> {
        // SAFETY: the view is valid for as long as the transfer lives.
        unsafe { self.runtime.post_recv(self.world_rank(from), self.label, sink) }
    }
}
