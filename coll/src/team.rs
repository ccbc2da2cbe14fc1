//! The ranks that run an algorithm together, and the steps that they take.

use oxmpi_base::{Group, Result};
use oxmpi_btl::Rank;
use oxmpi_pml::{Envelope, Id, Label, Mode, Sink};
use oxmpi_progress::{Progress, Transfer};
use oxmpi_tuning::coll::Collectives;

use crate::communicator::Communicator;
use crate::nodes::{Nodes, Rooted};
use crate::round::{PeerData, Round};
use crate::scratch::Pool;
use crate::signature::Signature;
use crate::view::View;
use crate::workspace::Workspace;

/// A communicator, or some of its ranks, during one call.
///
/// All teams of a call use one label. Messages between two ranks are matched in order, so the
/// phases of an algorithm need nothing more to keep them apart.
#[derive(Clone, Copy)]
pub(crate) struct Team<'a> {
    progress: &'a Progress,
    pub(crate) workspace: &'a Workspace,
    members: &'a Group,
    /// This process's rank, which on an intercommunicator is not among the members.
    pub(crate) rank: usize,
    /// How the members lie across nodes, unless that is flat.
    pub(crate) nodes: Option<&'a Nodes>,
    pub(crate) is_crowded: bool,
    label: Label,
}

impl<'a> Team<'a> {
    #[inline(always)]
    pub(crate) fn new(comm: &'a Communicator, tag: i32, signature: Signature) -> Self {
        let label = Label { context: comm.collective_context(), tag, signature: signature.0 };
        let (progress, workspace, members) = (comm.progress(), comm.workspace(), comm.peers());
        workspace.history.remember(label);
        Self {
            progress,
            workspace,
            members,
            rank: comm.rank(),
            nodes: comm.nodes(),
            is_crowded: comm.is_crowded,
            label,
        }
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.members.size()
    }

    #[inline(always)]
    pub(crate) fn world_rank(&self, member: usize) -> Rank {
        self.members.world_rank(member)
    }

    #[inline]
    pub(crate) fn pool(&self) -> &'a Pool {
        &self.workspace.pool
    }

    pub(crate) fn tuning(&self) -> &'a Collectives {
        &self.workspace.options.tuning
    }

    /// The most peers to have transfers posted for, in an algorithm that has one for every rank.
    pub(crate) fn most_peers(&self) -> usize {
        self.tuning().peers as usize
    }

    /// The ranks of this node.
    pub(crate) fn on_node(&self, nodes: &'a Nodes) -> Self {
        self.among(&nodes.local, nodes.local_rank)
    }

    /// The nodes' leaders, if this rank is one.
    pub(crate) fn leaders(&self, nodes: &'a Nodes) -> Option<Self> {
        (nodes.local_rank == 0).then(|| self.among(&nodes.leaders, nodes.node))
    }

    /// The nodes' leaders in a call with a root, if this rank is one.
    pub(crate) fn rooted_leaders(&self, rooted: &'a Rooted) -> Option<Self> {
        rooted.leaders.as_ref().map(|leaders| self.among(leaders, rooted.node))
    }

    /// The ranks with this one's place on each node, if all nodes have as many.
    pub(crate) fn same_local_rank(&self, nodes: &'a Nodes) -> Option<Self> {
        nodes.same_local_rank.as_ref().map(|ranks| self.among(ranks, nodes.node))
    }

    /// Other ranks on the same call, among which this one has `rank`.
    fn among(&self, members: &'a Group, rank: usize) -> Self {
        Self { members, rank, nodes: None, ..*self }
    }

    /// The local side of an intercommunicator, on the same call.
    pub(crate) fn within(&self, local: &'a Communicator) -> Self {
        Self { members: local.peers(), nodes: local.nodes(), ..*self }.for_messages()
    }

    /// The team for algorithms of messages alone, to which one node is flat however large it is.
    #[inline]
    pub(crate) fn for_messages(self) -> Self {
        Self { nodes: self.nodes.filter(|nodes| nodes.count() > 1), ..self }
    }

    #[inline(always)]
    pub(crate) fn progress(&self) -> &'a Progress {
        self.progress
    }

    #[inline(always)]
    pub(crate) fn label(&self) -> Label {
        self.label
    }

    #[inline(always)]
    pub(crate) fn signature(&self) -> Signature {
        Signature(self.label.signature)
    }

    #[inline(always)]
    pub(crate) fn signed(&self, signature: Signature) -> Self {
        Self { label: Label { signature: signature.0, ..self.label }, ..*self }
    }

    /// The team for a message of `len` bytes, which says so if the call has no one size.
    #[inline(always)]
    pub(crate) fn for_block(&self, len: usize) -> Self {
        if self.signature().has_size() { *self } else { self.signed(self.signature().size(len)) }
    }

    /// The team whose receives take a block of any length that fits. One that is shorter than its
    /// room gets a warning.
    #[inline(always)]
    pub(crate) fn for_any_block(&self) -> Self {
        self.signed(self.signature().without_size())
    }

    /// The team for messages that may hold several ranks' blocks.
    pub(crate) fn relayed(&self) -> Self {
        self.signed(self.signature().relayed())
    }

    /// Judges a block of `len` bytes from `peer` as if it had been received into `room` bytes.
    pub(crate) fn check_block(&self, peer: usize, len: usize, room: usize) -> Result<()> {
        if len == room {
            return Ok(());
        }
        let label = self.for_any_block().label;
        let message = Envelope { peer: self.world_rank(peer), label, len };
        self.progress.judge_length(label.signature, &message, room)
    }

    /// The rank that is `distance` above this one, round the ring. That is at most the size.
    #[inline]
    pub(crate) fn above(&self, distance: usize) -> usize {
        let rank = self.rank + distance;
        if rank >= self.size() { rank - self.size() } else { rank }
    }

    /// The rank that is `distance` below this one, round the ring. That is at most the size.
    #[inline]
    pub(crate) fn below(&self, distance: usize) -> usize {
        self.above(self.size() - distance)
    }

    #[inline]
    pub(crate) fn send<'v>(&'v self, to: usize, data: View<'v>) -> Transfer<'v> {
        self.post_send(to, data)
    }

    #[inline]
    pub(crate) fn recv<'v>(&'v self, from: usize, room: View<'v>) -> Transfer<'v> {
        self.post_recv(from, room, room.sink())
    }

    /// Starts a send and a receive.
    #[inline]
    pub(crate) fn exchange<'v>(
        &'v self,
        outgoing: PeerData<'v>,
        incoming: PeerData<'v>,
    ) -> impl Future<Output = Result<usize>> + 'v {
        self.start(Round::new(outgoing, incoming))
    }

    #[inline(always)]
    pub(crate) fn start<'v>(
        &self,
        round: Round<'v>,
    ) -> impl Future<Output = Result<usize>> + use<'a, 'v> {
        self.resume(round, false)
    }

    /// Sends `data` now, if that can end at once.
    #[inline(always)]
    pub(crate) fn try_send(&self, to: usize, data: View<'_>) -> bool {
        // SAFETY: the view is valid.
        unsafe { self.progress.try_send(self.world_rank(to), self.label, data.source()) }
    }

    /// Starts a round, without its send if it [`has_sent`](Self::try_send).
    #[inline(always)]
    pub(crate) fn resume<'v>(
        &self,
        round: Round<'v>,
        has_sent: bool,
    ) -> impl Future<Output = Result<usize>> + use<'a, 'v> {
        let outgoing = (!has_sent).then(|| (self.world_rank(round.to), round.source));
        let incoming = (self.world_rank(round.from), round.sink);
        // SAFETY: the round's memory is valid for as long as the future lives.
        unsafe { Transfer::exchange(self.progress, self.label, outgoing, incoming) }
    }

    /// Runs a round to its end, in the MPI function `call`. `meanwhile` runs once the send has begun.
    #[inline(always)]
    pub(crate) fn exchange_blocking(
        &self,
        call: &'static str,
        round: Round<'_>,
        meanwhile: impl FnOnce(),
    ) -> Result<()> {
        let (to, from) = (self.world_rank(round.to), self.world_rank(round.from));
        // SAFETY: the round's memory is valid until this returns.
        unsafe {
            let send = self.progress.send(to, self.label, round.source, Mode::Exchange);
            meanwhile();
            if send.is_none()
                && let Some(message) = self.progress.try_receive(from, self.label, round.sink)
            {
                let room = round.sink.len();
                return if message.len == room {
                    Ok(())
                } else {
                    self.progress.judge_length(self.label.signature, &message, room)
                };
            }
            self.finish_exchange(call, send, from, round.sink)
        }
    }

    /// # Safety
    /// The sink is writable until this returns.
    #[inline(never)]
    unsafe fn finish_exchange(
        &self,
        call: &'static str,
        send: Option<Id>,
        from: Rank,
        sink: Sink,
    ) -> Result<()> {
        let send = Transfer::of(self.progress, send, self.label);
        // SAFETY: the caller's promise.
        self.block_on(call, unsafe { Transfer::receive(self.progress, from, self.label, sink) })?;
        if send.has_ended() { Ok(()) } else { self.block_on(call, send).map(drop) }
    }

    /// Waits for `future`, in the MPI function `call`.
    #[inline(always)]
    pub(crate) fn block_on<F: Future>(&self, call: &'static str, future: F) -> F::Output {
        self.progress.block_on(call, self.label.context, future)
    }

    #[inline(always)]
    pub(crate) fn post_send(&self, to: usize, data: View<'a>) -> Transfer<'a> {
        // SAFETY: the view is valid for as long as the transfer lives.
        unsafe { Transfer::send(self.progress, self.world_rank(to), self.label, data.source()) }
    }

    /// Starts a receive into a `sink` that writes only `_room`.
    #[inline(always)]
    pub(crate) fn post_recv(&self, from: usize, _room: View<'a>, sink: Sink) -> Transfer<'a> {
        // SAFETY: the view is valid for as long as the transfer lives.
        unsafe { Transfer::receive(self.progress, self.world_rank(from), self.label, sink) }
    }
}
