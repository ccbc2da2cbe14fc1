//! Agrees with each peer on one connection. It has no I/O and no clock.
//!
//! Either rank may dial, at several addresses at once, and both may. Each such *call* is only a
//! candidate. **The lower rank alone chooses**: it takes the first call on which the peer has proved
//! who it is, and never another. The higher rank drops no call that could have been chosen until it
//! hears the choice. So no frame is ever written to a connection that is then given up.
//!
//! No step has a time limit, since a rank takes it only in its next MPI call. The only timer starts
//! more attempts, and ends none.
//!
//! ```text
//! lower dials:   Hello →   ← Reply   Choice →
//! higher dials:  Hello →   ← Reply   Proof →    ← Choice
//! ```

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use oxmpi_btl::{Identity, Rank};

use crate::card::MAX_ADDRESSES;
use crate::record::{self, CALL_AGAIN, Kind, Record};

/// How long an address may stay silent before the next is tried beside it.
const STAGGER: Duration = Duration::from_millis(250);
/// The same once something has picked up, which is most likely a peer that is busy computing.
const STAGGER_WHEN_RINGING: Duration = Duration::from_secs(3);
/// The anonymous connections that are kept, beyond all that the job's own ranks can have open.
const MAX_STRANGERS: usize = 64;
/// How often an address that hangs up is dialled.
const TRIES: u8 = 3;

/// This rank's number for a call. It is never 0, and never used again.
pub type CallId = u64;

/// What the owner must do, in order.
#[derive(Debug, PartialEq)]
pub enum Action {
    Dial(CallId, SocketAddr),
    Write(CallId, record::Bytes),
    Close(CallId),
    /// The call now carries frames, and is no longer the connector's.
    Live {
        call: CallId,
        peer: Rank,
        dialled: Option<SocketAddr>,
    },
    /// Every address has failed, for these reasons.
    Fail {
        peer: Rank,
        tried: Vec<(SocketAddr, String)>,
    },
}

#[derive(Clone, Copy)]
struct Attempt {
    address: SocketAddr,
    tries: u8,
}

struct Call {
    /// Unknown until a caller's hello.
    peer: Option<Rank>,
    /// `None` if the peer dialled.
    attempt: Option<Attempt>,
    /// `None` while the socket connects.
    awaits: Option<Kind>,
    partial: Vec<u8>,
}

/// A peer with which no connection has been chosen.
#[derive(Default)]
struct Courtship {
    calls: Vec<CallId>,
    /// Whether this rank has frames for the peer, and so must hear of failure.
    wanted: bool,
    untried: VecDeque<Attempt>,
    last_dial: Duration,
    failed: Vec<(SocketAddr, String)>,
}

pub struct Connector {
    identity: Identity,
    last_id: CallId,
    calls: BTreeMap<CallId, Call>,
    /// Accepted connections that have not sent a hello. The oldest is first.
    nameless: BTreeSet<CallId>,
    courtships: BTreeMap<Rank, Courtship>,
    /// Peers whose connection has been chosen. None is ever removed.
    settled: BTreeSet<Rank>,
    /// When to think of dialling a peer's next address.
    alarms: BTreeSet<(Duration, Rank)>,
    actions: VecDeque<Action>,
    strangers: u64,
}

impl Connector {
    pub fn new(identity: Identity) -> Self {
        Self {
            identity,
            last_id: 0,
            calls: BTreeMap::new(),
            nameless: BTreeSet::new(),
            courtships: BTreeMap::new(),
            settled: BTreeSet::new(),
            alarms: BTreeSet::new(),
            actions: VecDeque::new(),
            strangers: 0,
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When [`tick`](Self::tick) next has something to do.
    pub fn deadline(&self) -> Option<Duration> {
        self.alarms.first().map(|&(at, _)| at)
    }

    /// Whether a handshake with some rank of the job is under way.
    pub fn is_busy(&self) -> bool {
        !self.courtships.is_empty()
    }

    pub fn is_dialling(&self, peer: Rank) -> bool {
        self.courtships.get(&peer).is_some_and(|courtship| courtship.wanted)
    }

    pub fn is_settled(&self, peer: Rank) -> bool {
        self.settled.contains(&peer)
    }

    /// The callers that were dropped without having named themselves.
    pub fn strangers(&self) -> u64 {
        self.strangers
    }

    /// Starts to connect to `peer`, unless that has begun or is done.
    pub fn dial(&mut self, peer: Rank, addresses: &[SocketAddr], now: Duration) {
        if !self.is_settled(peer) && !self.is_dialling(peer) {
            let courtship = self.courtships.entry(peer).or_default();
            courtship.wanted = true;
            courtship.untried =
                addresses.iter().map(|&address| Attempt { address, tries: 1 }).collect();
            self.advance(peer, now);
        }
    }

    /// Hears that someone has called.
    pub fn accepted(&mut self) -> CallId {
        if self.nameless.len() >= self.max_nameless() {
            self.shed_nameless();
        }
        let id = self.add_call(None, None, Some(Kind::Hello));
        self.nameless.insert(id);
        id
    }

    /// A silent peer cannot be told from a stranger, so there is room for every peer at every address.
    fn max_nameless(&self) -> usize {
        MAX_STRANGERS + (self.identity.size as usize).saturating_sub(1) * MAX_ADDRESSES
    }

    /// Drops the oldest unnamed caller, and says whether there was one.
    pub fn shed_nameless(&mut self) -> bool {
        let Some(id) = self.nameless.pop_first() else { return false };
        self.calls.remove(&id);
        self.strangers += 1;
        self.actions.extend([Action::Write(id, CALL_AGAIN), Action::Close(id)]);
        true
    }

    /// Hears that a dialled socket has connected.
    pub fn connected(&mut self, id: CallId, now: Duration) {
        if let Some(call @ &mut Call { peer: Some(peer), awaits: None, .. }) =
            self.calls.get_mut(&id)
        {
            call.awaits = Some(Kind::Reply);
            self.write(id, Kind::Hello, peer, 0);
            // The peer's time to reply runs from the hello, however late this rank sends it.
            self.courtships.entry(peer).and_modify(|courtship| courtship.last_dial = now);
        }
    }

    /// The most bytes that may be read from a call, since frames may follow them. It is 0 while the
    /// socket connects, and for a call that has ended.
    pub fn room(&self, id: CallId) -> usize {
        let call = self.calls.get(&id).filter(|call| call.awaits.is_some());
        call.map_or(0, |call| record::LEN - call.partial.len())
    }

    /// Hears up to [`room`](Self::room) bytes.
    pub fn received(&mut self, id: CallId, bytes: &[u8], now: Duration) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        call.partial.extend(bytes);
        if !record::is_plausible(&call.partial) {
            return self.end(id, "something other than this version of oxmpi answered", None, now);
        }
        let Ok(bytes) = record::Bytes::try_from(&call.partial[..]) else { return };
        call.partial.clear();
        if bytes == CALL_AGAIN && call.awaits == Some(Kind::Reply) {
            let again = call.attempt;
            return self.end(id, "", again, now);
        }
        let challenge = if call.peer.is_some() { id } else { 0 };
        let Identity { rank, size, secret } = self.identity;
        let record = Record::open(&bytes, &secret, challenge).filter(|record| {
            Some(record.kind) == call.awaits
                && record.to == rank
                && call
                    .peer
                    .map_or(record.from != rank && record.from < size, |peer| record.from == peer)
        });
        match record {
            Some(record) => self.answer(id, record),
            None => self.end(id, "what answered is not that rank of this job", None, now),
        }
    }

    /// Hears that a call has failed, or that the other end has hung up.
    pub fn broken(&mut self, id: CallId, reason: &str, now: Duration) {
        // The word to call again can be lost, so a hang-up alone is not final.
        let attempt = self.calls.get(&id).and_then(|call| call.awaits.and(call.attempt));
        let again =
            attempt.filter(|it| it.tries < TRIES).map(|it| Attempt { tries: it.tries + 1, ..it });
        self.end(id, reason, again, now);
    }

    /// Lets time pass. Whatever has happened to the sockets should be told first.
    pub fn tick(&mut self, now: Duration) {
        while let Some(&(at, peer)) = self.alarms.first().filter(|(at, _)| *at <= now) {
            self.alarms.remove(&(at, peer));
            let Some(courtship) = self.courtships.get(&peer) else { continue };
            let calls = || courtship.calls.iter().map(|id| &self.calls[id]);
            if calls().any(|call| call.attempt.is_some() && call.awaits == Some(Kind::Choice)) {
                // The peer has proved itself on this path, so no other is needed.
                continue;
            }
            let ringing = calls().any(|call| call.awaits.is_some());
            let due = courtship.last_dial + if ringing { STAGGER_WHEN_RINGING } else { STAGGER };
            if due <= now {
                // A rank that polls rarely dials all overdue addresses at once, not one for each poll.
                self.advance(peer, if ringing { now } else { due });
            } else {
                self.alarms.insert((due, peer));
            }
        }
    }

    fn add_call(
        &mut self,
        peer: Option<Rank>,
        attempt: Option<Attempt>,
        awaits: Option<Kind>,
    ) -> CallId {
        self.last_id += 1;
        self.calls.insert(self.last_id, Call { peer, attempt, awaits, partial: Vec::new() });
        self.last_id
    }

    fn write(&mut self, id: CallId, kind: Kind, to: Rank, challenge: u64) {
        let record = Record { kind, from: self.identity.rank, to, number: id };
        self.actions.push_back(Action::Write(id, record.seal(&self.identity.secret, challenge)));
    }

    /// Acts on a genuine record of the kind that the call awaited.
    fn answer(&mut self, id: CallId, record: Record) {
        let Record { kind, from: peer, number, .. } = record;
        let chooses = self.identity.rank < peer;
        let (reply, awaits) = match kind {
            Kind::Hello if !self.admit(id, peer) => return self.hang_up(id),
            Kind::Hello => (Kind::Reply, if chooses { Kind::Proof } else { Kind::Choice }),
            Kind::Reply if !chooses => (Kind::Proof, Kind::Choice),
            Kind::Reply | Kind::Proof => {
                self.write(id, Kind::Choice, peer, number);
                return self.settle(id, peer);
            }
            Kind::Choice => return self.settle(id, peer),
        };
        self.write(id, reply, peer, number);
        if let Some(call) = self.calls.get_mut(&id) {
            (call.peer, call.awaits) = (Some(peer), Some(awaits));
        }
    }

    /// Whether to go on with a caller that has named itself.
    fn admit(&mut self, id: CallId, peer: Rank) -> bool {
        self.nameless.remove(&id);
        if self.is_settled(peer) {
            return false;
        }
        // Each side dials each address at most once at a time, so any more are replays.
        let calls = &mut self.courtships.entry(peer).or_default().calls;
        let has_room = calls.len() < 2 * MAX_ADDRESSES;
        calls.extend(has_room.then_some(id));
        has_room
    }

    fn settle(&mut self, id: CallId, peer: Rank) {
        self.settled.insert(peer);
        let calls = self.courtships.remove(&peer).unwrap_or_default().calls;
        calls.into_iter().filter(|&other| other != id).for_each(|other| self.hang_up(other));
        let dialled = self.calls.remove(&id).and_then(|call| call.attempt).map(|it| it.address);
        self.actions.push_back(Action::Live { call: id, peer, dialled });
    }

    fn hang_up(&mut self, id: CallId) {
        self.calls.remove(&id);
        self.actions.push_back(Action::Close(id));
    }

    /// Ends a call that came to nothing, and goes on with `again` or the next address.
    fn end(&mut self, id: CallId, reason: &str, again: Option<Attempt>, now: Duration) {
        let Some(&Call { peer, attempt, .. }) = self.calls.get(&id) else { return };
        self.hang_up(id);
        self.strangers += u64::from(self.nameless.remove(&id));
        let Some(peer) = peer else { return };
        let courtship = self.courtships.entry(peer).or_default();
        courtship.calls.retain(|&other| other != id);
        match (again, attempt) {
            (Some(again), _) => courtship.untried.push_front(again),
            (None, Some(attempt)) => courtship.failed.push((attempt.address, reason.into())),
            (None, None) => {}
        }
        if attempt.is_some() || courtship.calls.is_empty() {
            self.advance(peer, now);
        }
    }

    /// Dials the next address, or gives up if there is none and no call is left in either direction.
    fn advance(&mut self, peer: Rank, now: Duration) {
        let mut courtship = self.courtships.remove(&peer).unwrap_or_default();
        if let Some(attempt) = courtship.untried.pop_front() {
            let id = self.add_call(Some(peer), Some(attempt), None);
            self.actions.push_back(Action::Dial(id, attempt.address));
            courtship.calls.push(id);
            courtship.last_dial = now;
        }
        if !courtship.untried.is_empty() {
            self.alarms.insert((now + STAGGER, peer));
        }
        if !courtship.calls.is_empty() {
            self.courtships.insert(peer, courtship);
        } else if courtship.wanted {
            self.actions.push_back(Action::Fail { peer, tried: courtship.failed });
        }
    }
}
