//! Why a datatype cannot be built, or used as asked.

use std::fmt;

/// The result of building or using a datatype.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in a line that names the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<(ErrorKind, String)>);

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A constructor's argument is out of range.
    Argument,
    /// A size or displacement does not fit in 63 bits.
    Overflow,
    /// The reduction does not apply to the datatype.
    Operation,
    /// A buffer is too short.
    Truncated,
    /// A value does not fit its type in the external32 format.
    Conversion,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    #[cold]
    pub(crate) fn overflow() -> Self {
        Self::new(
            ErrorKind::Overflow,
            "the data's size or extent exceeds 2^63 - 1 bytes: check the counts and displacements",
        )
    }

    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.1)
    }
}

impl std::error::Error for Error {}

/// Narrows a result that was worked out where it could not overflow.
#[inline]
pub(crate) fn fit(value: i128) -> Result<isize> {
    isize::try_from(value).map_err(|_| Error::overflow())
}

/// Refuses to put `len` bytes where there is `room` for fewer.
#[inline]
pub(crate) fn check_room(len: usize, room: usize) -> Result<()> {
    if len <= room {
        return Ok(());
    }
    let message = format!("the data takes {len} bytes, but the buffer has only {room}");
    Err(Error::new(ErrorKind::Truncated, message))
}
