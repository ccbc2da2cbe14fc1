//! The two ways in which interfaces represent handles: as an `int` and as a pointer.

use std::ffi::c_int;
use std::ptr;

/// The low bits of the handle of an object that the program made, which tell objects of one kind
/// apart.
pub const PAYLOAD_BITS: u32 = 26;

/// The C type of a handle.
pub trait Encoding: Copy + Eq {
    /// The handle as a number, whose low bits are any payload.
    fn word(self) -> usize;

    fn from_word(word: usize) -> Self;

    /// The bits above the payload in the handles of one kind, which no predefined handle has.
    fn prefix(null: Self, kind: u8) -> usize;

    /// The handle in Fortran, if that follows from its bits alone.
    fn as_fortran(self) -> Option<c_int>;

    /// The inverse of [`as_fortran`](Self::as_fortran).
    fn from_fortran(handle: c_int) -> Option<Self>;
}

/// MPICH's layout: two bits that say whether the handle is null, predefined or made by the program,
/// four for its kind, and the payload. Fortran has the same integers.
impl Encoding for c_int {
    #[inline(always)]
    fn word(self) -> usize {
        self.cast_unsigned() as usize
    }

    #[inline(always)]
    fn from_word(word: usize) -> Self {
        word as Self
    }

    #[inline(always)]
    fn prefix(null: Self, _: u8) -> usize {
        null.word() | 0b11 << 30
    }

    fn as_fortran(self) -> Option<c_int> {
        Some(self)
    }

    fn from_fortran(handle: c_int) -> Option<Self> {
        Some(handle)
    }
}

/// A handle that C declares as a pointer. A predefined one is a small number or an address. The
/// others have the top bit set, which no address of a program has, so a bad handle is never followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Pointer(pub *const u64);

// SAFETY: it points at nothing, or at a static that is never written.
unsafe impl Send for Pointer {}
// SAFETY: as above.
unsafe impl Sync for Pointer {}

impl Encoding for Pointer {
    #[inline(always)]
    fn word(self) -> usize {
        self.0.expose_provenance()
    }

    #[inline(always)]
    fn from_word(word: usize) -> Self {
        Self(ptr::with_exposed_provenance(word))
    }

    #[inline(always)]
    fn prefix(_: Self, kind: u8) -> usize {
        1 << 63 | usize::from(kind) << 32
    }

    fn as_fortran(self) -> Option<c_int> {
        None
    }

    fn from_fortran(_: c_int) -> Option<Self> {
        None
    }
}
