//! One-sided communication (MPI 4.1, chapter 12), untyped and unsafe, under the Rust and C interfaces.
//!
//! A target is *near* if the origin maps its `control` block, and so takes its locks without its help.
//! An `operation` then goes by the first of these paths that can carry it:
//!
//! | Path | For |
//! |---|---|
//! | Loads and stores | A rank's own window, and library memory on its node |
//! | CMA | Contiguous puts and gets on the program's memory of a near target, if they are long or it is busy |
//! | Messages | All else. A `link` gathers operations into batches, which the target's `server` runs. |
//!
//! Whoever applies an `update` holds the target's mutex, so accumulates are atomic with each other on
//! every path. The server is a task, which background progress runs while the program computes.

mod active;
mod attachments;
mod channel;
mod control;
mod counters;
mod create;
mod events;
mod fragment;
mod hints;
mod link;
mod mutex;
mod operation;
mod origin;
mod passive;
mod remarks;
mod server;
mod state;
mod sync;
mod tally;
mod update;
mod window;
mod wire;
mod workspace;

pub use control::LockType;
pub use create::Memory;
pub use operation::{Operation, Remote};
pub use origin::Completion;
pub use state::Flavor;
pub use window::{Segment, Window};
pub use workspace::Workspace;

use oxmpi_core::{Error, ErrorKind, Result};

/// The value in a mutex that no panic can leave inconsistent.
#[inline]
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[cold]
fn refuse<T>(kind: ErrorKind, cause: impl Into<String>) -> Result<T> {
    Err(Error::new(kind, cause))
}
