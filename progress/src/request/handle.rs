//! The numbers that name a request, and whoever waits for one.

use oxmpi_pml::Id;

/// Names work in progress on one engine. It is stale once a wait or test has reported its end,
/// unless it is persistent, and its bits are then used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Request(u32);

#[derive(Clone, Copy)]
pub(crate) enum Target {
    Sent,
    NullReceive,
    Operation(Id),
    Composite(usize),
}

const FIRST_OPERATION: u32 = 2;
const FIRST_COMPOSITE: u32 = 1 << 25;

impl Request {
    /// The number of bits in a request. A rank can have 2^25 sends and receives in progress.
    pub const BITS: u32 = 26;
    /// Every send that ended in the call that started it.
    pub const SENT: Self = Self(0);
    /// Every receive from the null process.
    pub const NULL_RECEIVE: Self = Self(1);
    /// The ids of operations, and the keys of composite requests, are less than this.
    pub(crate) const LIMIT: usize = (FIRST_COMPOSITE - FIRST_OPERATION) as usize;

    /// It as a number below `1 << BITS`.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.0
    }

    /// The request with these bits. One that names nothing completes with an error.
    #[inline]
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    #[inline]
    pub(crate) const fn operation(id: Id) -> Self {
        Self(id.0 + FIRST_OPERATION)
    }

    pub(crate) const fn composite(key: usize) -> Self {
        Self(key as u32 + FIRST_COMPOSITE)
    }

    #[inline]
    pub(crate) fn target(self) -> Target {
        match self.0 {
            0 => Target::Sent,
            1 => Target::NullReceive,
            FIRST_OPERATION..FIRST_COMPOSITE => Target::Operation(Id(self.0 - FIRST_OPERATION)),
            _ => Target::Composite((self.0 - FIRST_COMPOSITE) as usize),
        }
    }
}

/// Who is told when an operation or a request ends. A stale one at worst causes a needless poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Watcher {
    /// The task with this key.
    Task(usize),
    /// Nobody: this operation's request has been freed, and is removed.
    Freed(Id),
    /// The waker that is kept for this request.
    Waker(Request),
    /// The `wait_any` with this serial number.
    WaitAny(u32),
}

impl Watcher {
    const SHIFT: u32 = 30;
    /// The bits of a serial number that a token keeps.
    pub(crate) const MASK: u32 = (1 << Self::SHIFT) - 1;

    /// It as a token of the pml's.
    #[inline]
    pub(crate) fn token(self) -> u32 {
        match self {
            Self::Task(key) => key as u32,
            Self::Freed(id) => 1 << Self::SHIFT | id.0,
            Self::Waker(request) => 2 << Self::SHIFT | request.0,
            Self::WaitAny(serial) => 3 << Self::SHIFT | serial,
        }
    }

    #[inline]
    pub(crate) fn from_token(token: u32) -> Self {
        let value = token & Self::MASK;
        match token >> Self::SHIFT {
            0 => Self::Task(value as usize),
            1 => Self::Freed(Id(value)),
            2 => Self::Waker(Request(value)),
            _ => Self::WaitAny(value),
        }
    }
}
