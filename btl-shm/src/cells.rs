//! Cells: room for long frames that passes back and forth between two ranks.
//!
//! A ring's data is written by one core and read by another, so each line crosses between their
//! caches twice a lap. A cell belongs to whoever last received it, who writes its next frame to that
//! peer into lines that it has just read. That halves the crossings where traffic goes both ways.
//! Where it does not, the sender soon has no cell, and uses the ring.
//!
//! A cell changes hands with its frame's slot, so it needs no synchronisation of its own.

use std::ops::Range;
use std::ptr::NonNull;

use crate::queue::{Arrival, Full, LINE, Producer, Reservation, SKEW};
use crate::segment::{MAX_FRAME, RINGS};

/// The most that each end of a pair contributes. More would not stay in cache.
const PER_PEER: u32 = 16;
pub(crate) const PER_RANK: usize = RINGS * PER_PEER as usize;
pub(crate) const CELL: usize = (SKEW + MAX_FRAME).next_multiple_of(LINE);

/// A ring's sender is known, so its slots have 0 in that place, or this, which means that they hold
/// a cell's number and its frame's length.
const IN_CELL: usize = 1;
type Ticket = [u32; 2];

#[derive(Default)]
struct Hand {
    /// The last is the warmest.
    cells: Vec<u32>,
    dealt: u32,
}

pub(crate) struct Cells {
    first: NonNull<u8>,
    count: u32,
    /// The cells of this rank that are in no pair's use yet.
    undealt: Range<u32>,
    /// What this rank holds for each of the node's.
    hands: Vec<Hand>,
    pub(crate) frames_sent: u64,
}

impl Cells {
    /// # Safety
    /// [`PER_RANK`] cells for each of `ranks` start at `first`, and outlive this.
    pub(crate) unsafe fn new(first: NonNull<u8>, ranks: usize, me: usize) -> Self {
        let undealt = (me * PER_RANK) as u32..((me + 1) * PER_RANK) as u32;
        let hands = (0..ranks).map(|_| Hand::default()).collect();
        Self { first, count: (ranks * PER_RANK) as u32, undealt, hands, frames_sent: 0 }
    }

    #[inline(always)]
    fn start(&self, cell: u32) -> *mut u8 {
        self.first.as_ptr().wrapping_add(cell as usize * CELL + SKEW)
    }

    /// Reserves room for a long frame on the `ring` to `peer`, in a cell if this rank holds one.
    #[inline]
    pub(crate) fn reserve<'a>(
        &mut self,
        ring: &mut Producer<'a>,
        peer: usize,
        len: usize,
    ) -> Result<Reservation<'a>, Full> {
        let hand = &mut self.hands[peer];
        if hand.cells.is_empty() && hand.dealt < PER_PEER {
            hand.dealt += 1;
            hand.cells.extend(self.undealt.next());
        }
        let Some(&cell) = hand.cells.last() else { return ring.reserve(0, len) };
        let mut room = ring.reserve(IN_CELL, size_of::<Ticket>())?;
        hand.cells.pop();
        // SAFETY: the room is a ticket long.
        unsafe { room.start.cast::<Ticket>().write_unaligned([cell, len as u32]) };
        room.start = self.start(cell);
        self.frames_sent += 1;
        Ok(room)
    }

    /// Points a ring's frame at its bytes, and gives its cell if they are in one. An impossible
    /// ticket leaves the frame empty.
    #[inline(always)]
    pub(crate) fn open(&self, frame: &mut Arrival) -> Option<u32> {
        if frame.sender != IN_CELL {
            return None;
        }
        // SAFETY: a frame's start is followed by more than a ticket's length of the segment.
        let [cell, len] = unsafe { frame.start.cast::<Ticket>().read_unaligned() };
        let is_possible = cell < self.count && len as usize <= MAX_FRAME;
        (frame.start, frame.len) = (self.start(cell), if is_possible { len as usize } else { 0 });
        is_possible.then_some(cell)
    }

    /// Keeps the cell, if any, of a frame from `peer` that has been delivered.
    #[inline(always)]
    pub(crate) fn keep(&mut self, peer: usize, cell: Option<u32>) {
        if let Some(cell) = cell {
            self.hands[peer].cells.push(cell);
        }
    }
}
