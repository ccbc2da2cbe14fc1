//! All of MPI's logic, untyped and unsafe: what the safe API and the C library are both built on.
//!
//! This crate is not part of the stable API.

mod attribute;
mod buffer;
pub mod coll;
mod comm;
mod diagnosis;
mod error;
mod group;
mod info;
mod p2p;
mod request;
mod runtime;
#[cfg(feature = "simulation")]
pub mod simulation;
mod startup;
mod topology;

pub use attribute::{AttributeCallbacks, AttributeKey, AttributeValue, Attributes};
pub use buffer::Buffer;
pub use comm::{Comm, Communicators, Purpose, SplitType};
pub use error::{Error, ErrorKind, Result};
pub use group::{Comparison, Group, RankRange};
pub use info::Info;
pub use oxmpi_pml::{Label, Side, Sink, Source, Stats, Traffic};
pub use p2p::{ANY_TAG, Address, BSEND_OVERHEAD, MAX_TAG, Message, Mode, Peer, SendBuffer};
pub use request::{Completion, Generalized, Request, Status};
pub use runtime::{Runtime, ThreadLevel, Transfer};
pub use startup::{all_settings, check_settings, describe_transports, unknown_settings};
pub use topology::{Cartesian, DistGraph, Graph, Neighbors, Topology, TopologyKind, dims_create};
