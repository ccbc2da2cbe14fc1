//! How long a waiting rank spins and yields before it sleeps.

use std::time::Duration;

use crate::parameter::parameters;

const MINUTE: Duration = Duration::from_secs(60);

parameters! {
    /// Waiting.
    pub struct Wait {
        /// The polls before the first yield: some tens of microseconds, which covers a round trip.
        spin_polls: u32 = 4096 => 1..=1_000_000_000,
        /// All that a wait spins where ranks outnumber CPUs: about as long as a yield and its return.
        crowded_spin: Duration = Duration::from_micros(3) => Duration::ZERO..=MINUTE,
        /// How long a wait yields before it sleeps. Waking takes some 50 µs, which is little beside
        /// this.
        yield_for: Duration = Duration::from_millis(2) => Duration::ZERO..=MINUTE,
        /// A yield this long has lost a time slice to a busy process. While more than one in seven
        /// does, waits sleep instead.
        lost_slice: Duration = Duration::from_micros(700) => Duration::ZERO..=MINUTE,
    }
}
