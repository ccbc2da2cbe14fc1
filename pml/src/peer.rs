//! What is kept about each rank that this one has dealt with.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use oxmpi_btl::{COMBINE_UNIT, Rank, Transport};

use crate::flow::cost;
use crate::wire::{Frame, HEADER, LONGEST_EAGER};

/// The transport that carries all frames to a peer, and its sizes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Route {
    pub(crate) transport: usize,
    pub(crate) eager: usize,
    /// The most data in one frame.
    longest_piece: usize,
    pub(crate) put_from: usize,
    pub(crate) may_get: bool,
    pub(crate) is_memory: bool,
}

impl Route {
    pub(crate) const SHORTEST_PIECE: usize = 4 << 10;

    pub(crate) fn new(index: usize, transport: &dyn Transport) -> Self {
        let limits = transport.limits();
        Self {
            transport: index,
            may_get: transport.has_get(),
            is_memory: transport.is_memory(),
            eager: limits.eager.min(LONGEST_EAGER),
            longest_piece: (limits.max_frame - HEADER) / COMBINE_UNIT * COMBINE_UNIT,
            put_from: limits.put_from.unwrap_or(usize::MAX).max(1),
        }
    }

    /// The data in each frame of a message of `len` bytes. Through memory, the receiver copies one
    /// piece while the sender copies the next. It idles for the first, and each has a fixed cost, so
    /// the best length grows as the square root of the message's.
    #[inline]
    pub(crate) fn piece(&self, len: usize, is_exchange: bool) -> usize {
        if !self.is_memory || is_exchange {
            return self.longest_piece;
        }
        let doublings = (len / Self::SHORTEST_PIECE).max(1).ilog2() / 2;
        (Self::SHORTEST_PIECE << doublings).min(self.longest_piece)
    }
}

/// A frame that needs no credit, and goes before all others.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Control {
    Frame(Frame),
    /// The `Accept` of this receive, whose window is opened only when it goes.
    Accept(u32),
}

/// What waits to go to a peer, from the most urgent to the least.
#[derive(Default)]
pub(crate) struct Backlog {
    pub(crate) control: VecDeque<Control>,
    /// Sends in MPI's order.
    pub(crate) envelopes: VecDeque<u32>,
    /// Accepted sends.
    pub(crate) bulk: VecDeque<u32>,
    /// Operations that end when the transport has flushed.
    pub(crate) unflushed: Vec<u32>,
    /// Whether the last frame was refused, so that one stall is counted once.
    pub(crate) is_stalled: bool,
}

impl Backlog {
    fn is_empty(&self) -> bool {
        self.control.is_empty()
            && self.envelopes.is_empty()
            && self.bulk.is_empty()
            && self.unflushed.is_empty()
    }
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct Peer {
    /// Messages shorter than this may go at once in one frame. It is 0 while there is no route or
    /// there is a backlog, so the fast path asks one question for three.
    pub(crate) express: usize,
    /// The credit that our messages are using.
    pub(crate) spent: usize,
    pub(crate) messages_sent: u64,
    pub(crate) eager_bytes: u64,
    /// The credit that we could give back.
    pub(crate) owed: usize,
    pub(crate) route: Route,
    pub(crate) is_routed: bool,
    is_busy: bool,
    /// Whether it is on the list of those whose held messages wait for the pool.
    pub(crate) is_starved: bool,
    /// Whether the envelope of the frame that is arriving has been dealt with already.
    pub(crate) is_opened: bool,
    /// The receive that its `More` frames go to.
    pub(crate) arriving: Option<u32>,
    /// What its held messages, fetched while the pool was full, are using.
    pub(crate) fetched: usize,
    pub(crate) rendezvous_bytes: u64,
    pub(crate) direct_bytes: u64,
    pub(crate) backlog: Backlog,
}

impl Peer {
    #[inline(always)]
    pub(crate) fn note_eager(&mut self, len: usize) {
        self.spent += cost(len);
        self.messages_sent += 1;
        self.eager_bytes += len as u64;
    }

    /// Notes that a message of its no longer needs its credit, and says whether to repay now.
    #[inline(always)]
    pub(crate) fn owe(&mut self, len: usize, window: usize) -> bool {
        self.owed += cost(len);
        self.owed >= window / 4
    }
}

/// Memory follows the ranks dealt with, but for four untouched bytes for each other one.
pub(crate) struct Peers {
    /// Each rank's place in `known`. Place 0 is a blank that stands for all strangers.
    places: Vec<u32>,
    known: Vec<Peer>,
    /// The ranks that have a backlog.
    pub(crate) busy: Vec<Rank>,
    is_silenced: bool,
}

impl Peers {
    pub(crate) fn new(job_size: u32) -> Self {
        Self {
            places: vec![0; job_size as usize],
            known: vec![Peer::default()],
            busy: Vec::new(),
            is_silenced: false,
        }
    }

    #[inline]
    pub(crate) fn job_size(&self) -> usize {
        self.places.len()
    }

    /// The peer, or the blank, which the caller may change only if it has a route.
    #[inline(always)]
    pub(crate) fn known_or_blank(&mut self, rank: Rank) -> &mut Peer {
        &mut self.known[self.places[rank as usize] as usize]
    }

    /// The backlog of `rank`, to add to.
    pub(crate) fn backlog(&mut self, rank: Rank) -> &mut Backlog {
        if !std::mem::replace(&mut self[rank].is_busy, true) && !self.is_silenced {
            self.busy.push(rank);
        }
        let peer = &mut self[rank];
        peer.express = 0;
        &mut peer.backlog
    }

    /// Takes the rank at `place` off the busy list if it has no backlog, and says whether it did.
    pub(crate) fn retire(&mut self, place: usize) -> bool {
        let rank = self.busy[place];
        let peer = &mut self[rank];
        if !peer.backlog.is_empty() {
            return false;
        }
        peer.is_busy = false;
        peer.express = peer.route.eager.min(peer.route.piece(0, false)) + 1;
        self.busy.swap_remove(place);
        true
    }

    /// From now on no backlog is sent.
    pub(crate) fn silence(&mut self) {
        self.is_silenced = true;
        self.busy.clear();
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Peer> {
        self.known[1..].iter()
    }

    #[cold]
    fn meet(&mut self, rank: Rank) -> u32 {
        self.known.push(Peer::default());
        self.places[rank as usize] = self.known.len() as u32 - 1;
        self.places[rank as usize]
    }
}

impl Index<Rank> for Peers {
    type Output = Peer;

    #[inline]
    fn index(&self, rank: Rank) -> &Peer {
        &self.known[self.places[rank as usize] as usize]
    }
}

impl IndexMut<Rank> for Peers {
    #[inline]
    fn index_mut(&mut self, rank: Rank) -> &mut Peer {
        let place = match self.places[rank as usize] {
            0 => self.meet(rank),
            place => place,
        };
        &mut self.known[place as usize]
    }
}
