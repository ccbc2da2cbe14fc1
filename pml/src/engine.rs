//! The engine: its parts, its progress, and the life of an operation.

use std::os::fd::BorrowedFd;

use oxmpi_btl::{Armed, Fault, Rank, Transport, WindowKey};
use slab::Slab;

use crate::data::Data;
use crate::flow::Budget;
use crate::matching::{Key, Posted, Unexpected};
use crate::message::{Message, Spares, Storage};
use crate::operation::{Operations, Owner, Stage};
use crate::peer::{Control, Peers};
use crate::report::Counts;
use crate::wire::Frame;
use crate::{Config, End, Id, Outcome, Source};

/// One rank's point-to-point layer.
///
/// After a [`Fault`] the job is over, and the engine may only be dropped.
pub struct Engine {
    /// In order of preference. They are dropped first, since they may be writing into the state.
    pub(crate) transports: Vec<Box<dyn Transport>>,
    /// The transports before this one are cheap to poll.
    first_costly: usize,
    pub(crate) quick_polls: u32,
    pub(crate) state: State,
}

/// All of the engine that a transport's poll may change.
pub(crate) struct State {
    pub(crate) rank: Rank,
    pub(crate) peers: Peers,
    pub(crate) operations: Operations,
    pub(crate) posted: Posted,
    pub(crate) unexpected: Unexpected,
    pub(crate) messages: Slab<Message>,
    pub(crate) spares: Spares,
    pub(crate) budget: Budget,
    pub(crate) counts: Counts,
    /// What each peer's transport is to hear once its poll has returned.
    pub(crate) errands: Vec<(Rank, Errand)>,
    /// A peer that broke the protocol.
    pub(crate) offender: Option<Rank>,
}

pub(crate) enum Errand {
    Withdraw(WindowKey),
    Fetched,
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
    /// A quick poll is as long as a system call when it has been made about this often.
    pub(crate) const QUICK_POLLS: u32 = 32;

    /// The engine of `rank`. Each peer is served by the first of `transports` that reaches it.
    pub fn new(
        rank: Rank,
        job_size: u32,
        transports: Vec<Box<dyn Transport>>,
        config: Config,
    ) -> Self {
        let cheap = transports.iter().rposition(|transport| !transport.limits().poll_is_costly);
        Self {
            first_costly: cheap.map_or(transports.len(), |last| last + 1),
            transports,
            quick_polls: 0,
            state: State {
                rank,
                peers: Peers::new(job_size),
                operations: Operations::default(),
                posted: Posted::default(),
                unexpected: Unexpected::default(),
                messages: Slab::new(),
                spares: Spares::default(),
                budget: Budget::new(&config, job_size),
                counts: Counts::default(),
                errands: Vec::new(),
                offender: None,
            },
        }
    }

    /// Does a bounded amount of pending work, and says whether anything moved.
    #[inline]
    pub fn progress(&mut self, effort: Effort) -> Result<bool, Fault> {
        self.quick_polls = self.quick_polls.wrapping_add(1);
        let is_full = effort == Effort::Full || self.quick_polls.is_multiple_of(Self::QUICK_POLLS);
        let polled = if is_full { self.transports.len() } else { self.first_costly };
        let mut moved = false;
        for transport in &mut self.transports[..polled] {
            moved |= transport.poll(&mut self.state)?;
        }
        if moved && (self.state.offender.is_some() || !self.state.errands.is_empty()) {
            self.tidy()?;
        }
        Ok(self.flush()? || moved)
    }

    #[cold]
    fn tidy(&mut self) -> Result<(), Fault> {
        for (peer, errand) in self.state.errands.drain(..) {
            let transport = &mut self.transports[self.state.peers[peer].route.transport];
            match errand {
                Errand::Withdraw(window) => transport.withdraw(window),
                Errand::Fetched => transport.fetched(peer),
            }
        }
        self.state.offender.map_or(Ok(()), |peer| {
            Err(Fault::new(format!(
                "rank {peer} sent a frame that makes no sense: check that every rank runs the \
                 same version of oxmpi, and that the program does not overwrite memory"
            )))
        })
    }

    /// Whether `id` names an operation that has not been finished.
    #[inline]
    pub fn is_live(&self, id: Id) -> bool {
        self.state.operations.get(id.0).is_some_and(|operation| operation.stage != Stage::Free)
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

    /// Has `token` put among the [woken](Self::pop_woken) when this pending operation ends.
    #[inline]
    pub fn watch(&mut self, id: Id, token: u32) {
        self.state.operations[id.0].owner = Owner::Watcher(token);
    }

    /// Whether a watched operation has ended.
    #[inline]
    pub fn has_woken(&self) -> bool {
        !self.state.operations.woken.is_empty()
    }

    /// The token of a watched operation that has ended.
    pub fn pop_woken(&mut self) -> Option<u32> {
        self.state.operations.woken.pop()
    }

    /// Ends the operation as [`End::Cancelled`] if its message has not been matched, or for a send
    /// buffered. A send that has been offered needs its receiver's answer first.
    pub fn cancel(&mut self, id: Id) -> Result<(), Fault> {
        let state = &mut self.state;
        let operation = state.operations[id.0];
        let peer = operation.message.peer;
        match operation.stage {
            Stage::Posted => state.posted.remove(Key::new(peer, &operation.message.label), id.0),
            Stage::Queued(_) => state.peers[peer].backlog.envelopes.retain(|&send| send != id.0),
            Stage::Offered { .. } if peer == state.rank => {
                if !state.withdraw(peer, id.0, false) {
                    return Ok(());
                }
            }
            Stage::Offered { .. } => {
                let request = Control::Frame(Frame::Withdraw { send: id.0, only_address: false });
                state.peers.backlog(peer).control.push_back(request);
                return self.flush().map(drop);
            }
            _ => return Ok(()),
        }
        state.operations.end(id.0, End::Cancelled);
        Ok(())
    }

    /// Gives up an operation, whose memory is not touched again: a send goes on from a copy, and a
    /// receive drops what is still to come. Returns `false` while a transport, or the peer, may be
    /// using the memory itself: make progress, and ask again.
    pub fn abandon(&mut self, id: Id) -> bool {
        let state = &mut self.state;
        let operation = &mut state.operations[id.0];
        let (message, room) = (operation.message, operation.data.len());
        match operation.stage {
            Stage::Free => {}
            Stage::Ended(_) => state.operations.remove(id.0),
            Stage::Posted => {
                state.posted.remove(Key::new(message.peer, &message.label), id.0);
                state.operations.remove(id.0);
            }
            Stage::Putting | Stage::Flushing(_) => return false,
            Stage::Accepting | Stage::Arriving => {
                if operation.window.is_some() || operation.is_pinned {
                    return false;
                }
                (operation.data, operation.owner) = (Data::EMPTY, Owner::Nobody);
            }
            Stage::Offered { .. } | Stage::Streaming if operation.is_pinned => {
                if std::mem::replace(&mut operation.owner, Owner::Leaver) != Owner::Leaver {
                    let request = Frame::Withdraw { send: id.0, only_address: true };
                    state.peers.backlog(message.peer).control.push_back(Control::Frame(request));
                }
                return false;
            }
            Stage::Queued(_) | Stage::Continuing | Stage::Offered { .. } | Stage::Streaming => {
                let lent_to = &self.transports.get(state.peers[message.peer].route.transport);
                if operation.moved > 0 && lent_to.is_some_and(|it| !it.is_flushed(message.peer)) {
                    return false;
                }
                let blank = Storage::new(room);
                // SAFETY: the send has not ended, so its data is readable.
                let mut copy = blank.filled(|out| unsafe { operation.data.read(0, out) });
                operation.data = Source::bytes(copy.start(), room).0;
                operation.owner = Owner::Nobody;
                state.operations.copies.insert(id.0, copy);
            }
        }
        true
    }

    /// The transports, for what does not concern frames.
    pub fn transports(&mut self) -> &mut [Box<dyn Transport>] {
        &mut self.transports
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

    /// Ends what [`arm`](Self::arm) began.
    pub fn disarm(&mut self) {
        self.transports.iter_mut().for_each(|transport| transport.disarm());
    }

    /// Whether every frame that this rank has to send is with a transport.
    pub fn is_drained(&self) -> bool {
        self.state.peers.busy.is_empty()
    }

    /// Stops giving credit back, which peers do not need, and may not be there for, once this rank
    /// is finalizing.
    pub fn stop_crediting(&mut self) {
        self.state.budget.is_closed = true;
    }

    /// Starts or continues the transports' orderly end, and says whether it is complete. Until it
    /// is, the caller makes progress and asks again. Whatever was still to be sent is dropped.
    pub fn close(&mut self) -> Result<bool, Fault> {
        self.state.peers.silence();
        self.transports.iter_mut().try_fold(true, |all, transport| Ok(transport.close()? && all))
    }
}
