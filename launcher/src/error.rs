//! How the launcher's parts fail.

/// An error is one line for the user.
pub type Result<T> = std::result::Result<T, String>;
