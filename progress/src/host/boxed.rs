//! Values that one side allocates and the other may drop.

use std::ops::Deref;
use std::slice;

/// A value on the heap of the side that made it.
#[repr(C)]
pub(crate) struct Boxed {
    value: *mut (),
    free: unsafe extern "C" fn(*mut ()),
}

impl Boxed {
    pub(super) fn new<T>(value: T) -> Self {
        unsafe extern "C" fn free<T>(value: *mut ()) {
            // SAFETY: it came from a box, and is freed once.
            drop(unsafe { Box::from_raw(value.cast::<T>()) });
        }
        Self { value: Box::into_raw(Box::new(value)).cast(), free: free::<T> }
    }

    pub(super) fn address(&self) -> *mut () {
        self.value
    }
}

impl Drop for Boxed {
    fn drop(&mut self) {
        // SAFETY: the two were made together.
        unsafe { (self.free)(self.value) }
    }
}

/// A `Vec<u8>` of either side's.
#[repr(C)]
pub struct Bytes {
    start: *const u8,
    len: usize,
    owner: Boxed,
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), owner: Boxed::new(bytes) }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the owner keeps them.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}
