//! How accesses to windows travel.

use std::time::Duration;

use crate::parameter::parameters;

parameters! {
    /// One-sided communication.
    pub struct OneSided {
        /// The bytes of operations, or of their results, at which a batch is sent.
        batch: usize = 32 << 10 => 64..=1 << 20,
        /// The shortest contiguous put or get whose data is a message of its own, and so is not copied
        /// into a batch.
        separate_from: usize = 16 << 10 => 1..=1 << 30,
        /// The bytes of batches that a target may have yet to acknowledge. Further operations wait.
        unacknowledged: usize = 4 << 20 => 1..=1 << 40,
        /// The shortest put or get that always uses CMA, on the program's own memory in this node.
        cma_from: usize = 4 << 10,
        /// Shorter ones are messages, unless two flushes in a row have taken this long, as they do if the target computes.
        slow_reply: Duration = Duration::from_micros(10),
        /// Then so many use CMA, before a message is tried again.
        cma_credit: u32 = 256,
        /// The most that do between two flushes. Further ones share a batch, which costs less than their
        /// system calls.
        short_cma_operations: u32 = 2,
        /// How often a rank looks for a fence, post or completion in shared memory before it asks for a message.
        spins: u32 = 400,
        /// The most ranks whose fence is one exchange of batches, if no two map each other's part. Otherwise
        /// it is a flush and a barrier.
        fence_exchange_ranks: u32 = 8,
        /// Of the calls that need no message, one in so many serves the rank's other traffic.
        poll_every: u32 = 16 => 1..=1 << 20,
    }
}
