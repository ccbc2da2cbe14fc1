//! The verbs transport. Ranks must agree on `piece`, which each checks before it connects.

use std::time::Duration;

use crate::parameter::parameters;

const MILLISECOND: Duration = Duration::from_millis(1);
const HOUR: Duration = Duration::from_secs(3600);

parameters! {
    /// Messages over InfiniBand and RoCE.
    pub struct Ibverbs {
        /// The longest message that is sent without waiting for its receive.
        eager: usize = 32 << 10 => 0..=8 << 20,
        /// The shortest message that goes by RDMA. Below it, copying at both ends takes less time than
        /// another round trip.
        rdma_from: usize = 32 << 10,
        /// The same for a rank that cannot cache its program's buffers, and so pays for a registration
        /// each time.
        uncached_rdma_from: usize = 256 << 10,
        /// The data in one registered buffer, and so in one piece of a copied message.
        piece: usize = 8 << 10 => 1 << 10..=1 << 20,
        /// The buffers in the shared receive queue, rounded down to a power of two. Other queues are in
        /// proportion. The default's 4 MiB take 80 µs to fill at 400 Gbit/s.
        receive_buffers: u32 = 512 => 8..=16_384,
        /// The longest frame that goes inline, if the device allows. The default makes a work request
        /// fill four cache lines on ConnectX adapters.
        max_inline: usize = 220 => 0..=1 << 10,
        /// One in so many inline sends asks for a completion.
        signal_every: u32 = 16 => 1..=32,
        /// The wait before a connection request is first repeated. Each later wait is twice as long.
        first_retry: Duration = Duration::from_millis(10) => MILLISECOND..=HOUR,
        /// The longest wait between connection requests.
        longest_retry: Duration = Duration::from_secs(1) => MILLISECOND..=HOUR,
        /// How long a connection request goes unanswered before a warning. It is never given up.
        warn_after: Duration = Duration::from_secs(60) => MILLISECOND..=HOUR,
        /// The polls between readings of the clock, while polls come quickly.
        polls_per_clock: u32 = 16 => 1..=65_536,
        /// How often a rank reads the device's events, probes peers and frees unmapped pages.
        check_every: Duration = Duration::from_secs(1) => MILLISECOND..=HOUR,
        /// The most peers that are probed each time, so that a large idle job hardly loads the fabric.
        probes: u32 = 16 => 1..=65_536,
    }
}
