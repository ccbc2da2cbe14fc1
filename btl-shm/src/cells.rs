//! Cells: room for long frames that passes back and forth between two ranks.
//!
//! A ring's data is written by one core and read by another, so each line crosses between their
//! caches twice for each use. A cell belongs to whoever last received it, who writes its next frame
//! to that peer into lines that it has just read. That halves the crossings where traffic goes both
//! ways. Where it does not, the sender soon has no cell, and uses the ring.
//!
//! A cell changes owner with its frame's slot. When a pair gives up its ring, the cells go back to
//! the ranks that contributed them.

use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use oxmpi_tuning::shm::MAX_CELLS_PER_PEER;

use crate::limits::{MAX_FRAME, RINGS};
use crate::queue::{Arrival, Full, LINE, Producer, Reservation, SKEW};

pub(crate) const PER_RANK: usize = RINGS * MAX_CELLS_PER_PEER as usize;
pub(crate) const CELL: usize = (SKEW + MAX_FRAME).next_multiple_of(LINE);

/// A ring has one sender, so its slots' sender field is free. This value there means that the slot holds
/// a [`Descriptor`].
const IN_CELL: usize = 1;
/// A cell's number and its frame's length.
type Descriptor = [u32; 2];

/// A bit for each of a rank's cells that some pair has. Only that rank sets one, and only the cell's
/// holder clears it.
#[repr(C)]
pub(crate) struct CellBitmap([AtomicU64; PER_RANK / 64]);

impl CellBitmap {
    fn claim(&self) -> Option<usize> {
        self.0.iter().enumerate().find_map(|(index, word)| {
            // Acquires the last holder's reads of the cell.
            let bit = word.load(Acquire).trailing_ones();
            word.fetch_or(1_u64.checked_shl(bit)?, Relaxed);
            Some(index * 64 + bit as usize)
        })
    }

    fn release(&self, cell: usize) {
        self.0[cell / 64].fetch_and(!(1 << (cell % 64)), Release);
    }
}

#[derive(Default)]
struct FreeList {
    /// The last is the most likely to be in cache.
    cells: Vec<u32>,
    contributed: u32,
}

pub(crate) struct Cells {
    first: NonNull<u8>,
    count: u32,
    /// The most that this rank contributes to one pair.
    per_peer: u32,
    me: usize,
    bitmaps: Vec<&'static CellBitmap>,
    /// What this rank holds for each of the node's.
    free_lists: Vec<FreeList>,
    pub(crate) frames_sent: u64,
}

impl Cells {
    /// # Safety
    /// [`PER_RANK`] cells for each of `bitmaps` start at `first`, and outlive this.
    pub(crate) unsafe fn new(
        first: NonNull<u8>,
        bitmaps: Vec<&'static CellBitmap>,
        me: usize,
        per_peer: u32,
    ) -> Self {
        Self {
            first,
            count: (bitmaps.len() * PER_RANK) as u32,
            per_peer,
            me,
            free_lists: bitmaps.iter().map(|_| FreeList::default()).collect(),
            bitmaps,
            frames_sent: 0,
        }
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
        let free = &mut self.free_lists[peer];
        if free.cells.is_empty()
            && free.contributed < self.per_peer
            && let Some(own) = self.bitmaps[self.me].claim()
        {
            free.contributed += 1;
            free.cells.push((self.me * PER_RANK + own) as u32);
        }
        let Some(&cell) = free.cells.last() else { return ring.reserve(0, len) };
        let mut room = ring.reserve(IN_CELL, size_of::<Descriptor>())?;
        free.cells.pop();
        // SAFETY: the room is a descriptor long.
        unsafe { room.start.cast::<Descriptor>().write_unaligned([cell, len as u32]) };
        room.start = self.start(cell);
        self.frames_sent += 1;
        Ok(room)
    }

    /// Points a ring's frame at its bytes, and gives its cell if they are in one. An impossible
    /// descriptor leaves the frame empty.
    #[inline(always)]
    pub(crate) fn resolve(&self, frame: &mut Arrival) -> Option<u32> {
        if frame.sender != IN_CELL {
            return None;
        }
        // SAFETY: a frame's start is followed by more than a descriptor's length of the segment.
        let [cell, len] = unsafe { frame.start.cast::<Descriptor>().read_unaligned() };
        let is_possible = cell < self.count && len as usize <= MAX_FRAME;
        (frame.start, frame.len) = (self.start(cell), if is_possible { len as usize } else { 0 });
        is_possible.then_some(cell)
    }

    /// Gives up the cells that this rank holds for `peer`.
    pub(crate) fn release(&mut self, peer: usize) {
        for cell in std::mem::take(&mut self.free_lists[peer]).cells {
            self.bitmaps[cell as usize / PER_RANK].release(cell as usize % PER_RANK);
        }
    }

    /// Keeps the cell, if any, of a frame from `peer` that has been delivered.
    #[inline(always)]
    pub(crate) fn keep(&mut self, peer: usize, cell: Option<u32>) {
        if let Some(cell) = cell {
            self.free_lists[peer].cells.push(cell);
        }
    }
}
