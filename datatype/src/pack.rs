//! Whole buffers: packing, unpacking, and copying from one type to another.

use std::mem::MaybeUninit;

use oxmpi_btl::{RawBytes, RawBytesMut};

use crate::Datatype;
use crate::error::{Result, check_room};

/// Holds packed data between two layouts. It is small enough to stay in the L1 cache.
#[repr(align(64))]
pub(crate) struct StagingBuffer([MaybeUninit<u8>; Self::LEN]);

impl StagingBuffer {
    pub const LEN: usize = 4096;

    #[inline]
    pub fn new() -> Self {
        Self([MaybeUninit::uninit(); Self::LEN])
    }

    /// Packs `len` bytes from `offset` on, and says where they are.
    ///
    /// # Safety
    /// The data that packs to those bytes is readable.
    #[inline]
    pub unsafe fn fill(
        &mut self,
        datatype: &Datatype,
        base: *const u8,
        offset: usize,
        len: usize,
    ) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { datatype.layout().pack(base, offset, (&mut self.0[..len]).into()) };
        self.0.as_mut_ptr().cast()
    }
}

impl Datatype {
    /// Packs `count` elements at `base` into the front of `out`, and says how many bytes they took.
    ///
    /// # Safety
    /// Their data is readable.
    pub unsafe fn pack(
        &self,
        base: *const u8,
        count: usize,
        mut out: RawBytesMut<'_>,
    ) -> Result<usize> {
        let len = self.packed_len(count)?;
        check_room(len, out.len())?;
        // SAFETY: `out` has `len` bytes, and the caller vouches for the data.
        unsafe { self.layout().pack(base, 0, RawBytesMut::new(out.as_mut_ptr(), len)) };
        Ok(len)
    }

    /// Unpacks `count` elements from the front of `packed`, and says how many bytes they took.
    ///
    /// # Safety
    /// Their data at `base` is writable, and nothing else uses it.
    pub unsafe fn unpack(
        &self,
        packed: RawBytes<'_>,
        base: *mut u8,
        count: usize,
    ) -> Result<usize> {
        let len = self.packed_len(count)?;
        check_room(len, packed.len())?;
        // SAFETY: `packed` has `len` bytes, and the caller vouches for the data.
        unsafe { self.layout().unpack(base, 0, RawBytes::new(packed.as_ptr(), len)) };
        Ok(len)
    }
}

/// Copies data as a message would, and returns its size in bytes. If the target is too small,
/// nothing is copied.
///
/// # Safety
/// The source's data is readable. The target's is writable, and nothing else uses it.
pub unsafe fn copy(
    from: *const u8,
    from_count: usize,
    from_type: &Datatype,
    to: *mut u8,
    to_count: usize,
    to_type: &Datatype,
) -> Result<usize> {
    let len = from_type.packed_len(from_count)?;
    check_room(len, to_type.packed_len(to_count)?)?;
    let source = from_type.contiguous_at(from_count).map(|at| from.wrapping_offset(at));
    let target = to_type.contiguous_at(to_count).map(|at| to.wrapping_offset(at));
    // SAFETY: both sides hold at least `len` bytes of data, for which the caller vouches.
    unsafe {
        match (source, target) {
            _ if len == 0 => {}
            (Some(source), Some(target)) => {
                RawBytesMut::new(target, len).put(RawBytes::new(source, len));
            }
            (Some(source), None) => to_type.layout().unpack(to, 0, RawBytes::new(source, len)),
            (None, Some(target)) => from_type.layout().pack(from, 0, RawBytesMut::new(target, len)),
            (None, None) => {
                let mut stage = StagingBuffer::new();
                for offset in (0..len).step_by(StagingBuffer::LEN) {
                    let piece = StagingBuffer::LEN.min(len - offset);
                    let packed = stage.fill(from_type, from, offset, piece);
                    to_type.layout().unpack(to, offset, RawBytes::new(packed, piece));
                }
            }
        }
    }
    Ok(len)
}
