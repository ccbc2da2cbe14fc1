//! One-sided communication (MPI 4.1, chapter 12).

mod creation;
mod operations;
mod properties;
mod synchronization;

pub use creation::*;
pub use operations::*;
pub use properties::*;
pub use synchronization::*;

pub use super::attributes::{create_keyval, free_keyval};
