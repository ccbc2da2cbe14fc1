//! The layout of a status, which Open MPI's differs from only in its length.

use std::ffi::c_int;

use crate::abi::MPI_SUCCESS;

/// A status is aligned only as an `int`, so the length is not a `usize`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Status<const RESERVED: usize> {
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
    cancelled: c_int,
    bytes: [u8; 8],
    reserved: [c_int; RESERVED],
}

impl<const RESERVED: usize> Status<RESERVED> {
    #[inline]
    pub const fn new(source: c_int, tag: c_int, bytes: usize, cancelled: bool) -> Self {
        let (cancelled, bytes) = (cancelled as c_int, bytes.to_ne_bytes());
        Self { source, tag, error: MPI_SUCCESS, cancelled, bytes, reserved: [0; RESERVED] }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        usize::from_ne_bytes(self.bytes)
    }

    pub fn cancelled(&self) -> bool {
        self.cancelled != 0
    }
}
