//! Data from the middle of an array on.

use oxmpi_btl::{Layout, RawBytes, RawBytesMut};

use crate::datatype::Datatype;

/// A datatype's layout without its first `skip` packed bytes.
pub struct Tail {
    /// The type of the whole array's items.
    pub datatype: Datatype,
    /// The packed bytes that are left out.
    pub skip: usize,
}

impl Layout for Tail {
    unsafe fn pack(&self, base: *const u8, offset: usize, out: RawBytesMut<'_>) {
        // SAFETY: the caller's promise.
        unsafe { self.datatype.layout().pack(base, self.skip + offset, out) }
    }

    unsafe fn unpack(&self, base: *mut u8, offset: usize, packed: RawBytes<'_>) {
        // SAFETY: the caller's promise.
        unsafe { self.datatype.layout().unpack(base, self.skip + offset, packed) }
    }
}
