//! A buffer as MPI describes one.

use oxmpi_datatype::Datatype;
use oxmpi_pml::{Sink, Source};

/// `count` elements of `datatype`, whose displacements count from `base`.
///
/// Whoever makes one has checked that its length fits an `isize`.
#[derive(Clone, Copy, Debug)]
pub struct Buffer<'a> {
    /// The address of the first element. It may be null, as `MPI_BOTTOM` is.
    pub base: *mut u8,
    /// The number of elements.
    pub count: usize,
    /// Their type.
    pub datatype: &'a Datatype,
}

impl Buffer<'_> {
    /// Its packed length in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.count * self.datatype.size()
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its first byte and its length, if its bytes are one run.
    #[inline(always)]
    pub fn run(&self) -> Option<(*mut u8, usize)> {
        Some((self.base.wrapping_offset(self.datatype.contiguous_at(self.count)?), self.len()))
    }

    /// It as the data of a send, which the datatype, or a clone of it, must outlive.
    #[inline]
    pub fn source(&self) -> Source {
        match self.run() {
            Some((start, len)) => Source::bytes(start, len),
            None => Source::scattered(self.base, self.len(), self.datatype.layout()),
        }
    }

    /// It as the room of a receive, which the datatype, or a clone of it, must outlive.
    #[inline]
    pub fn sink(&self) -> Sink {
        match self.run() {
            Some((start, len)) => Sink::bytes(start, len),
            None => Sink::scattered(self.base, self.len(), self.datatype.layout()),
        }
    }

    /// What must be kept for as long as its source or sink is in use.
    #[inline]
    pub fn keep_alive(&self) -> Option<Datatype> {
        self.datatype.contiguous_at(self.count).is_none().then(|| self.datatype.clone())
    }
}
