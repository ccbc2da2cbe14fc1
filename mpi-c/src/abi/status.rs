//! What is done with a status, whatever its layout.

use std::ffi::c_int;
use std::mem::offset_of;

use oxmpi_core::ANY_TAG;

use super::constants::*;
use crate::interface::MPI_Status;

#[allow(non_camel_case_types, reason = "it is C's name")]
pub type MPI_F08_status = MPI_Status;

// Converting a status between languages only copies it.
const _: () = {
    const INT: usize = size_of::<MPI_Fint>();
    assert!(size_of::<MPI_Status>() == MPI_F_STATUS_SIZE as usize * INT);
    assert!(offset_of!(MPI_Status, source) == MPI_F_SOURCE as usize * INT);
    assert!(offset_of!(MPI_Status, tag) == MPI_F_TAG as usize * INT);
    assert!(offset_of!(MPI_Status, error) == MPI_F_ERROR as usize * INT);
};

/// Exchanges the interface's wildcard with the core's, and so translates a tag in either direction.
#[inline(always)]
pub const fn translate_tag(tag: c_int) -> c_int {
    if tag == MPI_ANY_TAG {
        ANY_TAG
    } else if tag == ANY_TAG {
        MPI_ANY_TAG
    } else {
        tag
    }
}

impl MPI_Status {
    /// The status of a null or inactive request.
    pub const EMPTY: Self = Self::new(MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);

    /// The same source, tag and error with another length and cancellation.
    pub fn with(self, bytes: usize, cancelled: bool) -> Self {
        let mut changed = Self::new(self.source, self.tag, bytes, cancelled);
        changed.error = self.error;
        changed
    }

    /// Copies all but the error field, which only calls that complete several requests may change
    /// (MPI 4.1, section 3.2.5).
    ///
    /// # Safety
    /// `place` is valid for writes.
    #[inline(always)]
    pub unsafe fn write_keeping_error(self, place: *mut Self) {
        const ERROR: usize = offset_of!(MPI_Status, error);
        const AFTER: usize = ERROR + size_of::<c_int>();
        let (from, to) = ((&raw const self).cast::<u8>(), place.cast::<u8>());
        // SAFETY: both ranges are inside a status, and the caller vouches for `place`.
        unsafe {
            to.copy_from_nonoverlapping(from, ERROR);
            to.add(AFTER).copy_from_nonoverlapping(from.add(AFTER), size_of::<Self>() - AFTER);
        }
    }
}
