//! The layout of a status.

use std::ffi::c_int;

use super::{MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_SUCCESS};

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

pub type MPI_F08_status = MPI_Status;

impl MPI_Status {
    /// The status of a null or inactive request.
    pub const EMPTY: Self = Self::new(MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);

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

    pub fn with_bytes(self, bytes: usize) -> Self {
        Self { error: self.error, ..Self::new(self.source, self.tag, bytes, self.cancelled()) }
    }

    pub fn with_cancelled(self, cancelled: bool) -> Self {
        Self { error: self.error, ..Self::new(self.source, self.tag, self.bytes(), cancelled) }
    }

    /// Copies all but the error field, which only calls that complete several requests may change.
    ///
    /// # Safety
    /// `place` is valid for writes.
    #[inline]
    pub unsafe fn write_keeping_error(self, place: *mut Self) {
        const LENGTH: usize = std::mem::offset_of!(MPI_Status, error);
        // SAFETY: the error field is the last, and the caller vouches for `place`.
        unsafe { place.cast::<u8>().copy_from_nonoverlapping((&raw const self).cast(), LENGTH) }
    }
}
