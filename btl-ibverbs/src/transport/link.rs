//! The state of the connection to one peer.

use std::collections::VecDeque;

use oxmpi_btl::Rank;

use crate::address::Path;
use crate::cache::{Lease, Span};
use crate::ffi::{AddressHandle, QueuePair};
use crate::send_queues::Outstanding;

pub struct Link {
    pub pair: QueuePair,
    pub usage: Outstanding,
    pub state: State,
    pub peer: Rank,
    pub path: Path,
    pub ud_pair: (AddressHandle, u32),
    pub puts: PutQueue,
    pub goodbye: Goodbye,
    pub has_received_goodbye: bool,
    pub is_in_backlog: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// No frame has passed, so neither end owes the other anything.
    Unused,
    Active,
    /// A goodbye has been sent or received. The peer takes no more frames from this rank.
    Ending,
}

/// This rank's goodbye. It follows all its frames, and tells the peer that its exit is no failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goodbye {
    Unposted,
    Posted,
    Done,
}

/// One link's puts, oldest first.
#[derive(Default)]
pub struct PutQueue {
    pub puts: VecDeque<Outgoing>,
    /// How many of them are wholly posted.
    pub posted: usize,
}

impl PutQueue {
    pub fn is_empty(&self) -> bool {
        self.puts.is_empty()
    }
}

pub struct Outgoing {
    /// The part of the source that is yet to be posted, and where it goes.
    pub rest: Span,
    pub target: u64,
    pub remote_key: u32,
    pub lease: Lease,
    pub notice: ([u8; 32], usize),
    pub token: u64,
}
