//! A rank's part in explaining a job that is stuck, slow or wrong.
//!
//! Nearly all of it runs on the way to sleep, or in finalize. A call that does not wait meets none
//! of it, except that a collective leaves two words in the [`History`](oxmpi_coll::History).

mod config;
mod leftovers;
mod monitor;
mod process;
mod registry;
mod reporter;
mod stall;
mod state;
mod timing;

pub(crate) use config::{Config, SETTINGS};
pub(crate) use monitor::Monitor;
pub use registry::ReportSource;
pub(crate) use registry::{Describe, Registry};
pub(crate) use reporter::Reporter;
