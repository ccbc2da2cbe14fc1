//! The point-to-point protocols and their flow control.

use crate::parameter::parameters;

parameters! {
    /// Sending and receiving.
    pub struct Pml {
        /// The shortest piece of a message through shared memory. The receiver copies one piece while
        /// the sender copies the next, and pieces grow as the square root of the message's length.
        shortest_piece: usize = 4 << 10 => 64..=16 << 20,
        /// The longest message whose room a waiting rank fetches into its cache beforehand. A longer one
        /// may be written by its sender.
        prefetched_room: usize = 64 << 10 => 0..=1 << 30,
        /// The longest message to the rank itself that is buffered.
        self_eager: usize = 256 << 10 => 0..=1 << 30,
        /// One in so many polls of a spinning rank takes in the transports that need a system call,
        /// which costs about as much as the others together.
        full_poll_every: u32 = 32 => 1..=1_000_000,
        /// The frames that one of a peer's queues (control, envelopes, data) sends before the next has
        /// its turn.
        frames_per_turn: u32 = 16 => 1..=1_000_000,
        /// The frames that may join a transport's buffer while a send waits for that to empty.
        frames_behind_flush: u32 = 256 => 1..=1_000_000,
        /// The shortest storage of an unexpected message that is kept for the next. The allocator
        /// would give it back to the kernel, and every page would fault again.
        spare_from: usize = 8 << 10 => 1..=1 << 30,
        /// All such storage that is kept.
        spare_bytes: usize = 1 << 20 => 0..=1 << 30,
    }
}

parameters! {
    /// Flow control, within `OXMPI_UNEXPECTED_BUDGET`.
    pub struct Credit {
        /// The least credit of each sender, whatever the budget and the other senders.
        pair_minimum: usize = 16 << 10 => 256..=1 << 30,
        /// The most credit of each sender. No transport has more in flight.
        pair_maximum: usize = 4 << 20 => 256..=1 << 30,
        /// How many times its budget a rank may store when only a lack of credit blocks the job. With
        /// 1 it never lends.
        lending_limit: u32 = 16 => 1..=65_536,
    }
}
