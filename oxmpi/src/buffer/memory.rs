//! Buffers that the library allocates.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::instance::Instance;
use crate::{Communicator, Element, Error, ErrorKind, Result};

/// A slice from [`Communicator::allocate`], which transports may keep ready for transfers.
///
/// Over verbs it stays registered, so large messages pay for no registration. It may be used with
/// any communicator, and may outlive the [`Universe`](crate::Universe).
pub struct Memory<T: Element> {
    start: NonNull<T>,
    len: usize,
    instance: &'static Instance,
}

// SAFETY: it owns its elements, and its drop calls the runtime only where the thread level allows.
unsafe impl<T: Element> Send for Memory<T> {}
// SAFETY: a shared reference reaches only the elements.
unsafe impl<T: Element> Sync for Memory<T> {}

/// An allocation that nothing uses.
struct Unused(*mut u8);

// SAFETY: it is only an address.
unsafe impl Send for Unused {}

/// Allocations dropped on threads that may not call the runtime. The next allocation frees them.
fn dropped_elsewhere() -> MutexGuard<'static, Vec<Unused>> {
    static DROPPED: Mutex<Vec<Unused>> = Mutex::new(Vec::new());
    DROPPED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Unused {
    fn free(self, instance: &Instance) {
        // SAFETY: its `Memory` is gone. The address is the runtime's own, so this cannot fail.
        let _ = unsafe { instance.runtime.deallocate(self.0) };
    }
}

impl Communicator<'_> {
    /// `len` zeroed elements that are ready for transfers: `MPI_Alloc_mem`.
    ///
    /// ```
    /// # let universe = oxmpi::init()?;
    /// # let world = universe.world();
    /// let mut field = world.allocate::<f64>(1 << 16)?;
    /// field.fill(1.0);
    /// world.allreduce(oxmpi::in_place(), &mut field, oxmpi::op::Sum)?;
    /// assert_eq!(field[0], world.size() as f64);
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    pub fn allocate<T: Element>(&self, len: usize) -> Result<Memory<T>> {
        let instance = self.instance();
        let unused = std::mem::take(&mut *dropped_elsewhere());
        unused.into_iter().for_each(|unused| unused.free(instance));

        let bytes = len.checked_mul(size_of::<T>()).ok_or_else(|| {
            Error::new(ErrorKind::NoMemory, format!("cannot allocate {len} elements"))
        })?;
        let start = instance.runtime.allocate_aligned(bytes, align_of::<T>())?;
        // SAFETY: the bytes have just been allocated.
        unsafe { start.write_bytes(0, bytes) };
        Ok(Memory { start: start.cast(), len, instance })
    }
}

impl<T: Element> Deref for Memory<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: it owns `len` aligned elements, which any bytes make.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Element> DerefMut for Memory<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T: Element> Drop for Memory<T> {
    fn drop(&mut self) {
        let unused = Unused(self.start.as_ptr().cast());
        if self.instance.allows_this_thread() {
            unused.free(self.instance);
        } else {
            dropped_elsewhere().push(unused);
        }
    }
}

impl<T: Element + fmt::Debug> fmt::Debug for Memory<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(out)
    }
}
