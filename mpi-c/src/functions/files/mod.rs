//! MPI-IO (MPI 4.1, chapter 14).

mod access;
mod errors;
mod manipulation;
mod representation;

pub use access::*;
pub use errors::*;
pub use manipulation::*;
pub use representation::register_datarep;
