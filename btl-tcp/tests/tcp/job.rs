//! Ranks of one job inside the test's process.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use oxmpi_btl::settings::Settings;
use oxmpi_btl::*;
use oxmpi_btl_tcp::Tcp;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub const LOOPBACK: &[(&str, &str)] = &[("OXMPI_TCP_IF", "127.0.0.1")];

/// Far longer than any test needs, even on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Job {
    size: u32,
    pub cards: Mutex<BTreeMap<Rank, Vec<u8>>>,
}

impl Directory for Job {
    fn card(&self, transport: &str, peer: Rank) -> Result<Option<Vec<u8>>, Fault> {
        assert_eq!(transport, "tcp");
        Ok(self.cards.lock().unwrap().get(&peer).cloned())
    }

    fn host(&self, peer: Rank) -> String {
        format!("host{peer}")
    }

    fn warn(&self, message: &str) {
        panic!("unexpected warning: {message}");
    }
}

impl Job {
    pub fn new(size: u32) -> Arc<Self> {
        Arc::new(Self { size, cards: Mutex::default() })
    }

    pub fn try_open(self: &Arc<Self>, rank: Rank, settings: &[(&str, &str)]) -> Result<Tcp, Fault> {
        // Tests run side by side, and one may be given a port that another has just closed.
        let secret = (Arc::as_ptr(self) as u128).to_le_bytes();
        let identity = Identity { rank, size: self.size, secret };
        let tcp =
            Tcp::open(identity, &Settings::from_iter(settings.iter().copied()), self.clone())?;
        self.cards.lock().unwrap().insert(rank, tcp.card());
        Ok(tcp)
    }

    pub fn open(self: &Arc<Self>, rank: Rank, settings: &[(&str, &str)]) -> Member {
        Member { tcp: self.try_open(rank, settings).unwrap(), inbox: Inbox::default() }
    }
}

/// Keeps each frame, and places every one that it is offered.
#[derive(Default)]
pub struct Inbox {
    pub frames: Vec<Vec<u8>>,
    /// Whether each frame asks for the poll to end.
    pub pauses: bool,
    landings: BTreeMap<Rank, Vec<u8>>,
}

impl Receiver for Inbox {
    fn frame(&mut self, _: Rank, frame: &[u8]) -> Flow {
        self.frames.push(frame.to_vec());
        if self.pauses { Flow::Pause } else { Flow::Continue }
    }

    fn put_done(&mut self, _: u64) {}

    unsafe fn place(&mut self, from: Rank, head: &FrameHead, len: usize) -> Option<Landing> {
        let frame = self.landings.entry(from).or_insert([&head[..], &vec![0; len]].concat());
        // SAFETY: the vector is left alone until `landed`.
        Some(unsafe { Landing::new(frame[head.len()..].as_mut_ptr()) })
    }

    unsafe fn landed(&mut self, from: Rank, _: &FrameHead, _: usize) -> Flow {
        self.frames.extend(self.landings.remove(&from));
        Flow::Continue
    }
}

pub struct Member {
    pub tcp: Tcp,
    pub inbox: Inbox,
}

impl Member {
    pub fn poll(&mut self) -> Result<bool, Fault> {
        self.tcp.poll(&mut self.inbox)
    }

    /// Whether the frame was taken.
    pub fn offer(&mut self, peer: Rank, frame: &[u8]) -> Result<bool, Fault> {
        match self.tcp.send(peer, &[], frame.into()) {
            Ok(_) => Ok(true),
            Err(Refusal::Busy(_)) => Ok(false),
            Err(Refusal::Fault(fault)) => Err(fault),
        }
    }

    pub fn count(&self, name: &str) -> u64 {
        self.tcp.counters().into_iter().find(|(known, _)| *known == name).unwrap().1
    }

    /// Polls and sleeps, as a rank that waits does, until `done` or a fault.
    pub fn wait(
        &mut self,
        done: impl FnMut(&mut Self) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        assert!(self.wait_for(PATIENCE, done)?, "the wait did not end");
        Ok(())
    }

    /// As [`wait`](Self::wait), but says whether `done` held within `limit`.
    pub fn wait_for(
        &mut self,
        limit: Duration,
        mut done: impl FnMut(&mut Self) -> Result<bool, Fault>,
    ) -> Result<bool, Fault> {
        let deadline = Instant::now() + limit;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            let moved = self.poll()?;
            if done(self)? {
                return Ok(true);
            }
            let nap = match self.tcp.arm()? {
                Armed::Idle if !moved => left,
                Armed::IdleFor(nap) if !moved => nap.min(left),
                _ => Duration::ZERO,
            };
            let mut watched =
                [PollFd::from_borrowed_fd(self.tcp.descriptor().unwrap(), PollFlags::IN)];
            let _ = poll(&mut watched, Some(&Timespec::try_from(nap).unwrap()));
            self.tcp.disarm();
        }
        Ok(false)
    }

    pub fn send(&mut self, peer: Rank, frame: &[u8]) -> Result<(), Fault> {
        self.wait(|this| this.offer(peer, frame))
    }

    pub fn receive(&mut self) -> Result<Vec<u8>, Fault> {
        self.wait(|this| Ok(!this.inbox.frames.is_empty()))?;
        Ok(self.inbox.frames.remove(0))
    }

    /// Sends long frames until `peer`, which must not be polling, has room for no more.
    pub fn fill(&mut self, peer: Rank) -> Result<usize, Fault> {
        let frame = vec![7; 500_000];
        let mut sent = 0;
        while self.wait_for(Duration::from_millis(200), |this| this.offer(peer, &frame))? {
            sent += 1;
        }
        Ok(sent)
    }
}

/// Passes one frame between two ranks on this thread, neither of which sleeps.
pub fn pass(from: &mut Member, to: &mut Member, rank: Rank, frame: &[u8]) -> Result<(), Fault> {
    let deadline = Instant::now() + PATIENCE;
    let mut is_sent = false;
    while to.inbox.frames.is_empty() {
        is_sent = is_sent || from.offer(rank, frame)?;
        from.poll()?;
        to.poll()?;
        assert!(Instant::now() < deadline, "the frame did not arrive");
    }
    assert!(to.inbox.frames.remove(0) == frame);
    Ok(())
}

pub fn assert_mentions(fault: &Fault, parts: &[&str]) {
    let message = fault.to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}
