//! The crate's `sync` module, made of loom's parts.

use loom::cell::UnsafeCell;
pub(crate) use loom::sync::atomic::{AtomicU32, AtomicU64};
use loom::sync::atomic::{Ordering, fence};

use crate::queue::LINE;

pub(crate) struct Shared<T>(pub(crate) UnsafeCell<T>);

impl<T> Shared<T> {
    pub(crate) fn for_reading(&self) -> *const T {
        self.0.with(|value| value)
    }

    pub(crate) fn for_writing(&self) -> *mut T {
        self.0.with_mut(|value| value)
    }
}

/// Bytes, with a cell for each line through which loom sees every use of it.
#[derive(Clone, Copy)]
pub(crate) struct Area {
    pub(crate) start: *mut u8,
    pub(crate) lines: &'static [UnsafeCell<()>],
}

impl Area {
    fn lines(self, offset: usize, len: usize) -> &'static [UnsafeCell<()>] {
        &self.lines[offset / LINE..(offset + len).div_ceil(LINE)]
    }

    pub(crate) fn for_reading(self, offset: usize, len: usize) -> *const u8 {
        self.lines(offset, len).iter().for_each(|line| line.with(|_| ()));
        self.start.wrapping_add(offset)
    }

    pub(crate) fn for_writing(self, offset: usize, len: usize) -> *mut u8 {
        self.lines(offset, len).iter().for_each(|line| line.with_mut(|_| ()));
        self.start.wrapping_add(offset)
    }
}

/// `membarrier` gives a registered waker this fence at the moment when it matters.
pub(crate) fn waker_fence(_is_registered: bool) {
    fence(Ordering::SeqCst);
}
