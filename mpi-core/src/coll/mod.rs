//! Collective operations.
//!
//! A [`Call`] passes through three stages. `prepare` checks its arguments and turns them into
//! views of memory. The `table` chooses an `algorithm`, which is an `async fn` over point-to-point
//! steps. `entry` polls that on the stack, or hands it to the progress engine.
//!
//! Every message of one call has the call's number as its tag, and a signature that says what the
//! call is, so ranks that disagree never consume each other's data.

mod algorithm;
mod batch;
mod call;
mod entry;
mod kept;
mod nodes;
mod parts;
mod prepare;
mod reducer;
mod rounds;
mod scratch;
mod signature;
mod table;
mod team;
mod tree;
mod view;

pub use call::{Blocks, Call, Datatypes, Numbers, Reduction, Root};
pub(super) use entry::{call_number, run_split};
pub use entry::{reduce_local, run};
pub(super) use signature::CREATION;
pub use signature::describe;
#[cfg(feature = "simulation")]
pub use table::forcing::{Forcing, MOST_ALGORITHMS, algorithm_names};

/// What the collectives keep for one runtime.
#[derive(Default)]
pub struct Workspace {
    pool: scratch::Pool,
    /// Overrides the selection table.
    #[cfg(feature = "simulation")]
    pub forcing: Forcing,
}
