//! Wakers that cross between host and guest.

use std::mem::ManuallyDrop;
use std::ptr;
use std::task::{Context, RawWaker, RawWakerVTable, Waker};

/// Either side's `Waker`, by address. One that comes back to its own side is the same waker again, which
/// lets the engine recognise those of its tasks and blocking calls.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct LentWaker {
    waker: *const (),
    methods: &'static Methods,
}

#[repr(C)]
struct Methods {
    clone: unsafe extern "C" fn(*const ()) -> *const (),
    wake: unsafe extern "C" fn(*const ()),
    release: unsafe extern "C" fn(*const ()),
}

impl LentWaker {
    #[inline]
    pub(crate) fn of(waker: &Waker) -> Self {
        if ptr::eq(waker.vtable(), &BORROWED) {
            // SAFETY: that is what such a waker points at.
            return unsafe { *waker.data().cast() };
        }
        Self { waker: ptr::from_ref(waker).cast(), methods: &OWN }
    }

    /// # Safety
    /// The waker that it was made of is alive.
    #[inline]
    pub(crate) unsafe fn with<R>(self, poll: impl FnOnce(&mut Context<'_>) -> R) -> R {
        // SAFETY: the caller's promise. The stand-in is never dropped, and its clones own theirs.
        unsafe {
            let stand_in = ManuallyDrop::new(Waker::new((&raw const self).cast(), &BORROWED));
            let waker = if ptr::eq(self.methods, &OWN) { &*self.waker.cast() } else { &*stand_in };
            poll(&mut Context::from_waker(waker))
        }
    }
}

/// What the other side does with a waker of this side's. A clone is boxed.
static OWN: Methods = {
    unsafe extern "C" fn clone(waker: *const ()) -> *const () {
        // SAFETY: it is a live waker of this side's.
        Box::into_raw(Box::new(unsafe { &*waker.cast::<Waker>() }.clone())).cast()
    }
    unsafe extern "C" fn wake(waker: *const ()) {
        // SAFETY: as above.
        unsafe { &*waker.cast::<Waker>() }.wake_by_ref();
    }
    unsafe extern "C" fn release(waker: *const ()) {
        // SAFETY: it came from `clone`, and is given up.
        drop(unsafe { Box::from_raw(waker.cast::<Waker>().cast_mut()) });
    }
    Methods { clone, wake, release }
};

/// A waker whose data is a `LentWaker` of the other side's. A clone is boxed.
static BORROWED: RawWakerVTable = {
    unsafe fn clone(data: *const ()) -> RawWaker {
        // SAFETY: the waker that is being cloned keeps the other side's alive.
        let copy = unsafe {
            let lent = *data.cast::<LentWaker>();
            LentWaker { waker: (lent.methods.clone)(lent.waker), ..lent }
        };
        RawWaker::new(Box::into_raw(Box::new(copy)).cast(), &BORROWED)
    }
    unsafe fn wake(data: *const ()) {
        // SAFETY: the caller gives up its clone, which is released last.
        unsafe {
            wake_by_ref(data);
            release(data);
        }
    }
    unsafe fn wake_by_ref(data: *const ()) {
        // SAFETY: this waker keeps the other side's alive.
        unsafe {
            let lent = *data.cast::<LentWaker>();
            (lent.methods.wake)(lent.waker);
        }
    }
    unsafe fn release(data: *const ()) {
        // SAFETY: only clones are dropped.
        unsafe {
            let lent = Box::from_raw(data.cast::<LentWaker>().cast_mut());
            (lent.methods.release)(lent.waker);
        }
    }
    RawWakerVTable::new(clone, wake, wake_by_ref, release)
};
