//! A biased lock: the thread that owns it enters by plain stores.
//!
//! Most programs call from one thread, and a locked instruction would make each of their sends wait
//! for the previous one's cache line. Any other thread first revokes the bias, and pays for both
//! sides' fence. It is an ordinary lock from then on, until a holder takes the bias again.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{
    Access, AtomicBool, AtomicUsize, UnsafeCell, heavy_fence, light_fence, prepare_fences, relax,
    thread_id,
};

const NOBODY: usize = 0;

pub(crate) struct Lock<T> {
    /// Whether there are fences to revoke a bias with.
    can_bias: bool,
    owner: AtomicUsize,
    owner_is_inside: AtomicBool,
    is_taken: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, of which there is one at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

/// What a thread that lacks the bias does about it.
///
/// # Safety
/// All threads that ever have the bias share one flag. So [`entered`](Self::entered) asks for the
/// bias only on one thread, or on threads whose uses of the lock something else orders.
pub(crate) unsafe trait Policy<T> {
    /// Whether something else orders this thread's use of the lock after the owner's.
    fn follows_owner(&self) -> bool;

    /// Runs once the lock is held, and says whether this thread takes the bias.
    fn entered(&self, value: &mut T) -> bool;
}

pub(crate) struct Guard<'a, T> {
    value: Access<T>,
    // After the value, so that it is dropped after it.
    exit: Exit<'a>,
}

struct Exit<'a> {
    flag: &'a AtomicBool,
    is_shared: bool,
}

impl<T> Lock<T> {
    /// A lock that is biased to nobody yet.
    pub(crate) fn new(value: T) -> Self {
        Self {
            can_bias: prepare_fences(),
            owner: AtomicUsize::new(NOBODY),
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
    pub(crate) unsafe fn lock(&self, policy: &impl Policy<T>) -> Guard<'_, T> {
        let exit = if self.enter_as_owner() {
            Exit { flag: &self.owner_is_inside, is_shared: false }
        } else {
            self.enter_contended(policy);
            Exit { flag: &self.is_taken, is_shared: true }
        };
        Guard { value: self.value.get_mut(), exit }
    }

    /// Sends every later entry through its policy, until one takes the bias again.
    ///
    /// # Safety
    /// This thread does not hold the lock.
    pub(crate) unsafe fn revoke_bias(&self) {
        struct Revoker;

        // SAFETY: it never asks for the bias.
        unsafe impl<T> Policy<T> for Revoker {
            fn follows_owner(&self) -> bool {
                false
            }

            fn entered(&self, _: &mut T) -> bool {
                false
            }
        }
        self.enter_contended(&Revoker);
        self.is_taken.store(false, Release);
    }

    /// Whether a thread held it a moment ago.
    pub(crate) fn is_held(&self) -> bool {
        self.owner_is_inside.load(Relaxed) || self.is_taken.load(Relaxed)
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

    #[cold]
    #[inline(never)]
    fn enter_contended(&self, policy: &impl Policy<T>) {
        let mut tries = 0;
        while self.is_taken.compare_exchange(false, true, Acquire, Relaxed).is_err() {
            relax(&mut tries);
        }
        if self.owner.load(Relaxed) != NOBODY {
            self.owner.store(NOBODY, Relaxed);
            if !policy.follows_owner() {
                heavy_fence();
            }
            // Acquires the owner's last exit.
            while self.owner_is_inside.load(Acquire) {
                relax(&mut tries);
            }
        }
        // SAFETY: this thread holds the lock, and has no guard yet.
        let takes_bias = self.value.get_mut().with(|value| policy.entered(unsafe { &mut *value }));
        if takes_bias && self.can_bias {
            // The next revoker acquires this with `is_taken`.
            self.owner.store(thread_id(), Relaxed);
        }
    }
}

impl<T> Guard<'_, T> {
    /// Whether this thread came in without the bias, so that others may be using the lock.
    #[inline]
    pub(crate) fn is_shared(&self) -> bool {
        self.exit.is_shared
    }
}

impl Drop for Exit<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.flag.store(false, Release);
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
