//! What is kept about each rank that this one has dealt with.

use std::ops::{Index, IndexMut};

use oxmpi_btl::Rank;

use crate::backlog::Backlog;
use crate::budget::cost;
use crate::list::Links;
use crate::route::Route;

/// The fields of the small-message path come first, to share cache lines.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Peer {
    /// Messages shorter than this may go at once in one frame. It is 0 while there is no route or
    /// there is a backlog, so one comparison tests all three.
    pub(crate) express: usize,
    /// The credit that our messages are using, and that it has not granted us.
    pub(crate) spent: usize,
    pub(crate) messages_sent: u64,
    pub(crate) eager_bytes: u64,
    pub(crate) messages_received: u64,
    /// The credit that we could give back.
    pub(crate) owed: usize,
    /// The receive that its `More` frames go to.
    pub(crate) arriving: Option<u32>,
    pub(crate) is_routed: bool,
    is_busy: bool,
    /// Whether it is on the list of those whose held messages wait for room.
    pub(crate) awaits_room: bool,
    /// Whether the first frame of `arriving` has been matched, but its data has not been counted.
    pub(crate) is_in_first_frame: bool,
    pub(crate) route: Route,
    /// The one transport whose frames may take part in its protocols, once that is known.
    transport: Option<usize>,
    /// The receive into whose room the transport is writing a frame.
    pub(crate) landing: Option<u32>,
    /// What its held messages, fetched while the pool was full, are using.
    pub(crate) reserve_used: usize,
    /// The credit that it has been given beyond every sender's.
    pub(crate) granted: usize,
    pub(crate) rendezvous_bytes: u64,
    pub(crate) direct_bytes: u64,
    /// Frames that are not envelopes.
    pub(crate) other_frames_sent: u64,
    pub(crate) other_frames_received: u64,
    /// What `owed` counts from. It is not 0 if the peer's job has less credit, and needs it back sooner.
    pub(crate) owed_offset: usize,
    /// Whether it is of another job, and has finalized.
    pub(crate) has_departed: bool,
    /// Whether a send has polled for its credit since it last gave any back.
    pub(crate) has_polled_for_credit: bool,
    pub(crate) backlog: Backlog,
}

impl Peer {
    #[inline(always)]
    pub(crate) fn note_eager(&mut self, len: usize) {
        self.spent += cost(len);
        self.messages_sent += 1;
        self.eager_bytes += len as u64;
    }

    /// Undoes [`note_eager`](Self::note_eager), for a message that was refused.
    #[cold]
    pub(crate) fn forget_eager(&mut self, len: usize) {
        self.spent -= cost(len);
        self.messages_sent -= 1;
        self.eager_bytes -= len as u64;
    }

    /// Notes that a message of its no longer needs its credit, and says whether to repay now.
    #[inline(always)]
    pub(crate) fn owe(&mut self, len: usize, credit: usize) -> bool {
        self.owed += cost(len);
        self.owed >= credit / 4
    }

    /// Makes `transport` its transport if it has none, and says whether it is. Otherwise one
    /// transport could forge the keys and FINs that another's one-sided access relies on.
    pub(crate) fn bind(&mut self, transport: usize) -> bool {
        *self.transport.get_or_insert(transport) == transport
    }
}

/// Memory follows the ranks dealt with, but for four untouched bytes for each other one.
pub(crate) struct Peers {
    /// Each rank's place in `known`. Place 0 is a blank that stands for all the others.
    places: Vec<u32>,
    known: Vec<Peer>,
    /// The rank at each place but the first.
    ranks: Vec<Rank>,
    /// The first rank of each other job, and its [`Peer::owed_offset`].
    other_jobs: Vec<(Rank, usize)>,
    /// What a new peer's [`Peer::spent`] starts at.
    pub(crate) ungranted: usize,
    envelope_links: Links,
    /// The ranks that have a backlog. Those that have waited longest for room are first.
    pub(crate) busy: Vec<Rank>,
    is_silenced: bool,
}

impl Peers {
    pub(crate) fn new(job_size: u32, ungranted: usize) -> Self {
        Self {
            ungranted,
            places: vec![0; job_size as usize],
            known: vec![Peer::default()],
            ranks: Vec::new(),
            other_jobs: Vec::new(),
            envelope_links: Links::default(),
            busy: Vec::new(),
            is_silenced: false,
        }
    }

    /// How many ranks there are, in this job and in others.
    #[inline]
    pub(crate) fn count(&self) -> usize {
        self.places.len()
    }

    /// Numbers the ranks of another job, and gives the first, unless the numbers have run out.
    pub(crate) fn add_job(&mut self, size: u32, owed_offset: usize) -> Option<Rank> {
        let first = self.places.len() as Rank;
        let end = first.checked_add(size).filter(|&end| end <= i32::MAX as Rank)?;
        self.places.resize(end as usize, 0);
        self.other_jobs.push((first, owed_offset));
        Some(first)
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

    /// Says whether `rank` has no backlog left. If so, the caller takes it off the busy list.
    pub(crate) fn retire(&mut self, rank: Rank) -> bool {
        let peer = &mut self[rank];
        if !peer.backlog.is_empty() {
            return false;
        }
        (peer.is_busy, peer.express) = (false, peer.route.express);
        true
    }

    /// Queues the envelope of a send.
    pub(crate) fn enqueue(&mut self, to: Rank, send: u32) {
        let mut envelopes = self.backlog(to).envelopes;
        self.envelope_links.push(&mut envelopes, send);
        self[to].backlog.envelopes = envelopes;
    }

    /// Takes a send out of the queue of envelopes.
    pub(crate) fn dequeue(&mut self, to: Rank, send: u32) {
        let peer = &mut self.known[self.places[to as usize] as usize];
        self.envelope_links.remove(&mut peer.backlog.envelopes, send);
    }

    /// From now on no backlog is sent.
    pub(crate) fn silence(&mut self) {
        self.is_silenced = true;
        self.busy.clear();
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Rank, &Peer)> {
        self.ranks.iter().copied().zip(&self.known[1..])
    }

    #[cold]
    fn add(&mut self, rank: Rank) -> u32 {
        let jobs_before = self.other_jobs.partition_point(|&(first, _)| first <= rank);
        let owed_offset = jobs_before.checked_sub(1).map_or(0, |job| self.other_jobs[job].1);
        self.known.push(Peer {
            spent: self.ungranted,
            owed: owed_offset,
            owed_offset,
            ..Peer::default()
        });
        self.ranks.push(rank);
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
            0 => self.add(rank),
            place => place,
        };
        &mut self.known[place as usize]
    }
}
