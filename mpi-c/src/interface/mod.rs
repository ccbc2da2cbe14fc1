//! What is particular to MPICH's binary interface, besides the tables in `interface/`.

mod datatypes;
mod status;
mod symbols;

pub use datatypes::{DATATYPE_SLOTS, datatype_slot, slot_of_named};
pub use status::MPI_Status;
pub use symbols::{all_handles, in_fortran, initialize, unweighted, weights_empty};

pub const STANDARD_ABI: Option<[i32; 2]> = None;
pub const OTHER_SPLITS: &[(i32, Option<oxmpi_core::SplitType>)] = &[];
