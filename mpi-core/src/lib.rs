//! An MPI in Rust.

mod error;
#[doc(hidden)]
pub mod raw;

pub use error::{Error, ErrorKind, Result};
