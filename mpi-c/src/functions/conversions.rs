//! Handles in Fortran.

use crate::abi::{Handle, MPI_Fint};

pub fn to_fortran(handle: impl Handle) -> MPI_Fint {
    handle.to_fortran()
}

pub fn from_fortran<H: Handle>(handle: MPI_Fint) -> H {
    H::from_fortran(handle)
}
