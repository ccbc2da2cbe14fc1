//! A mutex of one word, in memory that processes share. Nothing waits or runs for long under it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{AtomicU32, relax};

pub(crate) struct Guard<'a>(&'a AtomicU32);

#[inline(always)]
pub(crate) fn acquire(word: &AtomicU32) -> Guard<'_> {
    #[cold]
    fn wait_until_free(word: &AtomicU32) {
        let mut tries = 0_u32;
        while word.load(Relaxed) != 0 {
            relax(tries);
            tries = tries.saturating_add(1);
        }
    }
    // Acquires the last holder's release.
    while word.compare_exchange(0, 1, Acquire, Relaxed).is_err() {
        wait_until_free(word);
    }
    Guard(word)
}

impl Drop for Guard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(0, Release);
    }
}
