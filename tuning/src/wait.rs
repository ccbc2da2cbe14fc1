//! How long a waiting rank spins and yields before it sleeps.

use std::time::Duration;

use crate::parameter::parameters;

const MINUTE: Duration = Duration::from_secs(60);

parameters! {
    /// Waiting.
    pub struct Wait {
        /// The polls between two yields: some tens of microseconds, which covers a round trip. While
        /// yields find nothing else to run it doubles, up to 16 times as many.
        spin_polls: u32 = 4096 => 1..=1_000_000_000,
        /// All that a wait spins where ranks outnumber CPUs: about as long as a yield and its return.
        crowded_spin: Duration = Duration::from_micros(3) => Duration::ZERO..=MINUTE,
        /// How long a rank with a core of its own spins before it sleeps. Waking takes some 50 µs,
        /// which each hop of a collective would add to an imbalanced time step.
        spin_for: Duration = Duration::from_millis(100) => Duration::ZERO..=MINUTE,
        /// How long a wait yields before it sleeps, where ranks outnumber CPUs.
        yield_for: Duration = Duration::from_millis(2) => Duration::ZERO..=MINUTE,
        /// A yield that returns this soon has found nothing else to run, so the wait spins on.
        idle_yield: Duration = Duration::from_micros(3) => Duration::ZERO..=MINUTE,
        /// A yield this long has lost a time slice to a busy process. While more than one in seven
        /// does, waits sleep instead.
        lost_slice: Duration = Duration::from_micros(700) => Duration::ZERO..=MINUTE,
    }
}
