//! Pointers from C.
//!
//! Each is made only from an argument of an exported function, and lasts only for that call. MPI
//! obliges the caller to make it valid for the length that the other arguments give, which is the
//! length that `functions` passes to these methods. That is the ground for every `unsafe` here.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int};
use std::ptr::NonNull;

use super::{Argument, Number, Result, fail};
use crate::abi::{MPI_ERR_ARG, MPI_STATUS_IGNORE, MPI_Status};

#[inline(always)]
fn non_null<T>(pointer: *const T, name: &'static str) -> Result<NonNull<T>> {
    match NonNull::new(pointer.cast_mut()) {
        Some(pointer) => Ok(pointer),
        None => fail!(MPI_ERR_ARG, "{name} is a null pointer"),
    }
}

/// One value that the call writes, and perhaps reads first.
#[derive(Clone, Copy)]
pub struct Out<T>(NonNull<T>);

impl<T> Argument<*mut T> for Out<T> {
    #[inline(always)]
    fn accept(raw: *mut T, name: &'static str) -> Result<Self> {
        non_null(raw, name).map(Self)
    }
}

impl<T: Copy> Out<T> {
    #[inline(always)]
    pub fn get(self) -> T {
        // SAFETY: see the module.
        unsafe { self.0.read_unaligned() }
    }

    #[inline(always)]
    pub fn set(self, value: T) {
        // SAFETY: see the module.
        unsafe { self.0.write_unaligned(value) }
    }

    /// Sets the last result of a call that has succeeded.
    #[inline(always)]
    pub fn give(self, value: T) -> Result {
        self.set(value);
        Ok(())
    }
}

impl Out<u8> {
    /// MPI declares a place for a pointer as `void *`.
    pub fn for_pointer(self) -> Out<*mut u8> {
        Out(self.0.cast())
    }
}

/// An array that the call reads. It may be null if it is empty or ignored.
#[derive(Clone, Copy)]
pub struct Array<T> {
    first: *const T,
    name: &'static str,
}

impl<T> Argument<*const T> for Array<T> {
    #[inline(always)]
    fn accept(first: *const T, name: &'static str) -> Result<Self> {
        Ok(Self { first, name })
    }
}

/// The functions of MPI-1 have no `const`.
impl<T> Argument<*mut T> for Array<T> {
    #[inline(always)]
    fn accept(first: *mut T, name: &'static str) -> Result<Self> {
        Ok(Self { first, name })
    }
}

impl<T> Array<T> {
    /// For a body that several functions share, of which only those without `const` write.
    pub fn into_writable(self) -> OutArray<T> {
        OutArray(self)
    }

    pub fn address(&self) -> *const T {
        self.first
    }

    #[inline]
    pub fn read(&self, length: usize) -> Result<&[T]> {
        if length == 0 {
            return Ok(&[]);
        }
        let name = self.name;
        if length > isize::MAX as usize / size_of::<T>() {
            fail!(MPI_ERR_ARG, "{name} cannot have {length} elements");
        }
        let first = non_null(self.first, name)?;
        // SAFETY: see the module.
        Ok(unsafe { std::slice::from_raw_parts(first.as_ptr(), length) })
    }
}

impl<N: Number> Array<N> {
    /// The elements, which fail with `class` if one is negative.
    pub fn naturals(&self, length: usize, class: c_int) -> Result<Vec<usize>> {
        let name = self.name;
        let natural = |(index, &value): (usize, &N)| match usize::try_from(value.wide()) {
            Ok(natural) => Ok(natural),
            Err(_) => fail!(class, "{name}[{index}] is {value}, and must not be negative"),
        };
        self.read(length)?.iter().enumerate().map(natural).collect()
    }
}

/// An array that the call writes, and perhaps reads first. It may be null if it is empty.
#[derive(Clone, Copy)]
pub struct OutArray<T>(Array<T>);

impl<T> Argument<*mut T> for OutArray<T> {
    #[inline(always)]
    fn accept(first: *mut T, name: &'static str) -> Result<Self> {
        Ok(Self(Array { first, name }))
    }
}

impl<T: Copy> OutArray<T> {
    pub fn as_input(self) -> Array<T> {
        self.0
    }

    /// The first `length` elements.
    #[inline]
    pub fn places(self, length: usize) -> Result<impl ExactSizeIterator<Item = Out<T>> + Clone> {
        let Array { first, name } = self.0;
        let first = if length == 0 { NonNull::dangling() } else { non_null(first, name)? };
        // SAFETY: see the module.
        Ok((0..length).map(move |index| Out(unsafe { first.add(index) })))
    }

    /// Writes as many of `values` as there is room for.
    pub fn fill(self, room: usize, values: impl ExactSizeIterator<Item = T>) -> Result {
        self.places(room.min(values.len()))?.zip(values).for_each(|(out, value)| out.set(value));
        Ok(())
    }
}

/// A status that the call writes, unless it is `MPI_STATUS_IGNORE`.
#[derive(Clone, Copy)]
pub struct OutStatus(NonNull<MPI_Status>);

impl Argument<*mut MPI_Status> for OutStatus {
    #[inline(always)]
    fn accept(raw: *mut MPI_Status, name: &'static str) -> Result<Self> {
        match NonNull::new(raw) {
            Some(status) => Ok(Self(status)),
            None => fail!(MPI_ERR_ARG, "{name} is a null pointer: pass MPI_STATUS_IGNORE for none"),
        }
    }
}

impl OutStatus {
    #[inline(always)]
    fn wanted(self) -> Option<Out<MPI_Status>> {
        (self.0.addr().get() != MPI_STATUS_IGNORE as usize).then_some(Out(self.0))
    }

    /// Sets all but the error field.
    #[inline(always)]
    pub fn set(self, status: impl FnOnce() -> MPI_Status) {
        if let Some(place) = self.wanted() {
            // SAFETY: see the module.
            unsafe { status().write_keeping_error(place.0.as_ptr()) }
        }
    }

    #[inline]
    pub fn set_empty(self) {
        if let Some(place) = self.wanted() {
            place.set(MPI_Status::EMPTY);
        }
    }

    #[inline]
    pub fn set_error(self, code: c_int) {
        if let Some(place) = self.wanted() {
            // SAFETY: see the module.
            unsafe { (*place.0.as_ptr()).error = code }
        }
    }
}

/// An array of statuses that the call writes, unless it is `MPI_STATUSES_IGNORE`.
#[derive(Clone, Copy)]
pub struct OutStatuses(OutStatus);

impl OutStatuses {
    /// Takes the argument for an array of `length`, which may be null if it is empty.
    #[inline]
    pub fn new(raw: *mut MPI_Status, length: usize) -> Result<Self> {
        let raw = if length == 0 { MPI_STATUS_IGNORE as *mut _ } else { raw };
        OutStatus::accept(raw, "statuses").map(Self)
    }

    #[inline]
    pub fn at(self, index: usize) -> OutStatus {
        // SAFETY: see the module.
        self.0.wanted().map_or(self.0, |first| OutStatus(unsafe { first.0.add(index) }))
    }
}

/// A string that the call reads. Bytes that are not UTF-8 become U+FFFD.
pub type Text<'call> = Cow<'call, str>;

impl Argument<*const c_char> for Text<'_> {
    fn accept(raw: *const c_char, name: &'static str) -> Result<Self> {
        let first = non_null(raw, name)?;
        // SAFETY: see the module.
        Ok(unsafe { CStr::from_ptr(first.as_ptr()) }.to_string_lossy())
    }
}

/// A string that the call writes.
pub struct OutText(OutArray<c_char>);

impl Argument<*mut c_char> for OutText {
    fn accept(raw: *mut c_char, name: &'static str) -> Result<Self> {
        OutArray::accept(raw, name).map(Self)
    }
}

impl OutText {
    /// Writes what fits of `text` into `room` bytes, terminator included, and returns its length.
    pub fn write(self, text: &str, room: c_int) -> Result<c_int> {
        let Ok(longest) = usize::try_from(room - 1) else { return Ok(0) };
        let kept = &text.as_bytes()[..text.len().min(longest)];
        let bytes = kept.iter().copied().chain([0]);
        self.0.places(kept.len() + 1)?.zip(bytes).for_each(|(out, byte)| out.set(byte as c_char));
        Ok(kept.len() as c_int)
    }
}
