//! All of MPI's logic, untyped and unsafe: what the safe API and the C library are both built on.
//!
//! This module is not part of the stable API.

mod attribute;
mod comm;
mod group;
mod info;
mod runtime;
mod topology;

pub use attribute::{AttributeCallbacks, AttributeKey, AttributeValue, Attributes};
pub use comm::{Comm, Communicators};
pub use group::{Comparison, Group, RankRange};
pub use info::Info;
pub use runtime::Runtime;
pub use topology::{Cartesian, DistGraph, Graph, Neighbors, Topology, TopologyKind, dims_create};
