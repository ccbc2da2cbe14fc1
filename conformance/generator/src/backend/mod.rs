//! The two ways to make a program's calls: oxmpi's safe API, or any MPI's C functions.

#[cfg(feature = "c")]
mod c;
#[cfg(feature = "safe")]
mod safe;

#[cfg(feature = "c")]
pub use c::with_world;
#[cfg(feature = "safe")]
pub use safe::with_world;

use crate::call::{Call, Completion, Creation, Form, Outcome};

pub enum Started<R> {
    Done(Outcome),
    Pending(R),
}

/// Dropping one frees it.
pub trait Communicator: Sized {
    type Request;

    fn rank(&self) -> usize;

    fn size(&self) -> usize;

    /// `None` for a rank that is left out.
    fn create(&self, creation: &Creation) -> Option<Self>;

    /// Joins this group, led by its rank 0, to the one led by `remote_leader` of `bridge`.
    fn create_inter(&self, bridge: &Self, remote_leader: usize) -> Self;

    fn start(&self, call: &Call, form: Form) -> Started<Self::Request>;

    /// The outcomes, in the order of the requests.
    fn complete(requests: Vec<Self::Request>, how: Completion) -> Vec<Outcome>;
}
