//! Whether a waiting rank does better to spin, to yield or to sleep.
//!
//! Where ranks outnumber CPUs, a spin pays only while the ranks that are awaited have cores of their
//! own, as when the rest are idle. So a wait tries a short one, and after each failure fewer do.
//!
//! Yielding is far cheaper than sleeping, unless a busy process shares the core and takes a whole time slice each
//! time. A sleeper gets its core back when it is woken. Ranks of the job that are computing take
//! slices too, but seldom, so only a run of losses counts.
//!
//! A yield that finds nothing else to run only spoils the core's predictions for what follows the wait.
//! So while they find nothing, they grow rarer.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The quick yields that make up for a lost slice.
const PENALTY: u32 = 6;
/// The debt at which yielding is given up, and for how many waits.
const MOST_DEBT: u32 = 8 * PENALTY;
const SLEEP_ONLY_WAITS: u32 = 256;
/// The most waits between two that spin although ranks outnumber CPUs.
const MOST_SKIPS: u32 = 127;
/// How often the spin between two yields may double.
const MOST_DOUBLINGS: u32 = 4;

/// What waits have learnt about the machine. Threads may lose each other's updates, harmlessly.
#[derive(Default)]
pub(crate) struct Backoff {
    debt: AtomicU32,
    sleep_only_waits: AtomicU32,
    /// The waits that are still to do without a spin, and how many did after the last failure.
    skips_left: AtomicU32,
    skips: AtomicU32,
    /// The last yields in a row that found nothing else to run.
    idle_yields: AtomicU32,
}

impl Backoff {
    /// Whether this wait should spin although ranks outnumber CPUs. That counts as a success unless it is
    /// [reported](Self::spin_failed).
    pub(crate) fn may_spin(&self) -> bool {
        let skips_left = self.skips_left.load(Relaxed);
        self.skips_left.store(skips_left.saturating_sub(1), Relaxed);
        if skips_left == 0 {
            self.skips.store(self.skips.load(Relaxed) / 2, Relaxed);
        }
        skips_left == 0
    }

    pub(crate) fn spin_failed(&self) {
        let skips = (self.skips.load(Relaxed) * 4 + 3).min(MOST_SKIPS);
        self.skips.store(skips, Relaxed);
        self.skips_left.store(skips, Relaxed);
    }

    /// The polls before the next yield, which are `least` or more.
    #[inline]
    pub(crate) fn polls(&self, least: u32) -> u32 {
        least.saturating_mul(1 << self.idle_yields.load(Relaxed))
    }

    /// Notes whether a yield found nothing else to run.
    pub(crate) fn note_idle(&self, was_idle: bool) {
        let count = if was_idle { self.idle_yields.load(Relaxed) + 1 } else { 0 };
        self.idle_yields.store(count.min(MOST_DOUBLINGS), Relaxed);
    }

    /// Whether this wait should yield before it sleeps.
    pub(crate) fn may_yield(&self) -> bool {
        let sleep_only_waits = self.sleep_only_waits.load(Relaxed);
        self.sleep_only_waits.store(sleep_only_waits.saturating_sub(1), Relaxed);
        sleep_only_waits == 0
    }

    /// Notes whether a yield lost a time slice, and says whether to go on yielding.
    pub(crate) fn yielded(&self, lost_slice: bool) -> bool {
        let debt = self.debt.load(Relaxed);
        let debt = if lost_slice { debt + PENALTY } else { debt.saturating_sub(1) };
        self.debt.store(debt.min(MOST_DEBT), Relaxed);
        if debt >= MOST_DEBT {
            self.sleep_only_waits.store(SLEEP_ONLY_WAITS, Relaxed);
        }
        debt < MOST_DEBT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 10,000 waits yield, if one yield in `every` loses a slice.
    fn yields(backoff: &Backoff, every: usize) -> usize {
        let mut count = 0_usize;
        for _ in (0..10_000).filter(|_| backoff.may_yield()) {
            count += 1;
            backoff.yielded(count.is_multiple_of(every));
        }
        count
    }

    #[test]
    fn a_rank_in_a_crowd_spins_for_as_long_as_that_pays() {
        let backoff = Backoff::default();
        let spins = |fails: bool| {
            let tries = (0..10_000).filter(|_| backoff.may_spin());
            tries
                .inspect(|_| {
                    if fails {
                        backoff.spin_failed()
                    }
                })
                .count()
        };
        assert_eq!(spins(false), 10_000);
        assert!(spins(true) < 100);
        assert!(spins(false) > 9_800);
    }

    #[test]
    fn yields_grow_rarer_until_one_finds_something_else_to_run() {
        let backoff = Backoff::default();
        let polls = [true, true, true, true, true, false].map(|was_idle| {
            backoff.note_idle(was_idle);
            backoff.polls(10)
        });
        assert_eq!(polls, [20, 40, 80, 160, 160, 10]);
    }

    #[test]
    fn a_rank_sleeps_beside_a_busy_process_but_not_beside_ranks_that_sometimes_compute() {
        let backoff = Backoff::default();
        assert_eq!(yields(&backoff, 20), 10_000);
        assert!(yields(&backoff, 3) < 200);
        assert!(yields(&backoff, usize::MAX) > 9_700);
    }
}
