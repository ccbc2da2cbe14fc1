//! Sets up reliable connections over datagrams that may be lost, repeated or reordered.
//!
//! A rank makes one queue pair for a peer, whoever asks first, and joins it to the one that the
//! peer names. Two ranks that ask at once therefore make the same connection, and there is never
//! a second to choose or to swap in. A rank sends frames only once it has heard that the peer's
//! end is joined too.
//!
//! This module has no I/O and no clock: times are durations since any fixed moment.

mod hello;
#[cfg(test)]
mod simulation;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::time::Duration;

use oxmpi_btl::Rank;

#[cfg_attr(not(feature = "ibverbs"), expect(unused_imports))]
pub use hello::{Hello, Seal};

const FIRST_RETRY: Duration = Duration::from_millis(10);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
/// A peer answers only from within an MPI call, so silence is no failure. It is worth a warning.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub queue_pair: u32,
    /// The sequence number of its first packet.
    pub first_packet: u32,
}

/// How far the sender of a datagram has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// It does not know the peer's end.
    #[default]
    Asking,
    /// It can receive, but does not know whether the peer can.
    Joined,
    /// It can send, and needs no answer.
    Open,
}

#[derive(Default)]
struct Progress {
    stage: Stage,
    joined_to: Option<Endpoint>,
    wanted_since: Option<Duration>,
    is_owed: bool,
}

/// The state of every connection that has been asked for, by either end.
#[derive(Default)]
pub struct Handshakes {
    peers: HashMap<Rank, Progress>,
    owed: VecDeque<Rank>,
    retries: BinaryHeap<Reverse<(Duration, Rank)>>,
    has_reported_silence: bool,
}

impl Handshakes {
    pub fn is_open(&self, peer: Rank) -> bool {
        self.peers.get(&peer).is_some_and(|progress| progress.stage == Stage::Open)
    }

    /// This rank has a frame for `peer`: asks until the connection is open.
    pub fn want(&mut self, peer: Rank, now: Duration) {
        let progress = self.peers.entry(peer).or_default();
        if progress.stage != Stage::Open && progress.wanted_since.is_none() {
            progress.wanted_since = Some(now);
            self.retries.push(Reverse((now + FIRST_RETRY, peer)));
            self.owe(peer);
        }
    }

    /// Takes in a datagram. If this returns true, the caller joins its queue pair to `endpoint`
    /// before it does anything else.
    #[must_use]
    pub fn hear(&mut self, peer: Rank, endpoint: Endpoint, stage: Stage) -> bool {
        let progress = self.peers.entry(peer).or_default();
        let must_join = progress.joined_to.is_none();
        if *progress.joined_to.get_or_insert(endpoint) != endpoint {
            return false;
        }
        if stage != Stage::Asking {
            progress.stage = Stage::Open;
        } else if must_join {
            progress.stage = Stage::Joined;
        }
        if stage != Stage::Open {
            self.owe(peer);
        }
        must_join
    }

    /// A frame has come over the connection, which proves what a lost datagram would have said.
    pub fn hear_frame(&mut self, peer: Rank) {
        self.peers.entry(peer).or_default().stage = Stage::Open;
    }

    /// The next datagram to send.
    pub fn next_datagram(&mut self) -> Option<(Rank, Stage)> {
        let peer = self.owed.pop_front()?;
        let progress = self.peers.get_mut(&peer)?;
        progress.is_owed = false;
        Some((peer, progress.stage))
    }

    /// When [`advance`](Self::advance) next has something to do.
    #[inline]
    pub fn deadline(&self) -> Option<Duration> {
        self.retries.peek().map(|&Reverse((when, _))| when)
    }

    /// Asks again where an answer is overdue. Names the first peer ever to outlast [`PATIENCE`].
    pub fn advance(&mut self, now: Duration) -> Option<Rank> {
        let mut silent = None;
        while let Some(&Reverse((when, peer))) = self.retries.peek() {
            let progress = &self.peers[&peer];
            let since = progress.wanted_since.filter(|_| progress.stage != Stage::Open);
            if since.is_some() && when > now {
                break;
            }
            self.retries.pop();
            let Some(since) = since else { continue };
            // Waiting as long again doubles the interval each time.
            let waited = now - since;
            self.retries.push(Reverse((now + waited.clamp(FIRST_RETRY, LONGEST_RETRY), peer)));
            self.owe(peer);
            if waited >= PATIENCE && !std::mem::replace(&mut self.has_reported_silence, true) {
                silent = Some(peer);
            }
        }
        silent
    }

    fn owe(&mut self, peer: Rank) {
        if !std::mem::replace(&mut self.peers.entry(peer).or_default().is_owed, true) {
            self.owed.push_back(peer);
        }
    }
}
