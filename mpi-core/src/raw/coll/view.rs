//! Memory that a collective may use, with all of the pointer arithmetic on it.

use std::ops::Range;

use oxmpi_btl::{Combine, RawBytes, RawBytesMut};
use oxmpi_datatype::{Datatype, Op};
use oxmpi_pml::{Side, Sink, Source};

use crate::raw::Buffer;

pub(super) const BYTE: &Datatype = &Datatype::BYTE;

/// Elements that stay valid for `'a`. Making one is unsafe, and slicing it is checked.
///
/// Views may alias, as MPI's buffers do. The algorithms keep two rules: they never write what the
/// caller gave them to send, and never write what an unfinished transfer is using.
#[derive(Clone, Copy)]
pub(super) struct View<'a>(Buffer<'a>);

impl<'a> View<'a> {
    pub(super) const EMPTY: Self =
        Self(Buffer { base: std::ptr::dangling_mut(), count: 0, datatype: BYTE });

    /// # Safety
    /// For `'a` the elements are readable and nothing else writes them. If the view is to receive,
    /// they are writable and nothing else reads them. Their length in bytes fits an `isize`.
    #[inline]
    pub(super) unsafe fn new(base: *mut u8, count: usize, datatype: &'a Datatype) -> Self {
        Self(Buffer { base, count, datatype })
    }

    #[inline]
    pub(super) fn count(self) -> usize {
        self.0.count
    }

    #[inline]
    pub(super) fn datatype(self) -> &'a Datatype {
        self.0.datatype
    }

    /// The length in bytes, when packed.
    #[inline]
    pub(super) fn len(self) -> usize {
        self.0.count * self.0.datatype.size()
    }

    /// Whether two views of one type start at the same element.
    #[inline]
    pub(super) fn is(self, other: View<'_>) -> bool {
        self.0.base == other.0.base
    }

    /// Some of the elements.
    #[inline]
    pub(super) fn slice(self, elements: Range<usize>) -> Self {
        assert!(elements.start <= elements.end && elements.end <= self.0.count);
        let offset = (elements.start as isize).wrapping_mul(self.0.datatype.extent());
        Self(Buffer { base: self.0.base.wrapping_offset(offset), count: elements.len(), ..self.0 })
    }

    /// The address of the first byte, if the bytes are one run.
    #[inline]
    pub(super) fn start(self) -> Option<*mut u8> {
        Some(self.0.base.wrapping_offset(self.0.datatype.contiguous_at(self.0.count)?))
    }

    /// Whether two views surely share memory. Scattered ones may interleave, so it takes a common
    /// start and type to be sure of those.
    #[inline]
    pub(super) fn overlaps(self, other: View<'_>) -> bool {
        let shared = match (self.start(), other.start()) {
            (Some(ours), Some(theirs)) => {
                ours < theirs.wrapping_add(other.len()) && theirs < ours.wrapping_add(self.len())
            }
            _ => self.is(other) && std::ptr::eq(self.0.datatype, other.0.datatype),
        };
        shared && self.len() > 0 && other.len() > 0
    }

    /// The same memory as bytes, if it is one run.
    #[inline]
    pub(super) fn as_bytes(self) -> Option<Self> {
        Some(Self(Buffer { base: self.start()?, count: self.len(), datatype: BYTE }))
    }

    #[inline]
    pub(super) fn source(self) -> Source {
        self.0.source()
    }

    #[inline]
    pub(super) fn sink(self) -> Sink {
        self.0.sink()
    }

    /// A sink that stores here what arrives, combined with `other`. A datatype has a `kernel` only
    /// if its arrays are one run from their base.
    #[inline]
    pub(super) fn combining(self, kernel: Combine, other: View<'_>, arriving: Side) -> Sink {
        debug_assert!(self.count() == other.count() && self.start() == Some(self.0.base));
        Sink::combining(self.0.base, self.len(), kernel, other.0.base, arriving)
    }

    /// Replaces each element by `left ∘ element`.
    pub(super) fn apply(self, op: &Op, left: View<'_>) {
        assert_eq!(self.count(), left.count());
        if self.len() > 0 {
            // SAFETY: both views are valid, and a reduction's views all have its one datatype.
            unsafe { op.apply(left.0.base, self.0.base, self.0.count, self.0.datatype) }
        }
    }

    /// Copies from a view of the same length, which may have another type or be this very one.
    #[inline]
    pub(super) fn copy_from(self, from: View<'_>) {
        let len = self.len();
        assert_eq!(len, from.len());
        match (from.start(), self.start()) {
            (Some(from), Some(to)) if from == to => {}
            // SAFETY: both are valid for `len` bytes, and MPI forbids buffers to overlap in part.
            (Some(from), Some(to)) => unsafe {
                RawBytesMut::new(to, len).put(RawBytes::new(from, len));
            },
            _ => self.copy_scattered(from),
        }
    }

    fn copy_scattered(self, from: View<'_>) {
        let (Self(to), View(from)) = (self, from);
        if to.base != from.base || !std::ptr::eq(to.datatype, from.datatype) {
            // SAFETY: both views are valid, and are of one length.
            unsafe {
                oxmpi_datatype::copy(
                    from.base,
                    from.count,
                    from.datatype,
                    to.base,
                    to.count,
                    to.datatype,
                )
            }
            .expect("the lengths are equal");
        }
    }

    /// Reads bytes that were written as integers.
    pub(super) fn read(self, bytes: &mut [u8]) {
        // SAFETY: the slice is borrowed for the whole copy.
        unsafe { View::new(bytes.as_mut_ptr(), bytes.len(), BYTE) }.copy_from(self);
    }

    pub(super) fn write(self, bytes: &[u8]) {
        // SAFETY: the slice is borrowed for the whole copy, and only read.
        self.copy_from(unsafe { View::new(bytes.as_ptr().cast_mut(), bytes.len(), BYTE) });
    }
}
