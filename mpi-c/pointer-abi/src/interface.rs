//! What `abi` needs of an interface, to match `declarations.h`.

use std::ffi::c_int;
use std::ptr;

use crate::abi::{DATATYPE_NAMES, MPI_Comm, MPI_Datatype, MPI_SUCCESS};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct MPI_Status {
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
    cancelled: c_int,
    bytes: usize,
}

impl MPI_Status {
    pub const fn new(source: c_int, tag: c_int, bytes: usize, cancelled: bool) -> Self {
        Self { source, tag, error: MPI_SUCCESS, cancelled: cancelled as c_int, bytes }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn cancelled(&self) -> bool {
        self.cancelled != 0
    }
}

pub const DATATYPE_SLOTS: usize = DATATYPE_NAMES.len();

pub fn datatype_slot(handle: MPI_Datatype) -> usize {
    DATATYPE_NAMES.iter().position(|&(_, known)| known == handle).unwrap_or(DATATYPE_SLOTS)
}

pub const fn slot_of_named(index: usize) -> usize {
    index
}

pub fn unweighted() -> *const c_int {
    ptr::without_provenance(2)
}

pub fn weights_empty() -> *const c_int {
    ptr::without_provenance(3)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn copy_attribute(
    _: MPI_Comm,
    _: c_int,
    _: *mut u8,
    value: usize,
    copy: &mut usize,
    flag: &mut c_int,
) -> c_int {
    (*copy, *flag) = (value, 1);
    MPI_SUCCESS
}
