//! What a rank tells `mpirun` about itself: what it waits for, its totals and its timeline.
//!
//! `mpirun` sends a [`Command`] and a rank sends a [`Report`], as opaque bytes on the control channel.
//! Bytes that do not decode are skipped. So add variants only at the end and never change one: a
//! program built for another `mpirun` then only goes undiagnosed.

mod message;
mod sentence;
mod state;
#[cfg(test)]
mod tests;

pub use message::{Command, Counter, Report, Span, Stats};
pub use sentence::{Piece, Sentence};
pub use state::{Action, Listing, Operation, State, Wait};
