//! The layout of a node's shared memory. All zeros is its first state, and it holds no pointers.
//!
//! Every rank's [`Mailbox`] comes first, so that what all ranks touch takes few pages. Each rank's
//! queues follow: the shared one, and then its rings. All cells come last.

use std::ptr::NonNull;

use oxmpi_btl::Fault;

use crate::absence::Absence;
use crate::cells::{self, CellBitmap, Cells};
use crate::cma::ProcessIdentity;
use crate::limits::{MAX_FRAME, RINGS};
use crate::mapping::{Handle, Mapping};
use crate::queue::{Cursors, LINE, Queue, Slot};
use crate::random::random;
use crate::sleep_flag::SleepFlag;
use crate::sync::{Area, AtomicU32};

const SLOTS: usize = 256;
const SHARED_DATA: usize = 256 << 10;
/// More than a core's cache holds, since a line that its reader still has is slow to write again.
const RING_DATA: usize = 1 << 20;
const SHARED: usize = SLOTS * LINE + SHARED_DATA;
const RING: usize = SLOTS * LINE + RING_DATA;
const QUEUES: usize = SHARED + RINGS * RING;
const PAGE: usize = 4096;

const _: () = assert!(size_of::<Slot>() == LINE && (SLOTS * LINE).is_multiple_of(PAGE));
const _: () = assert!(MAX_FRAME <= Queue::longest_frame(SHARED_DATA) && SHARED_DATA <= RING_DATA);

#[repr(C)]
pub(crate) struct Mailbox {
    pub(crate) sleep_flag: SleepFlag,
    /// A bit for each ring that a sender has.
    pub(crate) lent_rings: AtomicU32,
    /// A bit for each ring whose long frames its sender should write past the cache. It is a hint.
    pub(crate) uncached_rings: AtomicU32,
    pub(crate) identity: ProcessIdentity,
    pub(crate) cells_in_use: CellBitmap,
    pub(crate) absence: Absence,
    cursors: [Cursors; 1 + RINGS],
}

/// The views that it gives out say `'static`, but are good only while it lives. Their one user, the
/// transport, owns it.
pub(crate) struct Segment {
    map: Mapping,
    ranks: usize,
}

impl Segment {
    pub(crate) fn len(ranks: usize) -> usize {
        Self::first_cell(ranks) + ranks * cells::PER_RANK * cells::CELL
    }

    fn first_cell(ranks: usize) -> usize {
        Self::first_queue(ranks) + ranks * QUEUES
    }

    fn first_queue(ranks: usize) -> usize {
        (ranks * size_of::<Mailbox>()).next_multiple_of(PAGE)
    }

    /// Makes the segment of a node of this many ranks.
    pub(crate) fn create(ranks: usize) -> Result<(Self, Handle), Fault> {
        Mapping::create(Self::len(ranks), random()?)
            .map(|(map, handle)| (Self { map, ranks }, handle))
    }

    pub(crate) fn open(handle: &Handle, ranks: usize) -> Result<Self, Fault> {
        Mapping::open(handle, Self::len(ranks)).map(|map| Self { map, ranks })
    }

    /// # Safety
    /// The result is not used after this segment has been dropped.
    pub(crate) unsafe fn mailboxes(&self) -> &'static [Mailbox] {
        // SAFETY: they start the mapping, which is aligned, and any bytes are valid for atomics.
        unsafe { std::slice::from_raw_parts(self.map.start().cast(), self.ranks) }
    }

    /// The cells, as `rank` sees them.
    ///
    /// # Safety
    /// As for [`mailboxes`](Self::mailboxes), and it is asked once for each rank.
    pub(crate) unsafe fn cells(&self, rank: usize, per_peer: u32) -> Cells {
        // SAFETY: they end the mapping.
        unsafe {
            let first = self.map.start().add(Self::first_cell(self.ranks));
            let bitmaps = self.mailboxes().iter().map(|it| &it.cells_in_use).collect();
            Cells::new(NonNull::new_unchecked(first), bitmaps, rank, per_peer)
        }
    }

    /// The shared queue of `rank`, or one of its rings.
    ///
    /// # Safety
    /// As for [`mailboxes`](Self::mailboxes).
    pub(crate) unsafe fn queue(&self, rank: usize, ring: Option<usize>) -> Queue<'static> {
        let (index, within, data_len) = match ring {
            None => (0, 0, SHARED_DATA as u32),
            Some(ring) => (1 + ring, SHARED + ring * RING, RING_DATA as u32),
        };
        // SAFETY: indexing checks the rank and the ring, so the queue lies in the mapping, on a
        // page's start. Slots are all atomics and cells, for which any bytes are valid.
        unsafe {
            let cursors = &self.mailboxes()[rank].cursors[index];
            let offset = Self::first_queue(self.ranks) + rank * QUEUES + within;
            let start = NonNull::new_unchecked(self.map.start().add(offset));
            let slots = std::slice::from_raw_parts(start.as_ptr().cast(), SLOTS);
            let data = Area(start.add(SLOTS * LINE));
            Queue { cursors, slots, data, data_len, front_len: SHARED_DATA as u32 }
        }
    }
}
