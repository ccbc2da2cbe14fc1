//! The inner loops: copying many blocks of one length, with that length chosen outside the loop.
//!
//! Each function asks that its blocks be valid: with `PACK`, readable at `data` and writable at
//! `packed`, and otherwise the reverse.

use std::ptr;

use oxmpi_btl::{RawBytes, RawBytesMut};

#[inline(always)]
unsafe fn exactly<const PACK: bool>(data: *mut u8, packed: *mut u8, len: usize) {
    let (from, to) = if PACK { (data, packed) } else { (packed, data) };
    // SAFETY: the caller's promise.
    unsafe { ptr::copy_nonoverlapping(from, to, len) }
}

#[inline(always)]
unsafe fn long<const PACK: bool>(data: *mut u8, packed: *mut u8, len: usize) {
    let (from, to) = if PACK { (data, packed) } else { (packed, data) };
    // SAFETY: the caller's promise.
    unsafe { RawBytesMut::new(to, len).put(RawBytes::new(from, len)) }
}

/// Copies `N..=2 * N` bytes as two moves that may overlap.
#[inline(always)]
unsafe fn both_ends<const PACK: bool, const N: usize>(data: *mut u8, packed: *mut u8, len: usize) {
    // SAFETY: `len >= N`, so both moves lie within the block.
    unsafe {
        exactly::<PACK>(data, packed, N);
        exactly::<PACK>(data.add(len - N), packed.add(len - N), N);
    }
}

/// Copies `count` blocks of `len` bytes. `place` gives each one's data and packed addresses.
#[inline(always)]
unsafe fn each<const PACK: bool>(
    len: usize,
    count: usize,
    place: impl Fn(usize) -> (*mut u8, *mut u8),
) {
    macro_rules! by {
        ($copy:expr, $len:expr) => {
            for index in 0..count {
                let (data, packed) = place(index);
                // SAFETY: the caller vouches for the block, and the arm suits its length.
                unsafe { $copy(data, packed, $len) }
            }
        };
    }
    match len {
        0 => {}
        1 => by!(exactly::<PACK>, 1),
        2..4 => by!(both_ends::<PACK, 2>, len),
        4 => by!(exactly::<PACK>, 4),
        5..8 => by!(both_ends::<PACK, 4>, len),
        8 => by!(exactly::<PACK>, 8),
        9..16 => by!(both_ends::<PACK, 8>, len),
        16 => by!(exactly::<PACK>, 16),
        17..=32 => by!(both_ends::<PACK, 16>, len),
        33..=64 => by!(both_ends::<PACK, 32>, len),
        _ => by!(long::<PACK>, len),
    }
}

#[inline(always)]
pub(super) unsafe fn one<const PACK: bool>(data: *mut u8, packed: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { each::<PACK>(len, 1, |_| (data, packed)) }
}

/// Copies blocks that lie `stride` bytes apart in the data, and `pitch` apart when packed.
pub(super) unsafe fn strided<const PACK: bool>(
    data: *mut u8,
    stride: isize,
    packed: *mut u8,
    pitch: usize,
    len: usize,
    count: usize,
) {
    let place = |index: usize| {
        let data = data.wrapping_offset(stride.wrapping_mul(index as isize));
        (data, packed.wrapping_add(index * pitch))
    };
    // SAFETY: the caller's promise.
    unsafe { each::<PACK>(len, count, place) }
}

/// Copies blocks that lie at `displacements` from `base`, in units of `scale` bytes, and end to end
/// when packed.
pub(super) unsafe fn gathered<const PACK: bool>(
    base: *mut u8,
    displacements: &[isize],
    scale: isize,
    packed: *mut u8,
    len: usize,
) {
    let place = |index: usize| {
        let data = base.wrapping_offset(displacements[index].wrapping_mul(scale));
        (data, packed.wrapping_add(index * len))
    };
    // SAFETY: the caller's promise.
    unsafe { each::<PACK>(len, displacements.len(), place) }
}
