//! The shared-memory transport. Each parameter steers one rank alone, so ranks need not agree.

use std::time::Duration;

use crate::parameter::parameters;
use crate::value::choices;

/// The longest piece that the shared segment has room for.
pub const MAX_PIECE: usize = 32 << 10;
/// The cells that it has room for, for each ring.
pub const MAX_CELLS_PER_PEER: u32 = 16;

const MICROSECOND: Duration = Duration::from_micros(1);
const SECOND: Duration = Duration::from_secs(1);

choices! {
    /// How a long message moves, from the method that asks least of the sender and of memory to the
    /// one that asks most.
    pub enum CopyMethod {
        /// The kernel copies it between the two processes, by cross-memory attach.
        Cma = "cma",
        /// It goes through the shared segment in pieces.
        Pieces = "pieces",
        /// The same, but the sender stores the pieces past its cache.
        UncachedPieces = "uncached",
    }
}

parameters! {
    /// Messages between the ranks of one node.
    pub struct Shm {
        /// How long messages move. By rule it is the method that has been fastest. Where CMA is denied
        /// or data is not contiguous, cma gives way to pieces.
        method: Option<CopyMethod> = None,
        /// The longest message that is sent without waiting for its receive.
        eager: usize = 64 << 10 => 0..=8 << 20,
        /// The longest piece of a message. A very long message copies fastest in these.
        longest_piece: usize = MAX_PIECE => 1 << 10..=MAX_PIECE,
        /// The shortest piece that is stored past the cache, when that is the method.
        uncached_piece: usize = 16 << 10 => 64..=MAX_PIECE,
        /// What the receiver copies by CMA beyond its half: about as much as it can while a frame goes
        /// to the sender and one comes back.
        cma_head_start: usize = 4 << 10 => 0..=1 << 30,
        /// The shortest CMA copy that the sender shares where ranks outnumber CPUs. Half of a shorter
        /// one is over before the sender gets a core.
        crowded_split_from: usize = 256 << 10,
        /// How long the sender of a long message has to begin waiting for it. After that, the receiver
        /// reads all of the message itself.
        absence: Duration = Duration::from_micros(5) => Duration::ZERO..=SECOND,
        /// The transfers in one trial of a method. The fastest counts, since the first finds the caches
        /// cold.
        trial_samples: u32 = 3 => 1..=1000,
        /// One trial in so many is of a slower method, just after the choice has changed.
        shortest_retrial: u32 = 4 => 2..=1_000_000,
        /// The same once the choice has settled.
        longest_retrial: u32 = 64 => 2..=1_000_000,
        /// The most overlapping transfers that are timed as one sample.
        sample_transfers: u32 = 64 => 1..=1_000_000,
        /// The percentage by which a method must beat one that asks less of the sender and of memory.
        margin_percent: u32 = 5 => 0..=1000,
        /// A sender borrows a ring after this much traffic through a shared queue. A frame counts 1,
        /// and 1 more for each 4 KiB.
        ring_after: u32 = 32 => 1..=1_000_000,
        /// A sender returns its idle rings after this much traffic through all shared queues. A
        /// receiver with none left recalls its idle ones after this much through its own.
        ring_review: u32 = 1024 => 1..=1_000_000_000,
        /// The cells that a rank contributes to each pair. More would not stay in cache.
        cells_per_peer: u32 = MAX_CELLS_PER_PEER => 0..=MAX_CELLS_PER_PEER,
        /// The most frames that one poll takes from one queue.
        poll_batch: u32 = 64 => 1..=65_536,
        /// The bytes of a long frame that are prefetched as soon as it is seen.
        prefetch: usize = 1 << 10 => 0..=MAX_PIECE,
        /// A longer frame is taken for a piece of a message, and the next slot is prefetched too.
        prefetch_next_from: usize = 4 << 10,
        /// How often a waiting rank checks its queues, with a pause each time, between polls.
        spins: u32 = 64 => 0..=65_536,
        /// The limit of a wait's first sleep, which does without membarrier and so interrupts no other
        /// rank. A wake-up that it misses is that late at worst.
        first_sleep: Duration = Duration::from_millis(1) => MICROSECOND..=SECOND,
        /// The limit of later sleeps where membarrier is denied. It matters only if other ranks of the
        /// node are allowed it, since they then do not fence.
        unfenced_sleep: Duration = Duration::from_millis(100) => MICROSECOND..=SECOND,
    }
}
