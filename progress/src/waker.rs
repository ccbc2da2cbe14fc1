//! Wakers, which any thread may call, and the queue that they feed.

use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{RawWaker, RawWakerVTable, Waker};

use crossbeam_queue::SegQueue;
use oxmpi_btl::Fault;
use rustix::event::{EventfdFlags, eventfd};

use crate::notifier::Notifier;
use crate::request::Watcher;

/// The watchers that are due, other than those that the pml reports.
#[derive(Default)]
pub(crate) struct WakeQueue {
    pub(crate) notifier: Notifier,
    due: SegQueue<Watcher>,
    /// Wakes the thread that sleeps on the transports. It is made for the first sleep.
    eventfd: OnceLock<OwnedFd>,
    /// The copies of wakers that futures have handed out.
    copies: AtomicUsize,
}

impl WakeQueue {
    /// Has every blocked call look again, and `watcher` told. It takes no lock.
    pub(crate) fn wake(&self, watcher: Option<Watcher>) {
        if let Some(watcher) = watcher {
            self.due.push(watcher);
        }
        if self.notifier.notify() {
            self.interrupt_sleep();
        }
    }

    /// The watchers that are due now. Later ones wait for the next turn, so none starves the pml.
    pub(crate) fn take(&self) -> impl Iterator<Item = Watcher> {
        self.notifier.take();
        (0..self.due.len()).map_while(|_| self.due.pop())
    }

    /// Whether something that this crate knows nothing of may yet end a wait.
    pub(crate) fn has_outside_wakers(&self) -> bool {
        // Acquires the notification of a waker that was called and then dropped.
        self.copies.load(Ordering::Acquire) > 0
    }

    /// What [`interrupt_sleep`](Self::interrupt_sleep) makes readable. Call it under the lock.
    pub(crate) fn descriptor(&self) -> Result<BorrowedFd<'_>, Fault> {
        if let Some(made) = self.eventfd.get() {
            return Ok(made.as_fd());
        }
        let made = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(|cause| {
            Fault::new(format!("cannot make an eventfd to sleep on: {cause}; raise `ulimit -n`"))
        })?;
        Ok(self.eventfd.get_or_init(|| made).as_fd())
    }

    pub(crate) fn consume_interruption(&self) {
        if let Some(eventfd) = self.eventfd.get() {
            // It fails only if there is none.
            let _ = rustix::io::read(eventfd, &mut [0; 8]);
        }
    }

    pub(crate) fn interrupt_sleep(&self) {
        if let Some(eventfd) = self.eventfd.get() {
            // It fails only if the count is full, which wakes the sleeper just as well.
            let _ = rustix::io::write(eventfd, &1_u64.to_ne_bytes());
        }
    }
}

/// What one of our wakers wakes: a task or, without a watcher, the blocking calls.
struct Target {
    queue: Arc<WakeQueue>,
    watcher: Option<Watcher>,
}

/// The waker that a future is polled with.
///
/// It is not made with `Wake`, because a send or receive must recognise it: the pml then keeps the
/// task's key in place of a copy, which saves two atomic operations and tells diagnosis whose it is.
pub(crate) struct OwnWaker {
    /// Borrows `_target`, and does not count as a copy.
    waker: ManuallyDrop<Waker>,
    _target: Arc<Target>,
}

impl OwnWaker {
    pub(crate) fn new(queue: &Arc<WakeQueue>, watcher: Option<Watcher>) -> Self {
        let target = Arc::new(Target { queue: queue.clone(), watcher });
        // SAFETY: the data is what the table expects, and this waker is never dropped or consumed.
        let waker = unsafe { Waker::new(Arc::as_ptr(&target).cast(), &VTABLE) };
        Self { waker: ManuallyDrop::new(waker), _target: target }
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> &Waker {
        &self.waker
    }
}

/// The task that `waker` wakes, if it is one of ours on `queue`.
#[inline]
pub(crate) fn task_of(waker: &Waker, queue: &Arc<WakeQueue>) -> Option<Watcher> {
    if !std::ptr::eq(waker.vtable(), &VTABLE) {
        return None;
    }
    // SAFETY: a waker with this table keeps a target alive.
    let target = unsafe { &*waker.data().cast::<Target>() };
    target.watcher.filter(|_| Arc::ptr_eq(&target.queue, queue))
}

/// The data is a pointer from an `Arc<Target>`, of which each copy owns a count.
static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake_by_ref, release);

unsafe fn clone(data: *const ()) -> RawWaker {
    // SAFETY: the waker that is being cloned keeps the target alive.
    unsafe {
        (&*data.cast::<Target>()).queue.copies.fetch_add(1, Ordering::Relaxed);
        Arc::increment_strong_count(data.cast::<Target>());
    }
    RawWaker::new(data, &VTABLE)
}

unsafe fn wake(data: *const ()) {
    // SAFETY: the caller gives up its copy, which is released last.
    unsafe {
        wake_by_ref(data);
        release(data);
    }
}

unsafe fn wake_by_ref(data: *const ()) {
    // SAFETY: the waker keeps the target alive.
    let target = unsafe { &*data.cast::<Target>() };
    target.queue.wake(target.watcher);
}

unsafe fn release(data: *const ()) {
    // SAFETY: the caller gives up the count that `clone` took.
    let target = unsafe { Arc::from_raw(data.cast::<Target>()) };
    target.queue.copies.fetch_sub(1, Ordering::Release);
}
