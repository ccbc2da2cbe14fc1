//! Whether a waiting rank does better to spin, to yield or to sleep.
//!
//! Where ranks outnumber CPUs, a spin pays only while the ranks that are awaited have cores of their
//! own, as when the rest are idle. So a wait tries a short one, and after each failure fewer do.
//!
//! Yielding is far cheaper than sleeping, unless a busy process shares the core and takes a whole time slice each
//! time. A sleeper gets its core back when it is woken. Ranks of the job that are computing take
//! slices too, but seldom, so only a run of losses counts.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

/// A yield this long gave a whole time slice to a process that is not waiting.
const LOST_SLICE: Duration = Duration::from_micros(700);
/// The quick yields that make up for a lost slice.
const PENALTY: u32 = 6;
/// The debt at which yielding is given up, and for how many waits.
const MOST_DEBT: u32 = 8 * PENALTY;
const WARY_WAITS: u32 = 256;
/// The most waits between two that spin in a crowd.
const LONGEST_REST: u32 = 127;

/// What waits have learnt about the machine. Threads may lose each other's updates, harmlessly.
#[derive(Default)]
pub(super) struct Pace {
    debt: AtomicU32,
    wary_waits: AtomicU32,
    /// The waits that are still to do without a spin, and how many did after the last failure.
    resting: AtomicU32,
    rest: AtomicU32,
}

impl Pace {
    /// Whether this wait should spin in a crowd. That counts as a success unless it is
    /// [reported](Self::spun_in_vain).
    pub(super) fn may_spin(&self) -> bool {
        let resting = self.resting.load(Relaxed);
        self.resting.store(resting.saturating_sub(1), Relaxed);
        if resting == 0 {
            self.rest.store(self.rest.load(Relaxed) / 2, Relaxed);
        }
        resting == 0
    }

    pub(super) fn spun_in_vain(&self) {
        let rest = (self.rest.load(Relaxed) * 4 + 3).min(LONGEST_REST);
        self.rest.store(rest, Relaxed);
        self.resting.store(rest, Relaxed);
    }

    /// Whether this wait should yield before it sleeps.
    pub(super) fn may_yield(&self) -> bool {
        let wary_waits = self.wary_waits.load(Relaxed);
        self.wary_waits.store(wary_waits.saturating_sub(1), Relaxed);
        wary_waits == 0
    }

    /// Notes how long a yield took, and says whether to go on yielding.
    pub(super) fn yielded(&self, took: Duration) -> bool {
        let debt = self.debt.load(Relaxed);
        let debt = if took > LOST_SLICE { debt + PENALTY } else { debt.saturating_sub(1) };
        self.debt.store(debt.min(MOST_DEBT), Relaxed);
        if debt >= MOST_DEBT {
            self.wary_waits.store(WARY_WAITS, Relaxed);
        }
        debt < MOST_DEBT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 10,000 waits yield, if one yield in `every` loses a slice.
    fn yields(pace: &Pace, every: usize) -> usize {
        let took = |count: usize| LOST_SLICE * 2 * u32::from(count.is_multiple_of(every));
        let mut count = 0;
        for _ in (0..10_000).filter(|_| pace.may_yield()) {
            count += 1;
            pace.yielded(took(count));
        }
        count
    }

    #[test]
    fn a_rank_in_a_crowd_spins_for_as_long_as_that_pays() {
        let pace = Pace::default();
        let spins = |fails: bool| {
            let tries = (0..10_000).filter(|_| pace.may_spin());
            tries
                .inspect(|_| {
                    if fails {
                        pace.spun_in_vain()
                    }
                })
                .count()
        };
        assert_eq!(spins(false), 10_000);
        assert!(spins(true) < 100);
        assert!(spins(false) > 9_800);
    }

    #[test]
    fn a_rank_sleeps_beside_a_busy_process_but_not_beside_ranks_that_sometimes_compute() {
        let pace = Pace::default();
        assert_eq!(yields(&pace, 20), 10_000);
        assert!(yields(&pace, 3) < 200);
        assert!(yields(&pace, usize::MAX) > 9_700);
    }
}
