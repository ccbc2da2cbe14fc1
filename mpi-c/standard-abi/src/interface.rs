//! What is particular to the standard's interface, besides its constants (MPI 5.0, chapter 20).

use std::ffi::c_int;

use crate::abi::{DATATYPE_NUMBERS, Handle, MPI_ABI_SUBVERSION, MPI_ABI_VERSION, MPI_Datatype};

pub const STANDARD_ABI: Option<[c_int; 2]> = Some([MPI_ABI_VERSION, MPI_ABI_SUBVERSION]);
pub const OTHER_SPLITS: &[(i32, Option<oxmpi_core::SplitType>)] = &[];

#[allow(non_camel_case_types, reason = "it is C's name")]
pub type MPI_Status = crate::status::Status<2>;

/// The predefined datatypes differ in their low byte.
pub const DATATYPE_SLOTS: usize = 256;

#[inline(always)]
pub fn datatype_slot(handle: MPI_Datatype) -> usize {
    handle.word() % DATATYPE_SLOTS
}

pub const fn slot_of_named(index: usize) -> usize {
    DATATYPE_NUMBERS[index] as usize % DATATYPE_SLOTS
}

pub fn unweighted() -> *const c_int {
    std::ptr::without_provenance(10)
}

pub fn weights_empty() -> *const c_int {
    std::ptr::without_provenance(11)
}

pub fn all_handles() -> usize {
    1
}

pub fn initialize() {}
