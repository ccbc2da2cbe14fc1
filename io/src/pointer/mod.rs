//! The shared file pointer (MPI 4.1, 14.4.4), which needs no file of its own.
//!
//! It is a counter in rank 0's memory. Ranks of that node map it, and add to it themselves. If any
//! rank cannot, a task on rank 0 adds for it.

mod counter;
mod shared;

pub(crate) use counter::{Address, Counter, Counters};
pub(crate) use shared::SharedPointer;
