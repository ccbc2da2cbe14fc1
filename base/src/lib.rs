//! The plain values that every layer above the pml speaks in: errors, groups and context ids.

pub mod context;
mod digest;
mod error;
mod group;

pub use digest::digest;
pub use error::{Error, ErrorKind, Result};
pub use group::{Comparison, Group, RankRange};
