//! The library's state in this process, which every handle refers to.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use crate::Result;
use crate::raw::{Runtime, ThreadLevel};
use crate::request::DroppedRequests;
use crate::window::DroppedWindows;

/// The exit status of a Rust program that panics.
pub(crate) const PANIC_STATUS: i32 = 101;

/// Marks a handle as borrowing the `Universe`, and as neither `Send` nor `Sync`.
pub(crate) type UniverseBorrow<'u> = PhantomData<&'u *const ()>;

/// What every handle of this process shares.
pub(crate) struct Instance {
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) dropped: DroppedRequests,
    pub(crate) files: Arc<oxmpi_io::Workspace>,
    pub(crate) windows: Arc<oxmpi_osc::Workspace>,
    pub(crate) dropped_windows: DroppedWindows,
    has_threads: bool,
    is_finalized: AtomicBool,
}

static INSTANCE: OnceLock<Instance> = OnceLock::new();

thread_local! {
    static IS_MAIN_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread initialized MPI.
pub(crate) fn is_main_thread() -> bool {
    IS_MAIN_THREAD.get()
}

impl Instance {
    /// Makes `runtime` this process's, with the caller as its main thread.
    pub(crate) fn install(runtime: Arc<Runtime>, level: ThreadLevel) -> &'static Self {
        IS_MAIN_THREAD.set(true);
        crate::raw::coll::set_element_names(crate::element::names_of);
        INSTANCE.get_or_init(|| Self {
            files: oxmpi_io::Workspace::new(&runtime),
            windows: oxmpi_osc::Workspace::new(&runtime),
            dropped_windows: DroppedWindows::default(),
            runtime,
            dropped: DroppedRequests::default(),
            has_threads: level == ThreadLevel::Multiple,
            is_finalized: AtomicBool::new(false),
        })
    }

    #[inline]
    pub(crate) fn has_threads(&self) -> bool {
        self.has_threads
    }

    /// Whether the thread level lets this thread call the runtime.
    pub(crate) fn allows_this_thread(&self) -> bool {
        self.has_threads || IS_MAIN_THREAD.get()
    }

    /// Waits for the windows and requests that were dropped, and leaves the job.
    pub(crate) fn finalize(&self) -> Result<()> {
        let dropped = self.dropped_windows.free_all().and(self.dropped.wait_for_all(&self.runtime));
        let finalized = self.runtime.finalize();
        self.is_finalized.store(true, Ordering::Release);
        dropped.and(finalized)
    }

    pub(crate) fn abort_for_panic(&self, message: &str) {
        if !self.is_finalized.load(Ordering::Acquire) {
            self.runtime.abort(PANIC_STATUS, message);
        }
    }
}

/// Runs user code that the library calls while it waits. Unwinding from there would free buffers
/// that peers may be writing to, so a panic ends the job.
#[inline]
pub(crate) fn without_unwinding(message: &str, code: impl FnOnce()) {
    if let Err(_payload) = panic::catch_unwind(AssertUnwindSafe(code)) {
        if let Some(instance) = INSTANCE.get().filter(|instance| instance.allows_this_thread()) {
            instance.abort_for_panic(message);
        }
        std::process::abort();
    }
}

/// A user's value that the library may drop while it waits, so its drop must not unwind.
pub(crate) struct NoUnwind<T>(ManuallyDrop<T>);

impl<T> NoUnwind<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }

    pub(crate) fn get(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for NoUnwind<T> {
    fn drop(&mut self) {
        // SAFETY: it is dropped only here.
        without_unwinding("a destructor panicked", || unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}
