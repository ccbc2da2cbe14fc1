//! A biased lock: it is free of atomic read-modify-writes until a second thread takes it.
//!
//! Most programs that ask for `MPI_THREAD_MULTIPLE` call from one thread. A locked instruction would
//! make each of their sends wait for the previous one's cache line. So the thread that made the lock
//! owns it, and enters by plain stores; the first other thread revokes that for good, and pays for
//! both sides' fence.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{
    Access, AtomicBool, AtomicUsize, UnsafeCell, heavy_fence, light_fence, prepare_fences, relax,
    thread_id,
};

const NOBODY: usize = 0;

pub(crate) struct Lock<T> {
    is_needed: bool,
    owner: AtomicUsize,
    owner_is_inside: AtomicBool,
    is_taken: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, of which there is one at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

pub(crate) struct Guard<'a, T> {
    value: Access<T>,
    // After the value, so that it is dropped after it.
    exit: Exit<'a>,
}

struct Exit<'a> {
    flag: Option<&'a AtomicBool>,
    is_shared: bool,
}

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self::owned_by(if prepare_fences() { thread_id() } else { NOBODY }, value)
    }

    /// A lock that does nothing.
    ///
    /// # Safety
    /// Something else orders all uses, and no guard is taken while another lives.
    pub(crate) unsafe fn unneeded(value: T) -> Self {
        Self { is_needed: false, ..Self::owned_by(NOBODY, value) }
    }

    fn owned_by(owner: usize, value: T) -> Self {
        Self {
            is_needed: true,
            owner: AtomicUsize::new(owner),
            owner_is_inside: AtomicBool::new(false),
            is_taken: AtomicBool::new(false),
            value: UnsafeCell::new(value),
        }
    }

    /// Takes the lock.
    ///
    /// # Safety
    /// This thread does not hold it already.
    #[inline(always)]
    pub(crate) unsafe fn lock(&self) -> Guard<'_, T> {
        let exit = if !self.is_needed {
            Exit { flag: None, is_shared: false }
        } else if self.enter_as_owner() {
            Exit { flag: Some(&self.owner_is_inside), is_shared: false }
        } else {
            self.enter_contended();
            Exit { flag: Some(&self.is_taken), is_shared: true }
        };
        Guard { value: self.value.get_mut(), exit }
    }

    #[inline(always)]
    fn enter_as_owner(&self) -> bool {
        let me = thread_id();
        if self.owner.load(Relaxed) != me {
            return false;
        }
        self.owner_is_inside.store(true, Release);
        // With the heavy fence below: we see the revocation, or the revoker sees us inside.
        light_fence();
        let is_still_owner = self.owner.load(Relaxed) == me;
        if !is_still_owner {
            self.owner_is_inside.store(false, Release);
        }
        is_still_owner
    }

    #[inline(never)]
    fn enter_contended(&self) {
        let mut tries = 0;
        while self.is_taken.compare_exchange(false, true, Acquire, Relaxed).is_err() {
            relax(&mut tries);
        }
        if self.owner.load(Relaxed) != NOBODY {
            self.owner.store(NOBODY, Relaxed);
            heavy_fence();
            // Acquires the owner's last exit.
            while self.owner_is_inside.load(Acquire) {
                relax(&mut tries);
            }
        }
    }
}

impl<T> Guard<'_, T> {
    /// Whether several threads use the lock.
    #[inline]
    pub(crate) fn is_shared(&self) -> bool {
        self.exit.is_shared
    }
}

impl Drop for Exit<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(flag) = self.flag {
            flag.store(false, Release);
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the lock outlives the guard, and this is its only one.
        self.value.with(|value| unsafe { &*value })
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`, and the guard is borrowed exclusively.
        self.value.with(|value| unsafe { &mut *value })
    }
}
