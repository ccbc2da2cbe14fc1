//! Tells a thread that polls, or is about to sleep, that it has been woken.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::sync::AtomicU8;

const NOTIFIED: u8 = 1;
const ARMED: u8 = 2;

/// Every change is a read-modify-write of one word. So of a notification and an arming, the later
/// sees the earlier, and no wake-up is lost.
#[derive(Default)]
pub(crate) struct Notifier(AtomicU8);

impl Notifier {
    /// Says whether a thread may be asleep, and must be woken by a system call.
    #[must_use]
    pub(crate) fn notify(&self) -> bool {
        // Releases to `take`, and acquires from `arm`.
        self.0.fetch_or(NOTIFIED, AcqRel) == ARMED
    }

    #[inline(always)]
    pub(crate) fn is_notified(&self) -> bool {
        self.0.load(Relaxed) & NOTIFIED != 0
    }

    /// Consumes the notifications so far, and acquires what was written before them.
    pub(crate) fn take(&self) {
        self.0.fetch_and(!NOTIFIED, Acquire);
    }

    /// Says whether the caller may sleep. [`disarm`](Self::disarm) follows, whatever the answer.
    pub(crate) fn arm(&self) -> bool {
        self.0.fetch_or(ARMED, Release) & NOTIFIED == 0
    }

    pub(crate) fn disarm(&self) {
        self.0.fetch_and(!ARMED, Relaxed);
    }
}
