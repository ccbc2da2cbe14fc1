//! The tool information interface (MPI 4.1, section 15.3), as a view of what oxmpi has anyway.
//!
//! Settings and tuning parameters are control variables, and the counters of `mpirun --stats` are
//! performance variables. There are no enumerations, events or sources of events.

mod categories;
mod control;
mod performance;
mod state;

use std::ffi::c_int;

pub use categories::*;
pub use control::*;
pub use performance::*;
pub use state::{t_finalize, t_init_thread};

use crate::boundary::{Out, Result};

/// The number of things of a kind that there are none of.
pub fn none(count: Out<c_int>) -> Result {
    state::with(|_| count.give(0))
}

/// A call about one such thing.
pub fn nothing(code: c_int) -> Result {
    state::with(|_| Err(state::refusal(code)))
}
