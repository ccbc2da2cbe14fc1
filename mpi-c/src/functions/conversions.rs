//! Handles in Fortran, which are the same integers as in C.

use crate::abi::{Handle, MPI_File, MPI_Fint};

pub fn to_fortran(handle: impl Handle) -> MPI_Fint {
    handle.bits()
}

pub fn from_fortran<H: Handle>(handle: MPI_Fint) -> H {
    H::from_bits(handle)
}

/// No file can be opened, so the only handle is the null one.
pub fn file_c2f(_: MPI_File) -> MPI_Fint {
    0
}

pub fn file_f2c(_: MPI_Fint) -> MPI_File {
    std::ptr::null_mut()
}
