//! The TCP transport. Each parameter steers one rank alone, so ranks need not agree.

use std::time::Duration;

use crate::parameter::parameters;

/// The longest piece that any rank can receive.
pub const MAX_PIECE: usize = 512 << 10;

const MILLISECOND: Duration = Duration::from_millis(1);
const MINUTE: Duration = Duration::from_secs(60);

parameters! {
    /// Messages over TCP.
    pub struct Tcp {
        /// The longest message that is sent without waiting for its receive. A socket's buffer holds that
        /// much, so neither side need wait for a peer that computes.
        eager: usize = 1 << 20 => 0..=8 << 20,
        /// The longest piece of a message. System calls cost little at this size, and a piece that is
        /// packed or reduced still fits in a core's cache.
        longest_piece: usize = MAX_PIECE => 1 << 10..=MAX_PIECE,
        /// The longest payload that is copied behind its header, which costs less than a vectored write.
        coalesce: usize = 2 << 10 => 0..=16 << 20,
        /// How many short nonblocking sends to one peer, each straight after the last, go at once. Those
        /// that follow share a write. Starting that costs about as much as one write. After a run of over
        /// twice as many, only the first of the next run goes at once.
        burst_after: u32 = 3 => 1..=1_000_000_000,
        /// The longest pause between two sends of a burst.
        burst_gap: Duration = Duration::from_micros(2) => Duration::ZERO..=MILLISECOND,
        /// The longest that a message of a burst is held, if the program neither polls nor sends on.
        burst_hold: Duration = Duration::from_micros(100) => Duration::from_micros(1)..=MINUTE,
        /// The shortest frame that is padded, to start its data on a cache line of the kernel's buffer.
        pad_from: usize = 2 << 10,
        /// The longest message that is read with its header and then copied, which costs less than a
        /// second read.
        staging: usize = 8 << 10 => 0..=16 << 20,
        /// How far a read goes past the end of a long frame: enough for the next header, and little of
        /// its data.
        read_ahead: usize = 128 => 1..=256,
        /// The most reads of one socket in one poll.
        reads_per_poll: u32 = 8 => 1..=1024,
        /// The most connections that one poll accepts from one listener.
        accepts_per_poll: u32 = 16 => 1..=1024,
        /// The reads after which a rank decides again which sockets to read without asking epoll.
        hot_review: u32 = 16 => 1..=1_000_000_000,
        /// How long epoll is left alone while some connections are read directly and others are not.
        epoll_gap: Duration = Duration::from_micros(2) => Duration::ZERO..=MILLISECOND,
        /// The same when all are read directly, so that only new connections can be waiting.
        listener_gap: Duration = Duration::from_micros(200) => Duration::ZERO..=MILLISECOND,
        /// The most polls in a row that skip epoll because a direct read completed a receive.
        epoll_skips: u32 = 8 => 0..=1024,
        /// How long an address may stay silent before the next is tried beside it.
        attempt_delay: Duration = Duration::from_millis(250) => MILLISECOND..=MINUTE,
        /// The same once an address has accepted, which most likely means that the peer is computing.
        accepted_delay: Duration = Duration::from_secs(3) => MILLISECOND..=MINUTE,
        /// How often an address is tried that closes the connection during the handshake.
        connect_tries: u32 = 3 => 2..=100,
        /// The unidentified connections that are kept, beyond all that the job's ranks can have open.
        max_strangers: u32 = 64 => 1..=65_536,
    }
}
