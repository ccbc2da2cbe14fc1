//! What a call that ends a send or receive reports.

use std::fmt;

use oxmpi_base::{Error, ErrorKind, Result};
use oxmpi_pml::{ANY_TAG, End, Envelope, Label, Outcome};
use serde::{Deserialize, Serialize};

/// The other end of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(usize)]
pub enum Peer {
    /// This rank of the communicator, or of its remote group.
    Rank(usize),
    /// `MPI_ANY_SOURCE`.
    Any,
    /// `MPI_PROC_NULL`.
    Null,
}

impl fmt::Display for Peer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rank(rank) => write!(out, "rank {rank}"),
            Self::Any => out.write_str("any rank"),
            Self::Null => out.write_str("the null process"),
        }
    }
}

/// `MPI_Status` (MPI 4.1, 3.2.5).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(C)]
pub struct Status {
    /// The sender, in the communicator.
    pub source: Peer,
    /// The bytes received, or for a probe the message's length.
    pub bytes: usize,
    /// The signature that the sender gave.
    pub signature: u64,
    /// The message's tag.
    pub tag: i32,
    /// Whether the operation was cancelled.
    pub cancelled: bool,
}

/// The end of a request or a blocking receive. There is a status even where there is an error.
#[derive(Clone, Debug)]
#[must_use]
pub struct Completion {
    /// What was received.
    pub status: Status,
    /// What went wrong.
    pub error: Option<Error>,
    /// A context of the communicator that an error belongs to.
    pub context: u64,
}

impl Status {
    /// MPI's empty status.
    pub const EMPTY: Self =
        Self { source: Peer::Any, tag: ANY_TAG, bytes: 0, signature: 0, cancelled: false };
    /// That of a receive from the null process.
    pub const NULL: Self = Self { source: Peer::Null, ..Self::EMPTY };

    /// That of a whole message from `source`.
    #[inline(always)]
    pub fn of(message: &Envelope, source: Peer) -> Self {
        let Label { tag, signature, .. } = message.label;
        Self { source, tag, bytes: message.len, signature, cancelled: false }
    }
}

impl Completion {
    /// A success with the empty status.
    pub const EMPTY: Self = Self { status: Status::EMPTY, error: None, context: 0 };
    /// That of a receive from the null process.
    pub const NULL: Self = Self { status: Status::NULL, error: None, context: 0 };

    /// The status, unless there is an error.
    #[inline]
    pub fn into_result(self) -> Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }

    /// The end of work that has no status.
    #[inline]
    pub fn from_result(context: u64, result: Result<()>) -> Self {
        Self { status: Status::EMPTY, error: result.err(), context }
    }

    #[cold]
    pub(crate) fn stale() -> Self {
        Self::from_result(0, Err(stale()))
    }

    /// The end of a send or receive whose other end is `source`.
    #[inline(always)]
    pub fn of(outcome: &Outcome, source: Peer) -> Self {
        let &Outcome { end, message, room } = outcome;
        let label = message.label;
        let status = Status {
            bytes: if matches!(end, End::Received | End::Sent) { message.len.min(room) } else { 0 },
            cancelled: end == End::Cancelled,
            ..Status::of(&message, source)
        };
        let has_failed =
            end == End::SignatureMismatch || (end == End::Received && message.len > room);
        let error = has_failed.then(|| failure(end, source, label.tag, message.len, room));
        Self { status, error, context: label.context }
    }
}

#[cold]
fn failure(end: End, source: Peer, tag: i32, len: usize, room: usize) -> Error {
    let message = format!("the message from {source} with tag {tag}");
    if end == End::SignatureMismatch {
        let text = format!("{message} holds another type than this receive asks for");
        return Error::new(ErrorKind::Type, text);
    }
    let text = format!(
        "{message} has {len} bytes, but the receive has room for {room}: give it a longer buffer"
    );
    Error::new(ErrorKind::Truncated, text)
}

/// The error of a receive with `room` for another length than its message has.
#[cold]
pub fn wrong_length(message: &Envelope, room: usize) -> Error {
    let (len, peer) = (message.len, message.peer);
    let text = format!(
        "world rank {peer} sent {len} bytes of a collective where this rank expects {room}: give \
         all ranks matching counts and types"
    );
    Error::new(if len > room { ErrorKind::Truncated } else { ErrorKind::Mismatch }, text)
}

#[cold]
pub(crate) fn stale() -> Error {
    Error::new(ErrorKind::Request, "the request has been completed or freed, or never was one")
}
