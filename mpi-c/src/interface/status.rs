//! The layout of a status.

use std::ffi::c_int;

use crate::abi::MPI_SUCCESS;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct MPI_Status {
    bytes_low: u32,
    /// The high half of the length, above a bit that says whether the request was cancelled.
    bytes_high_and_cancelled: u32,
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
}

impl MPI_Status {
    #[inline]
    pub const fn new(source: c_int, tag: c_int, bytes: usize, cancelled: bool) -> Self {
        let bytes_high_and_cancelled = ((bytes >> 32) as u32) << 1 | cancelled as u32;
        Self { bytes_low: bytes as u32, bytes_high_and_cancelled, source, tag, error: MPI_SUCCESS }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        (self.bytes_high_and_cancelled as usize >> 1) << 32 | self.bytes_low as usize
    }

    pub fn cancelled(&self) -> bool {
        self.bytes_high_and_cancelled & 1 == 1
    }
}
