//! The wakers of other executors.

use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

/// Another executor's waker. It is woken and dropped inside blocking calls, where unwinding would free
/// buffers that are in use, so a panic in it ends the process.
pub(crate) struct OutsideWaker(ManuallyDrop<Waker>);

impl OutsideWaker {
    pub(crate) fn new(waker: &Waker) -> Self {
        Self(ManuallyDrop::new(waker.clone()))
    }

    pub(crate) fn wake(self) {
        without_unwinding(|| self.0.wake_by_ref());
    }
}

impl Drop for OutsideWaker {
    fn drop(&mut self) {
        // SAFETY: it is dropped only here.
        without_unwinding(|| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}

fn without_unwinding(code: impl FnOnce()) {
    catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|_payload| std::process::abort());
}
