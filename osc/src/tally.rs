//! A count of events from one rank to another, in memory that both map.
//!
//! The receiver spins on it, and then asks for a message. That request is a bit of the same word, so each
//! is answered exactly once.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::AtomicU32;

const WANTS_MESSAGE: u32 = 1;
const ONE: u32 = 2;

#[derive(Clone, Copy)]
pub(crate) struct Tally<'a>(pub &'a AtomicU32);

impl Tally<'_> {
    /// Counts an event, which releases what came before it. Says whether the receiver is owed a message.
    #[inline]
    #[must_use]
    pub fn add(self) -> bool {
        let is_wanted = self.0.fetch_add(ONE, Release) & WANTS_MESSAGE != 0;
        if is_wanted {
            // The receiver leaves the word alone until it has the message.
            self.0.fetch_and(!WANTS_MESSAGE, Relaxed);
        }
        is_wanted
    }

    /// Whether there have been more events than the receiver has `taken`.
    #[inline]
    pub fn exceeds(self, taken: u32) -> bool {
        self.0.load(Acquire) & !WANTS_MESSAGE != taken.wrapping_mul(ONE)
    }

    /// Asks for a message at the next event. Says whether one will come, as it does not if that has happened.
    pub fn ask(self, taken: u32) -> bool {
        let count = taken.wrapping_mul(ONE);
        self.0.compare_exchange(count, count | WANTS_MESSAGE, Acquire, Acquire).is_ok()
    }
}
