//! Choosing, by measurement, between CMA and frames for an exchange that fits in cache.
//!
//! If the sender has just written its data, every line has to come from its cache, and the kernel's
//! copy is slower at that than a pipeline through cells. If not, it is twice as fast. The time that
//! a get takes tells which.

use std::time::{Duration, Instant};

/// Exchanges of up to this many bytes in all stay in a core's cache.
pub(crate) const CACHED: usize = 384 << 10;
/// The bytes that CMA copies in the time that the call itself takes.
const OVERHEAD: usize = 16 << 10;
/// The first get from any buffer is slow, as is one that is interrupted, so only this many in a row count.
const STRIKES: u8 = 4;
/// The transfers that then go in frames, before CMA is tried again.
const PAUSE: u8 = 100;

/// What the gets from one peer have shown.
#[derive(Default)]
pub(crate) struct Gauge {
    /// The fewest picoseconds that a byte has taken.
    best: Option<u64>,
    strikes: u8,
    pause: u8,
}

impl Gauge {
    /// Whether the next transfer should be a get.
    pub(crate) fn favours_get(&mut self) -> bool {
        let is_paused = self.pause > 0;
        self.pause -= u8::from(is_paused);
        !is_paused
    }

    /// Times a get, which gives its length. The first is made twice, to learn how fast one can be.
    pub(crate) fn time(&mut self, mut get: impl FnMut() -> Option<usize>) -> Option<usize> {
        if self.best.is_none() {
            get()?;
        }
        let start = Instant::now();
        get().inspect(|&len| self.record(len, start.elapsed()))
    }

    fn record(&mut self, len: usize, took: Duration) {
        let cost = (took.as_nanos() as u64).saturating_mul(1000) / (len + OVERHEAD) as u64;
        let best = *self.best.insert(self.best.map_or(cost, |best| best.min(cost)));
        self.strikes = if cost > best.saturating_add(best / 5 * 2) { self.strikes + 1 } else { 0 };
        if self.strikes == STRIKES {
            // The best is forgotten too, in case it is the machine that has slowed down.
            *self = Self { pause: PAUSE, ..Self::default() };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gets_among_next_200(micros: &[u64]) -> usize {
        let mut gauge = Gauge::default();
        micros.iter().for_each(|&took| gauge.record(256 << 10, Duration::from_micros(took)));
        (0..200).filter(|_| gauge.favours_get()).count()
    }

    #[test]
    fn four_slow_gets_in_a_row_pause_cma_for_a_while() {
        assert_eq!(gets_among_next_200(&[12, 30, 30, 30, 30]), 100);
    }

    #[test]
    fn slow_gets_between_fast_ones_change_nothing() {
        assert_eq!(gets_among_next_200(&[12, 30, 30, 30, 13, 900, 14, 30]), 200);
    }
}
