//! How scattered data is packed straight into frames, and out of them.

use crate::bytes::{RawBytes, RawBytesMut};

/// Maps between data in memory and its packed form, starting at any byte of the latter.
pub trait Layout: Send + Sync + HasCopier {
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

/// One [`Layout`] type's `unpack`, or else `pack`, of `len` packed bytes. It has C's calling convention,
/// as [`Combine`] does, because the engine that calls it may come from another compiler.
pub type Copier = unsafe extern "C" fn(
    layout: *const (),
    unpacks: bool,
    base: *mut u8,
    offset: usize,
    packed: *mut u8,
    len: usize,
);

/// Every [`Layout`] has this.
pub trait HasCopier {
    /// The function that takes this layout's address.
    fn copier(&self) -> Copier;
}

impl<L: Layout> HasCopier for L {
    #[inline]
    fn copier(&self) -> Copier {
        unsafe extern "C" fn copy<L: Layout>(
            layout: *const (),
            unpacks: bool,
            base: *mut u8,
            offset: usize,
            packed: *mut u8,
            len: usize,
        ) {
            // SAFETY: the caller gives a live `L`, and keeps to the contract of its method.
            unsafe {
                let layout = &*layout.cast::<L>();
                match unpacks {
                    true => layout.unpack(base, offset, RawBytes::new(packed, len)),
                    false => layout.pack(base, offset, RawBytesMut::new(packed, len)),
                }
            }
        }
        copy::<L>
    }
}

/// Combines `len` bytes of elements: `out[i] = left[i] ∘ right[i]`. It runs no user code.
///
/// No pointer need be aligned. `out` may equal either input, but not otherwise overlap it. The
/// element's size divides [`COMBINE_UNIT`]. A part of an element at the end is left alone.
pub type Combine =
    unsafe extern "C" fn(left: *const u8, right: *const u8, out: *mut u8, len: usize);

/// Messages are cut into frames only at multiples of this, so that each can be combined alone.
pub const COMBINE_UNIT: usize = 64;
