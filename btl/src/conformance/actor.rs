//! One rank, which sends what it is told to and sleeps whenever it may.

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::ensure::ensure;
use super::inbox::Inbox;
use super::pattern::{contents, spoil};
use crate::{Armed, Fault, OwnedTransport, Rank, Receiver, Refusal, Taken, Transport};

/// Waits up to `limit` for one of `descriptors` to be readable, and says whether one is.
pub fn any_readable<'a>(
    descriptors: impl Iterator<Item = BorrowedFd<'a>>,
    limit: Duration,
) -> bool {
    let mut watched: Vec<_> =
        descriptors.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    poll(&mut watched, Timespec::try_from(limit).ok().as_ref()).is_ok_and(|ready| ready > 0)
}

#[derive(Default)]
struct Outbox {
    sent: usize,
    queued: VecDeque<usize>,
    /// The next frame, if it was refused.
    refused: Option<Vec<u8>>,
    /// Frames that are still buffered. Those that were not lent are empty.
    buffered: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Sleep {
    Awake,
    Armed { until: Option<Instant> },
}

pub struct Actor {
    /// First, so that it ends before the memory that it borrows. `None` once it has closed.
    transport: Option<OwnedTransport>,
    pub rank: Rank,
    pub inbox: Inbox,
    outboxes: BTreeMap<Rank, Outbox>,
    /// Whether refused frames are worth another try.
    may_retry: bool,
    /// Whether it closes once all its frames are taken and all that it expects has come.
    pub leaving: bool,
    /// Whether it polls only when a peek finds nothing.
    pub peeks: bool,
    sleep: Sleep,
}

impl Actor {
    pub fn new(rank: Rank, ranks: u32, mut transport: Box<dyn Transport>) -> Result<Self, Fault> {
        for peer in (0..ranks).filter(|&peer| peer != rank) {
            ensure!(transport.reaches(peer)?, "rank {rank} does not reach rank {peer}");
        }
        Ok(Self {
            transport: Some(OwnedTransport::new(transport)),
            rank,
            inbox: Inbox::new(rank),
            outboxes: BTreeMap::new(),
            may_retry: true,
            leaving: false,
            peeks: false,
            sleep: Sleep::Awake,
        })
    }

    /// Wakes it, as a call from its application would, and lends its transport.
    pub fn transport(&mut self) -> &mut OwnedTransport {
        let transport = self.transport.as_mut().expect("the rank has not left");
        if std::mem::replace(&mut self.sleep, Sleep::Awake) != Sleep::Awake {
            transport.disarm();
        }
        transport
    }

    pub fn queue(&mut self, to: Rank, lens: &[usize]) {
        self.transport();
        self.outboxes.entry(to).or_default().queued.extend(lens);
        self.may_retry = true;
    }

    pub fn unsent(&self) -> usize {
        self.outboxes.values().map(|outbox| outbox.queued.len()).sum()
    }

    pub fn unflushed(&self) -> usize {
        self.outboxes.values().map(|outbox| outbox.buffered.len()).sum()
    }

    pub fn has_left(&self) -> bool {
        self.transport.is_none()
    }

    pub fn is_asleep(&self) -> bool {
        self.sleep != Sleep::Awake
    }

    pub fn is_done(&self) -> bool {
        self.has_left()
            || !self.leaving && self.unsent() + self.unflushed() + self.inbox.missing() == 0
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.transport.as_ref()?.descriptor()
    }

    pub fn alarm(&self) -> Option<Instant> {
        match self.sleep {
            Sleep::Armed { until } => until,
            Sleep::Awake => None,
        }
    }

    /// Takes one turn, and says whether it should have another without waiting.
    pub fn step(&mut self) -> Result<bool, Fault> {
        if self.has_left() || self.is_asleep() && !self.is_roused() {
            return Ok(false);
        }
        self.work().map_err(|fault| Fault::new(format!("rank {}: {fault}", self.rank)))
    }

    fn is_roused(&self) -> bool {
        self.alarm().is_some_and(|alarm| alarm <= Instant::now())
            || self.descriptor().is_none_or(|fd| any_readable([fd].into_iter(), Duration::ZERO))
    }

    fn work(&mut self) -> Result<bool, Fault> {
        self.transport();
        if self.peeks && self.peek()? {
            return Ok(true);
        }
        let Some(transport) = self.transport.as_deref_mut() else { return Ok(false) };
        let mut sent = false;
        if std::mem::take(&mut self.may_retry) {
            for (&to, outbox) in &mut self.outboxes {
                sent |= outbox.push(transport, self.rank, to)?;
            }
        }
        let calls = self.inbox.calls;
        let moved = transport.poll(&mut self.inbox)?;
        self.inbox.failure.take().map_or(Ok(()), Err)?;
        ensure!(
            moved || calls == self.inbox.calls,
            "a poll delivered, but said that nothing moved"
        );
        if moved {
            self.may_retry = true;
            for (&to, outbox) in &mut self.outboxes {
                outbox.reclaim(transport, to);
            }
        }
        if self.leaving && self.unsent() + self.inbox.missing() == 0 && self.transport().close()? {
            self.transport = None;
            return Ok(true);
        }
        Ok(sent || moved || !self.fall_asleep()?)
    }

    /// Takes the next frame of each sender that has one at hand, and says whether any had.
    fn peek(&mut self) -> Result<bool, Fault> {
        let Some(transport) = self.transport.as_mut().and_then(OwnedTransport::in_memory) else {
            return Ok(false);
        };
        let calls = self.inbox.calls;
        for from in self.inbox.senders() {
            let Some(first_look) = transport.peek(from, false).map(<[u8]>::to_vec) else {
                continue;
            };
            // Some frames are left for a poll, and must still be there.
            if first_look[0].is_multiple_of(8) {
                continue;
            }
            if let Some(frame) = transport.peek(from, true) {
                ensure!(frame == first_look, "a peek took a frame of rank {from}");
                self.inbox.frame(from, frame);
                transport.consume()?;
            }
        }
        self.inbox.failure.take().map_or(Ok(self.inbox.calls > calls), Err)
    }

    fn fall_asleep(&mut self) -> Result<bool, Fault> {
        let until = match self.transport().arm()? {
            Armed::Ready => {
                self.transport().disarm();
                return Ok(false);
            }
            Armed::Idle => None,
            Armed::IdleFor(limit) => Instant::now().checked_add(limit),
        };
        self.sleep = Sleep::Armed { until };
        Ok(true)
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        if !self.has_left() {
            self.transport();
        }
    }
}

impl Outbox {
    /// Sends until it is refused, and says whether anything was taken.
    fn push(&mut self, transport: &mut dyn Transport, from: Rank, to: Rank) -> Result<bool, Fault> {
        let before = self.sent;
        while let Some(&len) = self.queued.front() {
            let frame = self.refused.take().unwrap_or_else(|| contents(from, to, self.sent, len));
            let (header, payload) = frame.split_at(len.min([24, 24, 0, 1, 32][self.sent % 5]));
            let lent = self.sent % 3 == 2;
            let outcome = match self.sent % 3 {
                0 => transport.send(to, header, payload.into()),
                1 => reserve_and_commit(transport, to, &frame),
                // SAFETY: a buffered frame is kept until it is flushed, or the transport has ended.
                _ => unsafe { transport.lend(to, header, payload.into()) },
            };
            match outcome {
                Ok(Taken::Buffered) if lent => self.buffered.push(frame),
                Ok(Taken::Buffered) => {
                    spoil(frame);
                    self.buffered.push(Vec::new());
                }
                Ok(Taken::Gone) => spoil(frame),
                Err(Refusal::Busy(_)) => {
                    self.refused = Some(frame);
                    break;
                }
                Err(Refusal::Fault(fault)) => return Err(fault),
            }
            self.queued.pop_front();
            self.sent += 1;
        }
        self.reclaim(transport, to);
        Ok(self.sent > before)
    }

    fn reclaim(&mut self, transport: &dyn Transport, to: Rank) {
        if !self.buffered.is_empty() && transport.is_flushed(to) {
            self.buffered.drain(..).for_each(spoil);
        }
    }
}

fn reserve_and_commit(
    transport: &mut dyn Transport,
    to: Rank,
    frame: &[u8],
) -> Result<Taken, Refusal> {
    let mut room = transport.reserve(to, frame.len())?;
    ensure!(room.len() == frame.len(), "{} bytes were reserved, not {}", room.len(), frame.len());
    room.put(frame.into());
    Ok(transport.commit(to)?)
}
