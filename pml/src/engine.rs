//! The engine: its transports, its progress, and asking after an operation.

use std::any::Any;
use std::os::fd::BorrowedFd;

use oxmpi_btl::{Armed, Fault, OwnedTransport, Rank, Transport};

use crate::budget::cost;
use crate::config::Config;
use crate::envelope::{ANY_SOURCE, Envelope};
use crate::operation::{Id, Operation, Outcome, Owner, Stage};
use crate::receive_state::ReceiveState;
use crate::state::{DeferredCall, State};

/// One rank's point-to-point layer.
///
/// After a [`Fault`] the job is over, and the engine may only be dropped.
pub struct Engine {
    /// In order of preference. They are dropped first, since they may be writing into the state.
    pub(crate) transports: Vec<OwnedTransport>,
    /// The transports before this one are cheap to poll.
    first_costly: usize,
    /// The one that serves the ranks of other jobs, and no others.
    pub(crate) to_other_jobs: Option<usize>,
    config: Config,
    /// The quick polls and express receives that may come before every transport is polled.
    pub(crate) quick_polls_left: u32,
    /// What that is after a full poll.
    quick_polls: u32,
    /// Whether a send's own poll moved anything. The next progress says so, for whoever waits for that.
    pub(crate) has_unreported_moves: bool,
    /// Room for sorting the busy peers.
    pub(crate) served: Vec<Rank>,
    pub(crate) state: State,
}

/// How hard [`Engine::progress`] looks for work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// For a caller that is spinning: beside cheap transports, costly ones get an occasional poll.
    Quick,
    /// Every transport is polled.
    Full,
}

impl Engine {
    /// The engine of `rank`. Each peer is served by the first of `transports` that reaches it.
    pub fn new(
        rank: Rank,
        job_size: u32,
        transports: Vec<Box<dyn Transport>>,
        config: Config,
    ) -> Self {
        let cheap = transports.iter().rposition(|transport| !transport.limits().poll_is_costly);
        let quick_polls = config.tuning.full_poll_every.saturating_sub(1);
        Self {
            first_costly: cheap.map_or(transports.len(), |last| last + 1),
            transports: transports.into_iter().map(OwnedTransport::new).collect(),
            to_other_jobs: None,
            config,
            quick_polls_left: quick_polls,
            quick_polls,
            has_unreported_moves: false,
            served: Vec::new(),
            state: State::new(rank, job_size, &config),
        }
    }

    /// Adds the transport that reaches other jobs.
    pub fn open_to_other_jobs(&mut self, transport: Box<dyn Transport>) {
        self.to_other_jobs = Some(self.transports.len());
        self.transports.push(OwnedTransport::new(transport));
    }

    /// Gives the `size` ranks of another job the next numbers, and says which is the first. That job has
    /// the same [`Config`]. `None` if the numbers have run out.
    pub fn add_job(&mut self, size: u32) -> Option<Rank> {
        let excess = self.state.budget.credit.saturating_sub(self.config.credit(size));
        self.state.peers.add_job(size, excess / 4)
    }

    /// Whether `peer` is a process of another job, and is not known to have finalized.
    pub fn is_in_other_job(&self, peer: Rank) -> bool {
        let state = &self.state;
        peer >= state.job_size && state.is_peer(peer) && !state.peers[peer].has_departed
    }

    /// Whether any send or receive is under way for which `is_meant` holds. A receive that has not met its
    /// message counts only if `is_freed` holds for its watcher. Those with a peer that has finalized will
    /// never end, and do not count.
    pub fn has_transfer(
        &self,
        is_meant: impl Fn(&Envelope) -> bool,
        is_freed: impl Fn(u32) -> bool,
    ) -> bool {
        self.state.operations.iter().any(|(_, it)| {
            let is_under_way = match it.stage {
                Stage::Free | Stage::Ended(_) => false,
                Stage::Receive(ReceiveState::Posted) => {
                    matches!(it.owner, Owner::Watcher(token) if is_freed(token))
                }
                _ => true,
            };
            let peer = it.message.peer;
            is_under_way
                && is_meant(&it.message)
                && (peer == ANY_SOURCE || !self.state.peers[peer].has_departed)
        })
    }

    /// Takes what has arrived and sends what can go, without waiting. Says whether anything moved.
    #[inline]
    pub fn progress(&mut self, effort: Effort) -> Result<bool, Fault> {
        let moved = if let [only] = &mut self.transports[..] {
            self.quick_polls_left = self.quick_polls;
            only.poll(&mut self.state)?
        } else {
            self.poll_each(effort)?
        };
        if moved && (self.state.fault.is_some() || !self.state.deferred.is_empty()) {
            self.make_deferred_calls();
            self.state.fault.take().map_or(Ok(()), Err)?;
        }
        Ok(self.flush()? | moved | std::mem::take(&mut self.has_unreported_moves))
    }

    #[inline(never)]
    fn poll_each(&mut self, effort: Effort) -> Result<bool, Fault> {
        let count;
        (self.quick_polls_left, count) = match self.quick_polls_left.checked_sub(1) {
            Some(left) if effort == Effort::Quick => (left, self.first_costly),
            _ => (self.quick_polls, self.transports.len()),
        };
        let mut moved = false;
        for (index, transport) in self.transports[..count].iter_mut().enumerate() {
            self.state.polled = index;
            moved |= transport.poll(&mut self.state)?;
        }
        Ok(moved)
    }

    #[inline(never)]
    pub(crate) fn make_deferred_calls(&mut self) {
        for (peer, call) in self.state.deferred.drain(..) {
            let transport = &mut self.transports[self.state.peers[peer].route.transport];
            match (call, transport.one_sided()) {
                (DeferredCall::Revoke(key), Some(transport)) => transport.revoke(key),
                (DeferredCall::RendezvousEnded, Some(transport)) => {
                    transport.rendezvous_ended(peer)
                }
                (_, None) => unreachable!("only one-sided access defers calls"),
            }
        }
    }

    /// Whether `id` names an operation that has not been finished.
    #[inline]
    pub fn is_live(&self, id: Id) -> bool {
        self.state.operations.get(id.0).is_some_and(|it| !matches!(it.stage, Stage::Free))
    }

    /// What became of the operation, if it has ended.
    #[inline]
    pub fn outcome(&self, id: Id) -> Option<Outcome> {
        let operation = self.state.operations.get(id.0)?;
        let Stage::Ended(end) = operation.stage else { return None };
        Some(Outcome { end, message: operation.message, room: operation.data.len() })
    }

    /// As [`outcome`](Self::outcome), but an operation that has ended gives up its id.
    #[inline]
    pub fn finish(&mut self, id: Id) -> Option<Outcome> {
        let outcome = self.outcome(id)?;
        self.state.operations.remove(id.0);
        Some(outcome)
    }

    /// As [`finish`](Self::finish), for an operation whose [outcome](Self::outcome) has been seen.
    #[inline(always)]
    pub fn release(&mut self, id: Id) {
        if let Stage::Ended(_) = self.state.operations[id.0].stage {
            self.state.operations.remove(id.0);
        }
    }

    /// Has `token` put among the [woken](Self::pop_woken) when this pending operation ends, in place
    /// of any earlier token.
    #[inline]
    pub fn watch(&mut self, id: Id, token: u32) {
        self.state.operations[id.0].owner = Owner::Watcher(token);
    }

    /// Whether a watched operation has ended.
    #[inline]
    pub fn has_woken(&self) -> bool {
        !self.state.operations.woken.is_empty()
    }

    /// The token of the watched operation that ended first.
    pub fn pop_woken(&mut self) -> Option<u32> {
        self.state.operations.woken.pop_front()
    }

    /// The transports, for what does not concern frames.
    pub fn transports(&self) -> &[OwnedTransport] {
        &self.transports
    }

    /// The name of the transport that carries frames to `peer`, once one has been chosen.
    pub fn transport_to(&self, peer: Rank) -> Option<&'static str> {
        let peer = Some(&self.state.peers[peer]).filter(|it| it.is_routed)?;
        Some(self.transports[peer.route.transport].name())
    }

    /// The transport of this type, for what is particular to it and does not concern frames.
    pub fn transport<T: Transport>(&mut self) -> Option<&mut T> {
        self.transports.iter_mut().find_map(|it| (&mut **it as &mut dyn Any).downcast_mut())
    }

    /// Tells the transports that the library has allocated this memory for messages.
    ///
    /// # Safety
    /// The same pages stay mapped there until [`disown_memory`](Self::disown_memory) or the
    /// engine's end.
    pub unsafe fn adopt_memory(&mut self, start: *mut u8, len: usize) {
        for transport in self.transports.iter_mut().filter_map(OwnedTransport::registration) {
            // SAFETY: the caller's promise.
            unsafe { transport.adopt(start, len) };
        }
    }

    /// Tells the transports that adopted memory, which no transfer is using, is about to be freed.
    pub fn disown_memory(&mut self, start: *mut u8) {
        for transport in self.transports.iter_mut().filter_map(OwnedTransport::registration) {
            transport.disown(start);
        }
    }

    /// The descriptors to sleep on.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.transports.iter().filter_map(|transport| transport.descriptor())
    }

    /// Arms every transport, and says whether and how long the caller may sleep. Whatever the
    /// answer, [`disarm`](Self::disarm) comes before any call that takes `&mut self`, but for
    /// [`finish`](Self::finish) and [`watch`](Self::watch).
    pub fn arm(&mut self) -> Result<Armed, Fault> {
        self.transports.iter_mut().try_fold(Armed::Idle, |so_far, transport| {
            Ok(match (so_far, transport.arm()?) {
                (Armed::Ready, _) | (_, Armed::Ready) => Armed::Ready,
                (Armed::IdleFor(a), Armed::IdleFor(b)) => Armed::IdleFor(a.min(b)),
                (Armed::Idle, other) | (other, Armed::Idle) => other,
            })
        })
    }

    /// For a sleeper that waits for no send itself, before it [arms](Self::arm): lets it sleep through
    /// the ends of sends, unless one is watched.
    pub fn sleep_through_ends(&mut self) {
        let is_watched_send = |(_, it): (u32, &Operation)| {
            matches!(it.stage, Stage::Send(_)) && it.owner != Owner::Caller
        };
        if !self.state.operations.iter().any(is_watched_send) {
            let transports = self.transports.iter_mut().filter_map(OwnedTransport::one_sided);
            transports.for_each(|transport| transport.sleep_through_fins());
        }
    }

    /// Ends what [`arm`](Self::arm) began.
    pub fn disarm(&mut self) {
        self.transports.iter_mut().for_each(|transport| transport.disarm());
    }

    /// The longest message that any sender can send eagerly, although a quarter of its credit is owed.
    pub fn eager_limit(&self) -> usize {
        let within_credit = (self.state.budget.credit / 4 * 3).saturating_sub(cost(0));
        self.transports.iter().map(|it| it.limits().eager).fold(within_credit, usize::min)
    }

    /// Whether `id` has not ended, and is more than a receive with room for `eager_limit` bytes at most,
    /// whose sender would not wait for it.
    #[inline]
    pub fn is_long(&self, id: Id, eager_limit: usize) -> bool {
        let operation = &self.state.operations[id.0];
        match operation.stage {
            Stage::Free | Stage::Ended(_) => false,
            Stage::Receive(ReceiveState::Posted) => {
                operation.data.len() > eager_limit || operation.owner != Owner::Caller
            }
            _ => true,
        }
    }

    /// Whether any operation [is long](Self::is_long), or a frame waits to be sent. It may take time
    /// in proportion to the operations.
    pub fn has_long_work(&self, eager_limit: usize) -> bool {
        !self.is_drained()
            || self.state.operations.iter().any(|(id, _)| self.is_long(Id(id), eager_limit))
    }

    /// Whether every frame that this rank has to send is with a transport.
    pub fn is_drained(&self) -> bool {
        self.state.peers.busy.is_empty()
    }

    /// Starts or continues the transports' orderly end, and says whether it is complete. Until it
    /// is, the caller makes progress and asks again. Whatever was still to be sent is dropped.
    pub fn close(&mut self) -> Result<bool, Fault> {
        self.state.peers.silence();
        self.transports.iter_mut().try_fold(true, |all, transport| Ok(transport.close()? && all))
    }
}
