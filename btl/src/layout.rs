//! How scattered data is packed straight into frames, and out of them.

use crate::bytes::{RawBytes, RawBytesMut};

/// Maps between data in memory and its packed form, starting at any byte of the latter.
pub trait Layout: Send + Sync {
    /// Fills `out` with the packed bytes from `offset` on, of the data based at `base`.
    ///
    /// # Safety
    /// The memory that those packed bytes stand for is readable.
    unsafe fn pack(&self, base: *const u8, offset: usize, out: RawBytesMut<'_>);

    /// Scatters `packed`, the packed bytes from `offset` on, into the data based at `base`.
    ///
    /// # Safety
    /// The memory that those packed bytes stand for is writable, and nothing else uses it.
    unsafe fn unpack(&self, base: *mut u8, offset: usize, packed: RawBytes<'_>);
}

/// Combines `len` bytes of elements: `out[i] = left[i] ∘ right[i]`. It runs no user code.
///
/// No pointer need be aligned. `out` may equal either input, but not otherwise overlap it. The
/// element's size divides [`COMBINE_UNIT`]. A part of an element at the end is left alone.
pub type Combine = unsafe fn(left: *const u8, right: *const u8, out: *mut u8, len: usize);

/// Messages are cut into frames only at multiples of this, so that each can be combined alone.
pub const COMBINE_UNIT: usize = 64;
