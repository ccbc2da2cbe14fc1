//! One rank's MPI calls as plain data, and what comes of them.

use std::ops::Range;

use crate::layout::Data;
use crate::reduction::Reduction;

#[derive(Clone, Debug)]
pub enum Call {
    /// `to` is `None` for the null process.
    Send {
        data: Data,
        to: Option<usize>,
        tag: i32,
        mode: Mode,
    },
    Recv(Data, Pattern),
    /// A matched probe, and the receive of its message. Always blocks.
    MatchedRecv(Data, Pattern),
    /// Always blocks.
    Probe(Pattern),
    /// Starts a receive that no message matches, and cancels it.
    Cancel(Data, Pattern),
    /// Without `recv`, replaces the data that it sends. Always blocks.
    Sendrecv {
        send: Data,
        to: usize,
        recv: Option<Data>,
        from: usize,
    },
    Barrier,
    Broadcast(Data, usize),
    Movement(Movement),
    Reduction(Reduction),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Blocking,
    Nonblocking,
    /// Set up, started, waited for and freed.
    Persistent,
}

#[derive(Clone, Copy, Debug)]
pub enum Mode {
    Standard,
    Synchronous,
    Buffered,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Rank(usize),
    Any,
    Null,
}

#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    pub source: Source,
    /// `None` for any.
    pub tag: Option<i32>,
}

/// A collective that moves blocks. A buffer that is `None` is in place.
#[derive(Clone, Debug)]
pub struct Movement {
    pub kind: Route,
    pub send: Option<Data>,
    pub recv: Option<Data>,
}

/// Where each peer's block lies in a buffer of plain elements.
pub type Blocks = Vec<Range<usize>>;

#[derive(Clone, Debug)]
pub enum Route {
    Gather(usize),
    Gatherv(usize, Blocks),
    Scatter(usize),
    Scatterv(usize, Blocks),
    Allgather,
    Allgatherv(Blocks),
    Alltoall,
    Alltoallv(Blocks, Blocks),
}

/// A way to make a communicator from another.
#[derive(Clone, Debug)]
pub enum Creation {
    Dup,
    NonblockingDup,
    Split {
        color: Option<u32>,
        key: i32,
    },
    /// Of the group of these ranks, in this order.
    Create(Vec<usize>),
    /// The same, by a call that only they make.
    CreateGroup(Vec<usize>),
    /// From an intercommunicator.
    Merge {
        high: bool,
    },
}

/// How a set of requests is completed.
#[derive(Clone, Copy, Debug)]
pub enum Completion {
    LastFirst,
    WaitAny,
    WaitSome,
    TestAny,
}

pub type Outcome = Result<Observed, Class>;

#[derive(Default)]
pub struct Observed {
    pub status: Option<Status>,
    /// All of the receive buffer, with its gaps.
    pub memory: Vec<u8>,
}

#[derive(Debug)]
#[allow(dead_code, reason = "the transcript prints the fields")]
pub enum Status {
    Message { source: usize, tag: i32, elements: usize },
    Null { elements: usize },
    Cancelled,
}

/// MPI's error classes.
#[derive(Debug, PartialEq)]
pub enum Class {
    Rank,
    Root,
    Tag,
    Truncate,
    /// One that no program provokes.
    Other(String),
}

impl Observed {
    pub fn new<T: bytemuck::NoUninit>(memory: &[T], status: Option<Status>) -> Self {
        Self { status, memory: bytemuck::cast_slice(memory).to_vec() }
    }
}
