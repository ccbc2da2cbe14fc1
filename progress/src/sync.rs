//! What the lock and the notifier are made of. Their model check supplies loom's versions of the same names.

pub(crate) use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::sync::atomic::{Ordering, compiler_fence};

use rustix::thread::{MembarrierCommand, membarrier};

pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

pub(crate) struct Access<T>(*mut T);

impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(value.into())
    }

    #[inline(always)]
    pub(crate) fn get_mut(&self) -> Access<T> {
        Access(self.0.get())
    }
}

impl<T> Access<T> {
    #[inline(always)]
    pub(crate) fn with<R>(&self, then: impl FnOnce(*mut T) -> R) -> R {
        then(self.0)
    }
}

/// Says whether [`heavy_fence`] can be used.
pub(crate) fn prepare_fences() -> bool {
    membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
}

/// Acts as a sequentially consistent fence towards a [`heavy_fence`].
#[inline(always)]
pub(crate) fn light_fence() {
    compiler_fence(Ordering::SeqCst);
}

/// Makes every running thread of this process pass a full fence.
pub(crate) fn heavy_fence() {
    // Once registered, it fails only while the kernel is short of memory.
    while membarrier(MembarrierCommand::PrivateExpedited).is_err() {
        std::thread::yield_now();
    }
}

/// A number that no other running thread has, and that is not 0.
#[inline(always)]
pub(crate) fn thread_id() -> usize {
    // The thread pointer. In a shared library, a thread-local's address would cost a call.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    {
        let pointer: usize;
        // SAFETY: each ABI keeps the thread pointer there, and it never changes.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nomem, nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags));
        }
        pointer
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    {
        thread_local!(static PLACE: u8 = const { 0 });
        PLACE.with(|place| std::ptr::from_ref(place).addr())
    }
}

/// Lets a lock's holder run, which may need this very core.
pub(crate) fn relax(tries: &mut u32) {
    *tries = tries.saturating_add(1);
    if *tries < 16 {
        (0..*tries).for_each(|_| std::hint::spin_loop());
    } else {
        std::thread::yield_now();
    }
}
