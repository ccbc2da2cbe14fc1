//! How a receiver tells a sender that computes from one that is about to wait for its send.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// When a rank announced a long message, or 0 if it has polled since. It is a hint, and has a line of
/// its own because it changes with every such message.
#[repr(C, align(128))]
pub(crate) struct Absence(AtomicU32);

/// Nanoseconds, modulo 2^32, on a clock that all of a node's processes share.
fn now() -> u32 {
    let time = clock_gettime(ClockId::Monotonic);
    (time.tv_sec as u32).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u32)
}

impl Absence {
    pub(crate) fn set(&self, is_absent: bool) {
        self.0.store(if is_absent { now().max(1) } else { 0 }, Relaxed);
    }

    /// Whether the rank stays away for `limit`. This waits for whatever is left of that.
    pub(crate) fn lasts(&self, limit: Duration) -> bool {
        let since = self.0.load(Relaxed);
        while since != 0 && self.0.load(Relaxed) == since {
            if Duration::from_nanos(now().wrapping_sub(since).into()) >= limit {
                return true;
            }
            std::hint::spin_loop();
        }
        false
    }
}
