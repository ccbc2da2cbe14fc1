//! oxmpi's transport between the ranks of one node.
//!
//! The node's ranks share one segment with no name, so no crash leaves a file and `/dev/shm` does not
//! matter. In it each rank has one queue that all others may write, and a few *rings* that it lends to
//! its busiest senders, so the node's memory grows with ranks and not with pairs.
//!
//! # Cost
//! A frame of up to 56 bytes is one cache line, written by its sender and read by its receiver. On
//! a ring it takes no read-modify-write, fence or system call.

mod absence;
mod cells;
mod cma;
mod failure;
mod handover;
mod inbox;
mod limits;
mod mapping;
mod node_memory;
mod outbox;
mod queue;
mod random;
mod segment;
mod selector;
mod sleep_flag;
mod sync;
mod transport;
mod wake;

pub use cma::Process;
pub use handover::{Host, Offer};
pub use node_memory::{NodeMemory, Share};
pub use transport::{Node, Shm};

use oxmpi_btl::Fault;
use oxmpi_btl::settings::{Setting, Settings};

/// The settings of this transport.
pub const SETTINGS: &[Setting] = &[cma::SETTING];

/// Checks the values of [`SETTINGS`].
pub fn check_settings(settings: &Settings) -> Result<(), Fault> {
    Ok(settings.switch(&cma::SETTING).map(drop)?)
}

/// Facts about the transport on this machine, or why it cannot be used.
pub fn describe(settings: &Settings) -> Result<Vec<String>, Fault> {
    check_settings(settings)?;
    Host::new(1)?;
    let per_rank = segment::Segment::len(1) >> 10;
    Ok(vec![
        format!("up to {per_rank} KiB for each rank, touched only as it is used"),
        cma::describe(),
    ])
}
