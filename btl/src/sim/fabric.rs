//! The state that all endpoints share: links, exposed memory, and what happens next to each.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::schedule::Schedule;
use super::{Config, Random};
use crate::{
    Access, Busy, Fault, Get, GetStatus, Landing, Put, Rank, RawBytes, Refusal, RemoteKey, Taken,
};

pub(super) type Frame = Vec<u8>;

/// Memory that a rank has promised to keep for the network.
#[derive(Clone, Copy)]
pub(super) struct Loan {
    pub start: *mut u8,
    pub len: usize,
}

// SAFETY: the promise holds whichever thread uses the memory.
unsafe impl Send for Loan {}

impl Loan {
    pub const NONE: Self = Self { start: std::ptr::null_mut(), len: 0 };

    /// # Safety
    /// The loan has not ended.
    unsafe fn append_to(self, frame: &mut Frame) {
        // SAFETY: the caller's promise.
        unsafe { RawBytes::new(self.start, self.len) }.append_to(frame);
    }
}

/// One direction between two ranks. It exists only while it is in use.
#[derive(Default)]
struct Link {
    connecting: bool,
    /// Frames that leave only when the sender polls, each with its lent tail.
    held: VecDeque<(Frame, Loan)>,
    sent: VecDeque<Frame>,
    /// Where the first of `sent` goes, once the receiver has said.
    landing: Option<Landing>,
    sender_waits: bool,
}

/// Exposed memory.
struct Region {
    user: Rank,
    access: Access,
    memory: Loan,
}

/// A put or a get.
#[derive(Clone, Copy)]
struct Transfer {
    peer: Rank,
    key: RemoteKey,
    offset: usize,
    local: Loan,
    token: u64,
}

enum Event {
    Wake,
    Connect { to: Rank },
    Release { to: Rank },
    Arrive { from: Rank },
    Write { transfer: Transfer, notice: Frame },
    Read(Transfer),
    Tell(Delivery),
}

/// What an endpoint passes to its receiver, with the fabric unlocked.
pub(super) enum Delivery {
    Frame { from: Rank, frame: Frame },
    Place { from: Rank, frame: Frame },
    Land { from: Rank, frame: Frame, landing: Landing },
    PutDone { token: u64 },
    GetDone { token: u64 },
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Running,
    Ended,
    Lost,
}

pub(super) struct Fabric {
    pub config: Config,
    pub random: Random,
    lives: Vec<Life>,
    schedule: Schedule<Event>,
    /// By sender and receiver.
    links: BTreeMap<(Rank, Rank), Link>,
    /// By owner and serial number, which is also the key.
    regions: BTreeMap<[u64; 2], Region>,
    regions_exposed: u64,
}

#[derive(Clone)]
pub(super) struct SharedFabric(Arc<Mutex<Fabric>>);

impl SharedFabric {
    pub fn new(ranks: u32, config: Config) -> Self {
        Self(Arc::new(Mutex::new(Fabric::new(ranks, config))))
    }

    pub fn lock(&self) -> MutexGuard<'_, Fabric> {
        // Endpoints are dropped while a failed test unwinds.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Fabric {
    fn new(ranks: u32, config: Config) -> Self {
        Self {
            config,
            random: Random::new(config.seed),
            lives: vec![Life::Running; ranks as usize],
            schedule: Schedule::new(ranks),
            links: BTreeMap::new(),
            regions: BTreeMap::new(),
            regions_exposed: 0,
        }
    }

    pub fn ranks(&self) -> u32 {
        self.lives.len() as u32
    }

    pub fn in_use(&self) -> usize {
        self.links.len() + self.regions.len()
    }

    pub fn pick_ready(&mut self) -> Option<Rank> {
        self.schedule.pick_ready(&mut self.random)
    }

    pub fn has_events(&self, rank: Rank) -> bool {
        self.schedule.has_events(rank)
    }

    pub fn lose(&mut self, rank: Rank) {
        self.lives[rank as usize] = Life::Lost;
    }

    /// Forgets all of a rank's memory, since its endpoint is gone.
    pub fn end(&mut self, rank: Rank) {
        if self.lives[rank as usize] == Life::Running {
            self.lives[rank as usize] = Life::Ended;
        }
        self.schedule.clear(rank);
        let owner = u64::from(rank);
        self.regions.extract_if([owner, 0]..=[owner, u64::MAX], |_, _| true).for_each(drop);
    }

    fn later(&mut self, rank: Rank, event: Event) {
        if self.lives[rank as usize] != Life::Ended {
            let delay = self.random.below(self.config.max_delay + 1);
            self.schedule.add(rank, delay, event);
        }
    }

    fn link(&mut self, from: Rank, to: Rank) -> &mut Link {
        self.links.entry((from, to)).or_default()
    }

    fn check_route(&mut self, from: Rank, to: Rank) -> Result<(), Refusal> {
        match self.lives.get(to as usize).filter(|_| from != to) {
            None => Err(Fault::new(format!("rank {from} cannot send to rank {to}")).into()),
            Some(Life::Lost) => Err(Fault::lost(to, format!("rank {from} lost rank {to}")).into()),
            Some(_) if self.random.chance(self.config.no_buffers) => {
                self.later(from, Event::Wake);
                Err(Busy::NoBuffers.into())
            }
            Some(_) => Ok(()),
        }
    }

    /// Decides whether there is room for a frame.
    pub fn admit(&mut self, from: Rank, to: Rank, len: usize) -> Result<(), Refusal> {
        let most = self.config.limits.max_frame;
        if !(1..=most).contains(&len) {
            return Err(Fault::new(format!("a frame holds 1 to {most} bytes, not {len}")).into());
        }
        self.check_route(from, to)?;
        let under_way = || self.links_of(from).map(|it| it.held.len() + it.sent.len()).sum();
        if self.config.buffers.is_some_and(|buffers| buffers <= under_way()) {
            return Err(Busy::NoBuffers.into());
        }
        match self.links.get_mut(&(from, to)) {
            None if self.random.chance(self.config.connecting) => {
                self.link(from, to).connecting = true;
                self.later(from, Event::Connect { to });
                Err(Busy::Connecting.into())
            }
            Some(link) if link.connecting => Err(Busy::Connecting.into()),
            Some(link) if link.held.len() + link.sent.len() >= self.config.queue => {
                link.sender_waits = true;
                Err(Busy::QueueFull.into())
            }
            _ => Ok(()),
        }
    }

    /// Takes an admitted frame.
    ///
    /// # Safety
    /// `tail` lasts for this call or, if the frame is buffered, while the link holds frames and the
    /// sender polls.
    pub unsafe fn take(&mut self, from: Rank, to: Rank, mut frame: Frame, tail: Loan) -> Taken {
        if !self.is_flushed(from, to) || self.random.chance(self.config.buffered) {
            self.link(from, to).held.push_back((frame, tail));
            self.later(from, Event::Release { to });
            return Taken::Buffered;
        }
        // SAFETY: the caller's promise.
        unsafe { tail.append_to(&mut frame) };
        self.launch(from, to, frame);
        Taken::Gone
    }

    fn launch(&mut self, from: Rank, to: Rank, frame: Frame) {
        if self.lives[to as usize] != Life::Ended {
            self.link(from, to).sent.push_back(frame);
            self.later(to, Event::Arrive { from });
        }
    }

    pub fn is_flushed(&self, from: Rank, to: Rank) -> bool {
        self.links.get(&(from, to)).is_none_or(|link| link.held.is_empty())
    }

    pub fn holds_frames(&self, from: Rank) -> bool {
        self.links_of(from).any(|link| !link.held.is_empty())
    }

    fn links_of(&self, from: Rank) -> impl Iterator<Item = &Link> {
        self.links.range((from, 0)..=(from, Rank::MAX)).map(|(_, link)| link)
    }

    pub fn exposed_by(&self, owner: Rank) -> usize {
        self.regions.range([owner.into(), 0]..=[owner.into(), u64::MAX]).count()
    }

    fn declines(&mut self) -> bool {
        self.random.chance(self.config.declined)
    }

    pub fn expose(
        &mut self,
        owner: Rank,
        user: Rank,
        memory: Loan,
        access: Access,
    ) -> Option<RemoteKey> {
        if self.declines() {
            return None;
        }
        self.regions_exposed += 1;
        let key = [owner.into(), self.regions_exposed];
        self.regions.insert(key, Region { user, access, memory });
        Some(RemoteKey(key))
    }

    pub fn revoke(&mut self, key: RemoteKey) {
        assert!(self.regions.remove(&key.0).is_some(), "{key:?} is not exposed");
    }

    /// # Safety
    /// As for [`OneSided::put`](crate::OneSided::put).
    pub unsafe fn put(&mut self, from: Rank, to: Rank, put: Put<'_>) -> Result<bool, Refusal> {
        let Put { key, offset, source, len, notice, token } = put;
        if len == 0 || !(1..=32).contains(&notice.len()) {
            return Err(Fault::new("a put needs data, and a notice of 1 to 32 bytes").into());
        }
        self.check_route(from, to)?;
        if self.declines() {
            return Ok(false);
        }
        let local = Loan { start: source.cast_mut(), len };
        let transfer = Transfer { peer: to, key, offset, local, token };
        self.later(from, Event::Write { transfer, notice: notice.into() });
        Ok(true)
    }

    /// # Safety
    /// As for [`OneSided::get`](crate::OneSided::get).
    pub unsafe fn get(&mut self, rank: Rank, peer: Rank, get: Get) -> Result<GetStatus, Fault> {
        let Get { key, offset, target, len, token } = get;
        let transfer = Transfer { peer, key, offset, local: Loan { start: target, len }, token };
        if len == 0 {
            Err(Fault::new("a get needs data"))
        } else if self.declines() {
            Ok(GetStatus::Declined)
        } else if self.random.chance(50) {
            self.copy(rank, transfer, Access::Read).map(|()| GetStatus::Done)
        } else {
            self.later(rank, Event::Read(transfer));
            Ok(GetStatus::Started)
        }
    }

    /// Moves the data of a transfer of `rank` that has not been reported done.
    fn copy(&mut self, rank: Rank, transfer: Transfer, access: Access) -> Result<(), Fault> {
        let Transfer { peer, key, offset, local: Loan { start: local, len }, .. } = transfer;
        let allows = |region: &&Region| {
            (key.0[0], region.user, region.access) == (peer.into(), rank, access)
                && offset.checked_add(len).is_some_and(|end| end <= region.memory.len)
        };
        let region = self.regions.get(&key.0).filter(allows).ok_or_else(|| {
            Fault::new(format!("rank {peer} has not exposed these {len} bytes to rank {rank}"))
        })?;
        // SAFETY: the range is exposed for this, and the transfer's own memory is still lent.
        unsafe {
            let remote = region.memory.start.add(offset);
            match access {
                Access::Read => remote.copy_to_nonoverlapping(local, len),
                Access::Write => local.copy_to_nonoverlapping(remote, len),
            }
        }
        Ok(())
    }

    /// Counts one poll, and says whether anything is under way for `rank`.
    pub fn begin_poll(&mut self, rank: Rank) -> bool {
        self.schedule.count_poll(rank);
        self.schedule.has_events(rank)
    }

    /// Runs the events of `rank` that are due, up to the first that concerns its receiver.
    pub fn next_delivery(&mut self, rank: Rank) -> Result<Option<Delivery>, Fault> {
        while let Some(event) = self.schedule.take_due(rank) {
            match event {
                Event::Wake => {}
                Event::Connect { to } => {
                    let link = self.link(rank, to);
                    link.connecting = false;
                    if link.sent.is_empty() && link.held.is_empty() {
                        self.links.remove(&(rank, to));
                    }
                }
                Event::Release { to } => {
                    let held = self.link(rank, to).held.pop_front();
                    let (mut frame, tail) = held.expect("each held frame has one event");
                    // SAFETY: the link held the frame until now, and its sender is polling.
                    unsafe { tail.append_to(&mut frame) };
                    self.launch(rank, to, frame);
                }
                Event::Write { transfer, notice } => {
                    self.copy(rank, transfer, Access::Write)?;
                    let notice = Delivery::Frame { from: rank, frame: notice };
                    self.later(transfer.peer, Event::Tell(notice));
                    self.later(rank, Event::Tell(Delivery::PutDone { token: transfer.token }));
                }
                Event::Read(transfer) => {
                    self.copy(rank, transfer, Access::Read)?;
                    self.later(rank, Event::Tell(Delivery::GetDone { token: transfer.token }));
                }
                Event::Arrive { from } => return Ok(Some(self.arrive(from, rank))),
                Event::Tell(delivery) => return Ok(Some(delivery)),
            }
        }
        Ok(None)
    }

    /// A copy of the next frame on a link, if that can be seen now.
    pub fn peek(&mut self, from: Rank, to: Rank) -> Option<Frame> {
        let link = self.links.get(&(from, to)).filter(|link| link.landing.is_none())?;
        link.sent.front().filter(|_| self.random.chance(80)).cloned()
    }

    /// Takes the frame that was just peeked at.
    pub fn consume(&mut self, from: Rank, to: Rank) {
        self.schedule
            .cancel(to, |event| matches!(event, Event::Arrive { from: it } if *it == from));
        self.arrive(from, to);
    }

    fn arrive(&mut self, from: Rank, to: Rank) -> Delivery {
        let link = self.link(from, to);
        let frame = link.sent.pop_front().expect("each sent frame has one event");
        let landing = link.landing.take();
        let sender_waits = std::mem::take(&mut link.sender_waits);
        if link.sent.is_empty() && link.held.is_empty() {
            self.links.remove(&(from, to));
        }
        if sender_waits || self.config.buffers.is_some() {
            self.later(from, Event::Wake);
        }
        match landing {
            Some(landing) => Delivery::Land { from, frame, landing },
            None if self.random.chance(self.config.placed) => Delivery::Place { from, frame },
            None => Delivery::Frame { from, frame },
        }
    }

    /// Puts back a frame that the receiver has placed, to land in a later step.
    pub fn defer(&mut self, from: Rank, to: Rank, frame: Frame, landing: Landing) {
        let link = self.link(from, to);
        link.sent.push_front(frame);
        link.landing = Some(landing);
        self.later(to, Event::Arrive { from });
    }
}
