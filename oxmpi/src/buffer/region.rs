//! A buffer with its type erased, and the checks that keep a call inside it.

use std::borrow::Cow;

use oxmpi_datatype::Datatype;

use crate::element::datatype_of;
use crate::{Element, Error, ErrorKind, Result, raw};

/// `count` items of a datatype, all within one borrowed buffer.
pub struct Region<'a> {
    base: *mut u8,
    count: usize,
    datatype: Cow<'a, Datatype>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The items are the elements of a slice.
    Slice,
    Scattered,
    /// It is to be written, but reaches some element twice.
    Overlapping,
    InPlace,
    /// It repeats its elements so often that no message could hold them.
    #[cfg(feature = "ndarray")]
    Oversized,
}

impl<'a> Region<'a> {
    #[inline]
    pub(crate) fn slice<T: Element>(first: *mut T, len: usize) -> Self {
        let datatype = Cow::Borrowed(datatype_of::<T>());
        Self { base: first.cast(), count: len, datatype, kind: Kind::Slice }
    }

    #[inline]
    pub(super) fn in_place<T: Element>() -> Self {
        Self { kind: Kind::InPlace, ..Self::slice(std::ptr::dangling_mut::<T>(), 0) }
    }

    #[inline]
    pub(super) fn scattered(base: *mut u8, count: usize, datatype: Cow<'a, Datatype>) -> Self {
        Self { base, count, datatype, kind: Kind::Scattered }
    }

    #[cfg(feature = "ndarray")]
    pub(super) fn oversized<T: Element>() -> Self {
        Self { kind: Kind::Oversized, ..Self::in_place::<T>() }
    }

    pub(super) fn overlapping(self) -> Self {
        Self { kind: Kind::Overlapping, ..self }
    }

    #[inline]
    pub(crate) fn base(&self) -> *mut u8 {
        self.base
    }

    #[inline]
    pub(super) fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub(crate) fn is_in_place(&self) -> bool {
        self.kind == Kind::InPlace
    }

    #[inline]
    pub(crate) fn is_scattered(&self) -> bool {
        self.kind == Kind::Scattered
    }

    /// All of it.
    #[inline]
    pub(crate) fn whole(&self) -> Result<raw::Buffer<'_>> {
        match self.kind {
            Kind::Slice | Kind::Scattered => {
                Ok(raw::Buffer { base: self.base, count: self.count, datatype: &self.datatype })
            }
            kind => Err(refusal(kind)),
        }
    }

    /// All of it, for a call that needs its elements side by side.
    #[inline]
    pub(crate) fn contiguous(&self) -> Result<raw::Buffer<'_>> {
        if self.kind == Kind::Slice { self.whole() } else { Err(refusal(self.kind)) }
    }

    /// The first of `parts` equal blocks.
    #[inline]
    pub(crate) fn block(&self, parts: usize) -> Result<raw::Buffer<'_>> {
        let whole = self.whole()?;
        Ok(raw::Buffer { count: share(whole.count, parts)?, ..whole })
    }
}

/// The length of each of `parts` equal blocks.
#[inline]
fn share(count: usize, parts: usize) -> Result<usize> {
    let each = count.checked_div(parts).unwrap_or(0);
    if each * parts == count { Ok(each) } else { Err(indivisible(count, parts)) }
}

#[cold]
fn indivisible(count: usize, parts: usize) -> Error {
    let message = format!("a buffer of length {count} does not divide into {parts} equal blocks");
    Error::new(ErrorKind::Count, message)
}

#[cold]
fn refusal(kind: Kind) -> Error {
    let message = match kind {
        Kind::InPlace => "`in_place()` cannot stand for this buffer on this rank",
        Kind::Overlapping => "a view that reaches an element twice cannot be received into",
        #[cfg(feature = "ndarray")]
        Kind::Oversized => "the array has more bytes than a message can hold",
        Kind::Slice | Kind::Scattered => {
            "this call needs a contiguous buffer, such as a slice, and not a strided view"
        }
    };
    Error::new(ErrorKind::Buffer, message)
}
