//! Where messages come from and go to, and what is known of one.

use crate::element::{Shape, mismatch};
use crate::raw::{self, ANY_TAG, Address, Completion, Peer};
use crate::{Element, Error, ErrorKind, Result};

/// As a source or a tag, matches any: `MPI_ANY_SOURCE` and `MPI_ANY_TAG`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Any;

/// Whom to receive from: a rank, [`Any`], or `None`, from which nothing arrives at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source(Peer);

impl From<usize> for Source {
    #[inline]
    fn from(rank: usize) -> Self {
        Self(Peer::Rank(rank))
    }
}

impl From<Option<usize>> for Source {
    #[inline]
    fn from(rank: Option<usize>) -> Self {
        Self(rank.map_or(Peer::Null, Peer::Rank))
    }
}

impl From<Any> for Source {
    #[inline]
    fn from(_: Any) -> Self {
        Self(Peer::Any)
    }
}

/// Which tag to receive: one from 0 to `i32::MAX`, or [`Any`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(Option<i32>);

impl From<i32> for Tag {
    #[inline]
    fn from(tag: i32) -> Self {
        Self(Some(tag))
    }
}

impl From<Any> for Tag {
    #[inline]
    fn from(_: Any) -> Self {
        Self(None)
    }
}

/// The root of a collective: a rank, or on an intercommunicator a rank of the remote group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Root(pub(crate) raw::coll::Root);

impl Root {
    /// On an intercommunicator, the caller is the root: `MPI_ROOT`.
    pub const HERE: Self = Self(raw::coll::Root::Here);
    /// On an intercommunicator, another rank of the caller's group is the root.
    pub const BESIDE: Self = Self(raw::coll::Root::Beside);
}

impl From<usize> for Root {
    #[inline]
    fn from(rank: usize) -> Self {
        Self(raw::coll::Root::Rank(rank))
    }
}

#[inline]
pub(crate) fn destination(to: Option<usize>, tag: i32, shape: &Shape) -> Address {
    Address { peer: Source::from(to).0, tag, signature: shape.signature() }
}

/// A negative tag is refused here, since the core would take one of them for `ANY_TAG`.
#[inline]
pub(crate) fn origin(from: Source, tag: Tag, signature: u64) -> Result<Address> {
    match tag.0 {
        Some(tag @ ..0) => Err(negative_tag(tag)),
        tag => Ok(Address { peer: from.0, tag: tag.unwrap_or(ANY_TAG), signature }),
    }
}

#[cold]
fn negative_tag(tag: i32) -> Error {
    Error::new(ErrorKind::Tag, format!("the tag {tag} is negative: `oxmpi::Any` matches any tag"))
}

/// What a receive got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    source: Option<usize>,
    tag: i32,
    count: usize,
    outcome: Outcome,
}

/// Four bytes wide, to leave no padding: a padded struct is copied field by field, which stalls
/// store forwarding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
enum Outcome {
    Completed,
    Cancelled,
}

impl Status {
    pub(crate) const EMPTY: Self =
        Self { source: None, tag: ANY_TAG, count: 0, outcome: Outcome::Completed };

    /// The status or error of a completed receive of elements of `shape`.
    #[inline]
    pub(crate) fn of(completion: Completion, shape: &Shape) -> Result<Self> {
        let Completion { status, error, .. } = completion;
        if let Some(error) = error {
            return Err(explain(error, Envelope(status), shape));
        }
        if status.cancelled {
            return Ok(Self { outcome: Outcome::Cancelled, ..Self::EMPTY });
        }
        Self::received(status, shape)
    }

    /// The status of a receive that succeeded.
    #[inline(always)]
    pub(crate) fn received(status: raw::Status, shape: &Shape) -> Result<Self> {
        let envelope = Envelope(status);
        let count = envelope.whole_elements(shape)?;
        Ok(Self { source: envelope.source(), tag: status.tag, count, outcome: Outcome::Completed })
    }

    /// The sender's rank. It is `None` if the receive was from `None`, or was cancelled.
    #[inline]
    pub fn source(&self) -> Option<usize> {
        self.source
    }

    /// The message's tag, or -1 if there was no message.
    #[inline]
    pub fn tag(&self) -> i32 {
        self.tag
    }

    /// The number of elements that arrived. The rest of the buffer is as it was.
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether the receive was cancelled before any message matched it.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.outcome == Outcome::Cancelled
    }
}

#[cold]
fn explain(error: Error, envelope: Envelope, shape: &Shape) -> Error {
    envelope.check_type(shape).err().unwrap_or(error)
}

/// What a probe learns of a message that has not been received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope(pub(crate) raw::Status);

impl Envelope {
    /// The sender's rank. It is `None` if the probe was of `None`.
    #[inline]
    pub fn source(&self) -> Option<usize> {
        match self.0.source {
            Peer::Rank(rank) => Some(rank),
            Peer::Any | Peer::Null => None,
        }
    }

    /// The message's tag, or -1 if there is no message.
    pub fn tag(&self) -> i32 {
        self.0.tag
    }

    /// The number of elements in the message. It is an error if they are not of type `T`.
    pub fn count<T: Element>(&self) -> Result<usize> {
        self.check_type(T::SHAPE)?;
        self.whole_elements(T::SHAPE)
    }

    /// A message from a C program has no signature, and passes for any type.
    pub(crate) fn check_type(&self, shape: &Shape) -> Result<()> {
        match self.0.signature {
            sent if sent == 0 || sent == shape.signature() => Ok(()),
            sent => Err(mismatch(&self.describe(), sent, shape.name())),
        }
    }

    #[inline]
    fn whole_elements(&self, shape: &Shape) -> Result<usize> {
        let count = self.0.bytes.checked_div(shape.packed_size()).unwrap_or(0);
        if count * shape.packed_size() == self.0.bytes {
            Ok(count)
        } else {
            Err(self.partial_element(shape))
        }
    }

    #[cold]
    fn partial_element(self, shape: &Shape) -> Error {
        let (message, bytes, each) = (self.describe(), self.0.bytes, shape.packed_size());
        let text = format!(
            "{message} has {bytes} bytes, which is no whole number of {each}-byte elements"
        );
        Error::new(ErrorKind::Type, text)
    }

    fn describe(&self) -> String {
        format!("the message from {} with tag {}", self.0.source, self.0.tag)
    }
}
