//! Borrowed memory that may be uninitialised, as a C program's buffers and a struct's padding are.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr;

use crate::copy::{by_lines, copy};

/// Readable bytes that need not be initialised, so they can be copied but not inspected.
#[derive(Clone, Copy, Debug)]
pub struct RawBytes<'a> {
    start: *const u8,
    len: usize,
    borrow: PhantomData<&'a [u8]>,
}

impl<'a> RawBytes<'a> {
    /// No bytes.
    pub const EMPTY: Self = Self { start: ptr::dangling(), len: 0, borrow: PhantomData };

    /// Borrows `len` bytes at `start`.
    ///
    /// # Safety
    /// Unless `len` is 0, they stay readable and unchanged for `'a`.
    #[inline]
    pub const unsafe fn new(start: *const u8, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    /// The first byte's address.
    #[inline]
    pub const fn as_ptr(self) -> *const u8 {
        self.start
    }

    /// The number of bytes.
    #[inline]
    pub const fn len(self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The first `at` bytes and the rest, or `None` if there are fewer than `at`.
    #[inline]
    pub fn split_at(self, at: usize) -> Option<(Self, Self)> {
        let rest = self.len.checked_sub(at)?;
        Some((
            Self { len: at, ..self },
            Self { start: self.start.wrapping_add(at), len: rest, ..self },
        ))
    }

    /// Copies the bytes to the end of `out`. Those that were uninitialised get arbitrary values.
    pub fn append_to(self, out: &mut Vec<u8>) {
        out.reserve(self.len);
        let spare = out.spare_capacity_mut();
        RawBytesMut::from(&mut *spare).put(self);
        // SAFETY: the block does nothing, but the compiler must assume that it wrote the bytes, as a
        // system call might. So they have fixed values from here on, and they lie within the capacity.
        unsafe {
            std::arch::asm!("/* {} */", in(reg) spare.as_mut_ptr(), options(nostack, preserves_flags));
            out.set_len(out.len() + self.len);
        }
    }

    /// Views the bytes as a slice.
    ///
    /// # Safety
    /// Every byte is initialised, as all are that were written as `u8` or by another process.
    #[inline]
    pub unsafe fn assume_init(self) -> &'a [u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: readable for `'a` by construction, and initialised by the caller's promise.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl<'a> From<&'a [u8]> for RawBytes<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), borrow: PhantomData }
    }
}

impl<'a> From<&'a [MaybeUninit<u8>]> for RawBytes<'a> {
    #[inline]
    fn from(bytes: &'a [MaybeUninit<u8>]) -> Self {
        Self { start: bytes.as_ptr().cast(), len: bytes.len(), borrow: PhantomData }
    }
}

/// Writable bytes, which may be given uninitialised values.
#[derive(Debug)]
pub struct RawBytesMut<'a> {
    start: *mut u8,
    len: usize,
    borrow: PhantomData<&'a mut [MaybeUninit<u8>]>,
}

impl RawBytesMut<'_> {
    /// Borrows `len` bytes at `start`.
    ///
    /// # Safety
    /// Unless `len` is 0, they stay writable, and nothing else uses them, during the borrow.
    #[inline]
    pub const unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    /// The first byte's address.
    #[inline]
    pub const fn as_mut_ptr(&mut self) -> *mut u8 {
        self.start
    }

    /// The number of bytes.
    #[inline]
    pub const fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Fills the front with `bytes`, and keeps only what follows them.
    ///
    /// # Panics
    /// If `bytes` is longer than what is left.
    #[inline(always)]
    pub fn put(&mut self, bytes: RawBytes<'_>) {
        assert!(bytes.len <= self.len, "more bytes than there is room for");
        // SAFETY: both ranges are valid by construction, and this one is borrowed exclusively.
        unsafe { copy(bytes.start, self.start, bytes.len) };
        self.start = self.start.wrapping_add(bytes.len);
        self.len -= bytes.len;
    }

    /// As [`put`](Self::put), but leaves the bytes in memory, and not in this core's cache.
    pub fn put_past_cache(self, bytes: RawBytes<'_>) {
        assert!(bytes.len <= self.len, "more bytes than there is room for");
        // SAFETY: both ranges are valid by construction, and this one is borrowed exclusively.
        unsafe { by_lines::<true>(bytes.start, self.start, bytes.len) };
    }
}

impl<'a> From<&'a mut [MaybeUninit<u8>]> for RawBytesMut<'a> {
    #[inline]
    fn from(bytes: &'a mut [MaybeUninit<u8>]) -> Self {
        Self { start: bytes.as_mut_ptr().cast(), len: bytes.len(), borrow: PhantomData }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn put_copies_exactly_its_bytes_at_every_small_length() {
        let source: Vec<u8> = (1..=70).collect();
        for len in 0..=source.len() {
            let mut target = [0_u8; 72];
            // SAFETY: the range lies inside `target`, which nothing else uses meanwhile.
            let mut room = unsafe { RawBytesMut::new(target.as_mut_ptr().add(1), 70) };
            room.put(source[..len].into());
            assert_eq!(room.len(), 70 - len);
            assert_eq!(target[1..=len], source[..len]);
            assert!(target[0] == 0 && target[len + 1..].iter().all(|&byte| byte == 0));
        }
    }
}
