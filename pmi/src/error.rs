//! The crate's error.

use std::fmt;

/// A failure to talk to the other end, as one line for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

/// The result of talking to the other end.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    pub(crate) fn lost_launcher(cause: std::io::Error) -> Self {
        Self(format!("lost contact with the launcher: {cause}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
