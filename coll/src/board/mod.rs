//! The memory in which a node's ranks post data for each other, for all their communicators.

mod limits;
mod memory;
mod slots;

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_btl::Rank;
use oxmpi_pml::{Envelope, Label};
use oxmpi_tuning::coll::Collectives;

use crate::place::Place;
pub(crate) use limits::STEPS;
use memory::Memory;
use slots::Layout;
pub(crate) use slots::{Key, Post, Refusal, Slots};

/// Set in the word of a rank that has said where it runs.
const PLACED: u64 = 1 << 48;

/// Some of a board's ranks, as a bit for each seat.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Seats(pub(crate) [u64; Board::MOST_RANKS / 64]);

impl Seats {
    pub(crate) fn contains(&self, seat: usize) -> bool {
        self.0[seat / 64] >> (seat % 64) & 1 == 1
    }
}

impl FromIterator<usize> for Seats {
    #[inline]
    fn from_iter<I: IntoIterator<Item = usize>>(seats: I) -> Self {
        let mut set = Self::default();
        seats.into_iter().for_each(|seat| set.0[seat / 64] |= 1 << (seat % 64));
        set
    }
}

/// One rank's view of its node's board. All of its state is in the shared memory, so a
/// [guest](oxmpi_progress::host) may have a second view.
pub struct Board {
    pub(crate) slots: Slots,
    /// A word for each rank.
    places: Memory,
    /// The node's ranks, in order.
    ranks: Vec<Rank>,
    me: usize,
    address: usize,
    _owner: Box<dyn Any + Send + Sync>,
}

impl Board {
    /// The most ranks that can share one.
    pub const MOST_RANKS: usize = 1024;

    /// Whether a node with so many of a job's `ranks` has one.
    pub fn suits(ranks: usize, tuning: &Collectives, is_crowded: bool) -> bool {
        (2..=Self::MOST_RANKS).contains(&ranks) && tuning.is_many_core(ranks, is_crowded)
    }

    /// The bytes that one for so many ranks takes. Few of them are ever touched.
    pub fn len(ranks: usize) -> usize {
        Layout::new(ranks).len + 8 * ranks
    }

    /// The view of `me`, which is one of the node's `ranks`.
    ///
    /// # Safety
    /// There are [`len`](Self::len) bytes at `start`, which is on a page, for as long as `owner` lives.
    /// They were all zeros, and only boards for the same ranks use them.
    pub unsafe fn new(
        start: *mut u8,
        owner: Box<dyn Any + Send + Sync>,
        ranks: Vec<Rank>,
        me: Rank,
    ) -> Self {
        let (count, len) = (ranks.len(), Layout::new(ranks.len()).len);
        let me = ranks.binary_search(&me).expect("a rank is on its own node");
        // SAFETY: the caller's promise. Both parts are whole words.
        let (slots, places) =
            unsafe { (Memory::new(start, len), Memory::new(start.add(len), 8 * count)) };
        let address = start.expose_provenance();
        Self { slots: Slots::new(slots, count, me), places, ranks, me, address, _owner: owner }
    }

    /// Where it starts in this process.
    pub fn address(&self) -> usize {
        self.address
    }

    /// Says where this rank runs. All must have done so before any collective.
    pub fn set_place(&self, Place { socket, memory, cache }: Place) {
        let word = u64::from(socket) << 32 | u64::from(memory) << 16 | u64::from(cache);
        self.places.word(8 * self.me).store(PLACED | word, Relaxed);
    }

    /// Whether all have.
    pub fn has_all_places(&self) -> bool {
        (0..self.ranks.len()).all(|seat| self.places.word(8 * seat).load(Relaxed) != 0)
    }

    pub(crate) fn place(&self, seat: usize) -> Place {
        let word = self.places.word(8 * seat).load(Relaxed);
        Place { socket: (word >> 32) as u16, memory: (word >> 16) as u16, cache: word as u16 }
    }

    /// The index among the node's ranks, by which the slots know a rank.
    pub(crate) fn seat(&self, world_rank: Rank) -> usize {
        self.ranks.binary_search(&world_rank).expect("the rank is on this node")
    }

    /// The words in a set of seats.
    pub(crate) fn words(&self) -> usize {
        self.ranks.len().div_ceil(64)
    }

    /// What has been posted for this rank and not read, as if it were messages.
    pub(crate) fn unread(&self) -> impl Iterator<Item = Envelope> {
        self.slots.unread().map(|(writer, Key { context, tag, .. }, signature)| Envelope {
            peer: self.ranks[writer],
            label: Label { context, tag, signature },
            len: 0,
        })
    }
}
