//! Memory that a collective may use, with all of the pointer arithmetic on it.

use std::hint::cold_path;
use std::ops::Range;

use oxmpi_btl::{Combine, RawBytes, RawBytesMut};
use oxmpi_datatype::{Datatype, Op};
use oxmpi_pml::{Side, Sink, Source};
use oxmpi_progress::Buffer;

/// Elements that stay valid for `'a`. Making one is unsafe, and slicing it is checked.
///
/// Views may alias, as MPI's buffers do. The algorithms keep two rules: they never write what the
/// caller gave them to send, and never write what an unfinished transfer is using.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    base: *mut u8,
    count: usize,
    datatype: &'a Datatype,
    /// The size of an element.
    size: usize,
    spacing: Spacing,
}

/// It fills a word, since copying round padding stalls store forwarding.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
enum Spacing {
    /// The elements lie end to end from the base, so the datatype has no more to tell.
    Dense,
    ByDatatype,
}

impl<'a> View<'a> {
    // SAFETY: there are no bytes.
    pub(crate) const EMPTY: Self = unsafe { Self::bytes(std::ptr::dangling_mut(), 0) };

    /// # Safety
    /// For `'a` the elements are readable and nothing else writes them. If the view is to receive,
    /// they are writable and nothing else reads them. Their length in bytes fits an `isize`.
    #[inline(always)]
    pub(crate) unsafe fn new(base: *mut u8, count: usize, datatype: &'a Datatype) -> Self {
        let is_dense = datatype.contiguous_at(usize::MAX) == Some(0);
        let spacing = if is_dense { Spacing::Dense } else { Spacing::ByDatatype };
        Self { base, count, datatype, size: datatype.size(), spacing }
    }

    /// # Safety
    /// As for [`new`](Self::new).
    #[inline(always)]
    pub(crate) const unsafe fn bytes(base: *mut u8, count: usize) -> Self {
        const BYTE: &Datatype = &Datatype::BYTE;
        Self { base, count, datatype: BYTE, size: 1, spacing: Spacing::Dense }
    }

    /// As many elements of the same type, somewhere else.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    #[inline(always)]
    pub(crate) unsafe fn moved_to(self, base: *mut u8) -> Self {
        Self { base, ..self }
    }

    #[inline]
    pub(crate) fn count(self) -> usize {
        self.count
    }

    #[inline]
    pub(crate) fn datatype(self) -> &'a Datatype {
        self.datatype
    }

    #[inline(always)]
    pub(crate) fn is_dense(self) -> bool {
        self.spacing == Spacing::Dense
    }

    /// The length in bytes, when packed.
    #[inline]
    pub(crate) fn len(self) -> usize {
        self.count * self.size
    }

    /// Whether two views of one type start at the same element.
    #[inline]
    pub(crate) fn is(self, other: View<'_>) -> bool {
        self.base == other.base
    }

    /// Some of the elements.
    #[inline(always)]
    pub(crate) fn slice(self, elements: Range<usize>) -> Self {
        assert!(elements.start <= elements.end && elements.end <= self.count);
        let extent = if self.is_dense() { self.size as isize } else { self.datatype.extent() };
        let base = self.base.wrapping_offset((elements.start as isize).wrapping_mul(extent));
        Self { base, count: elements.end - elements.start, ..self }
    }

    /// The address of the first byte, if the bytes are one run.
    #[inline(always)]
    pub(crate) fn start(self) -> Option<*mut u8> {
        if self.is_dense() {
            return Some(self.base);
        }
        cold_path();
        Some(self.base.wrapping_offset(self.datatype.contiguous_at(self.count)?))
    }

    /// Whether two views surely share memory. Scattered ones may interleave, so it takes a common
    /// start and type to be sure of those.
    #[inline(always)]
    pub(crate) fn overlaps(self, other: View<'_>) -> bool {
        let shared = match (self.start(), other.start()) {
            (Some(ours), Some(theirs)) => {
                ours < theirs.wrapping_add(other.len()) && theirs < ours.wrapping_add(self.len())
            }
            _ => self.is(other) && std::ptr::eq(self.datatype, other.datatype),
        };
        shared && self.len() > 0 && other.len() > 0
    }

    /// The same memory as bytes, if it is one run.
    #[inline]
    pub(crate) fn as_bytes(self) -> Option<Self> {
        // SAFETY: these are the bytes of this view.
        Some(unsafe { Self::bytes(self.start()?, self.len()) })
    }

    fn buffer(self) -> Buffer<'a> {
        Buffer { base: self.base, count: self.count, datatype: self.datatype }
    }

    #[inline(always)]
    pub(crate) fn source(self) -> Source {
        if self.is_dense() { Source::bytes(self.base, self.len()) } else { self.buffer().source() }
    }

    #[inline(always)]
    pub(crate) fn sink(self) -> Sink {
        if self.is_dense() { Sink::bytes(self.base, self.len()) } else { self.buffer().sink() }
    }

    /// A sink that stores here what arrives, combined with `other`. Only a dense datatype has a
    /// `kernel`.
    #[inline(always)]
    pub(crate) fn combining(self, kernel: Combine, other: View<'_>, arriving: Side) -> Sink {
        debug_assert!(self.is_dense() && self.count == other.count);
        Sink::combining(self.base, self.len(), kernel, other.base, arriving)
    }

    /// As [`apply`](Self::apply), with the operation's kernel for this datatype.
    #[inline(always)]
    pub(crate) fn combine(self, kernel: Combine, left: View<'_>) {
        assert!(self.is_dense() && self.len() == left.len());
        #[cfg(feature = "meter")]
        crate::meter::with(|meter| meter.copied(self.len()));
        if self.len() > 0 {
            // SAFETY: both views are valid for this length, and a kernel may work in place.
            unsafe { kernel(left.base, self.base, self.base, self.len()) }
        }
    }

    /// Replaces each element by `left ∘ element`.
    pub(crate) fn apply(self, op: &Op, left: View<'_>) {
        assert_eq!(self.count, left.count);
        if self.len() > 0 {
            // SAFETY: both views are valid, and a reduction's views all have its one datatype.
            unsafe { op.apply(left.base, self.base, self.count, self.datatype) }
        }
    }

    /// Copies from a view of the same length, which may have another type or be this very one.
    #[inline(always)]
    pub(crate) fn copy_from(self, from: View<'_>) {
        let len = self.len();
        assert!(len == from.len());
        #[cfg(feature = "meter")]
        if !self.is(from) {
            crate::meter::with(|meter| meter.copied(len));
        }
        match (from.start(), self.start()) {
            (Some(from), Some(to)) if from == to => {}
            // SAFETY: both are valid for `len` bytes, and MPI forbids buffers to overlap in part.
            (Some(from), Some(to)) => unsafe {
                RawBytesMut::new(to, len).put(RawBytes::new(from, len));
            },
            _ if self.is(from) && std::ptr::eq(self.datatype, from.datatype) => {}
            // SAFETY: as above.
            _ => unsafe { copy_scattered(from.buffer(), self.buffer()) },
        }
    }

    /// Copies a block that may be shorter than this view, and leaves the rest as it is.
    #[inline(always)]
    pub(crate) fn copy_prefix(self, from: View<'_>) {
        if self.len() == from.len() { self.copy_from(from) } else { self.copy_shorter(from) }
    }

    #[cold]
    fn copy_shorter(self, from: View<'_>) {
        assert!(from.len() < self.len());
        let is_in_place = match (from.start(), self.start()) {
            (Some(from), Some(to)) => from == to,
            _ => self.is(from) && std::ptr::eq(self.datatype, from.datatype),
        };
        if !is_in_place {
            // SAFETY: both are valid, and MPI forbids buffers to overlap in part.
            unsafe { copy_scattered(from.buffer(), self.buffer()) }
        }
    }

    /// Reads bytes that were written as integers.
    pub(crate) fn read(self, bytes: &mut [u8]) {
        // SAFETY: the slice is borrowed for the whole copy.
        unsafe { View::bytes(bytes.as_mut_ptr(), bytes.len()) }.copy_from(self);
    }

    pub(crate) fn write(self, bytes: &[u8]) {
        // SAFETY: the slice is borrowed for the whole copy, and only read.
        self.copy_from(unsafe { View::bytes(bytes.as_ptr().cast_mut(), bytes.len()) });
    }
}

/// # Safety
/// Both buffers are valid, and do not overlap.
#[inline(never)]
unsafe fn copy_scattered(from: Buffer<'_>, to: Buffer<'_>) {
    let Buffer { base, count, datatype } = from;
    // SAFETY: the caller's promise.
    unsafe { oxmpi_datatype::copy(base, count, datatype, to.base, to.count, to.datatype) }
        .expect("the data fits");
}
