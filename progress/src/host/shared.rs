//! Atomics that a guest shares with its host.

use std::ops::Deref;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// A value of its own, unless it has been pointed at the host's.
#[derive(Default)]
pub struct HostOwned<T> {
    own: T,
    hosts: AtomicPtr<T>,
}

impl<T> HostOwned<T> {
    /// Where the value is.
    pub fn address(&self) -> usize {
        std::ptr::from_ref::<T>(self).expose_provenance()
    }

    /// # Safety
    /// This is the [`address`](Self::address) of the host's, which outlives it. `T` has C's layout, and no
    /// other thread has this one yet.
    pub unsafe fn share(&self, address: usize) {
        self.hosts.store(std::ptr::with_exposed_provenance_mut(address), Relaxed);
    }
}

impl<T> Deref for HostOwned<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        if !cfg!(feature = "guest") {
            return &self.own;
        }
        // SAFETY: it is null, or what `share` was promised.
        unsafe { self.hosts.load(Relaxed).as_ref() }.unwrap_or(&self.own)
    }
}
