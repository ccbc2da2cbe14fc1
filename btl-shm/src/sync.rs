//! What the queues and the sleep flag are made of. Their model check supplies loom's versions.

use std::cell::UnsafeCell;
use std::ptr::NonNull;
pub(crate) use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::atomic::{Ordering, compiler_fence, fence};

/// Plain memory that processes take turns at.
#[repr(transparent)]
pub(crate) struct Shared<T>(UnsafeCell<T>);

impl<T> Shared<T> {
    #[inline(always)]
    pub(crate) fn for_reading(&self) -> *const T {
        self.0.get()
    }

    #[inline(always)]
    pub(crate) fn for_writing(&self) -> *mut T {
        self.0.get()
    }
}

/// Plain bytes, whose ranges processes take turns at.
#[derive(Clone, Copy)]
pub(crate) struct Area(pub(crate) NonNull<u8>);

impl Area {
    #[inline(always)]
    pub(crate) fn for_reading(self, offset: usize, _len: usize) -> *const u8 {
        self.0.as_ptr().wrapping_add(offset)
    }

    #[inline(always)]
    pub(crate) fn for_writing(self, offset: usize, _len: usize) -> *mut u8 {
        self.0.as_ptr().wrapping_add(offset)
    }
}

/// Acts as a sequentially consistent fence towards a sleeper's fence. If this process is
/// `is_registered` for `membarrier`, the sleeper pays for both.
#[inline(always)]
pub(crate) fn waker_fence(is_registered: bool) {
    if is_registered { compiler_fence(Ordering::SeqCst) } else { fence(Ordering::SeqCst) }
}
