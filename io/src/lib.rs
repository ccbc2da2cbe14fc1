//! MPI-IO (MPI 4.1, chapter 14), untyped and unsafe, under the Rust and C interfaces.
//!
//! A [`File`] turns an [`Access`] into an `operation`. The `view` says which bytes of the file that
//! means, and the `representation` what they hold. They go to the [`storage`] in `direct` accesses,
//! or by `two_phase` I/O where the pieces of a collective call interleave.
//!
//! No path reads a range, changes it and writes it back: only bytes that a caller gave are written.
//!
//! Each collective call is a future, and only [`storage`] touches the file, so the simulator runs
//! this code with injected faults.

mod batch;
mod direct;
mod error;
mod file;
mod handle;
mod hints;
mod memory;
mod mode;
mod name;
mod open;
mod operation;
mod pointer;
mod representation;
mod scratch;
pub mod storage;
mod team;
mod two_phase;
mod view;
mod worker;
mod workspace;

pub use file::{Displacement, File, Whence};
pub use memory::Direction;
pub use mode::AccessMode;
pub use operation::{Access, Position};
pub use representation::Conversion;
pub use view::View;
pub use workspace::Workspace;

/// The value in a mutex that no panic can leave inconsistent.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
