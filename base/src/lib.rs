//! The plain values that every layer above the pml speaks in: errors, groups and context ids.

pub mod context;
mod digest;
mod error;
mod group;

pub use digest::digest;
pub use error::{Error, ErrorKind, Result};
pub use group::{Comparison, Group, RankRange};

/// Its part of the [fingerprint](oxmpi_btl::fingerprint) of a build.
pub const FINGERPRINT: u64 =
    oxmpi_btl::fingerprint(0, &[include_bytes!("context.rs"), include_bytes!("error.rs")]);
