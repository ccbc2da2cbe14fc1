//! What is particular to the standard's interface, besides its constants (MPI 5.0, chapter 20).

use std::ffi::c_int;

use crate::abi::{
    DATATYPE_NUMBERS, Handle, MPI_ABI_SUBVERSION, MPI_ABI_VERSION, MPI_Datatype, MPI_SUCCESS,
};

pub const STANDARD_ABI: Option<[c_int; 2]> = Some([MPI_ABI_VERSION, MPI_ABI_SUBVERSION]);

/// A status is aligned only as an `int`, so the length is not a `usize`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct MPI_Status {
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
    cancelled: c_int,
    bytes: [u8; 8],
    reserved: [c_int; 2],
}

impl MPI_Status {
    #[inline]
    pub const fn new(source: c_int, tag: c_int, bytes: usize, cancelled: bool) -> Self {
        let (cancelled, bytes) = (cancelled as c_int, bytes.to_ne_bytes());
        Self { source, tag, error: MPI_SUCCESS, cancelled, bytes, reserved: [0; 2] }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        usize::from_ne_bytes(self.bytes)
    }

    pub fn cancelled(&self) -> bool {
        self.cancelled != 0
    }
}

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

pub fn initialize() {}
