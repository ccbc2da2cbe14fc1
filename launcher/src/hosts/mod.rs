//! Lists of hosts, from the command line, a file or a batch system.

mod allocation;
mod host;
pub mod hostfile;
pub mod rankfile;
pub mod slurm;

pub use allocation::{Allocation, allocation};
pub use host::{Host, HostOptions, is_local, parse_list, resolve_relative};
