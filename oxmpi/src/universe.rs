//! The start and end of a rank.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use crate::raw::{Comm, Runtime, SendBuffer, ThreadLevel};
use crate::request::Orphans;
use crate::{Communicator, Error, ErrorKind, Result, Threads};

/// The exit status of a Rust program that panics.
pub(crate) const PANIC_STATUS: i32 = 101;

/// What every handle of this process shares.
pub(crate) struct Session {
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) orphans: Orphans,
    has_threads: bool,
    has_ended: AtomicBool,
}

static SESSION: OnceLock<Session> = OnceLock::new();

thread_local! {
    static STARTED_HERE: Cell<bool> = const { Cell::new(false) };
}

impl Session {
    #[inline]
    pub(crate) fn has_threads(&self) -> bool {
        self.has_threads
    }

    /// Whether the thread level lets this thread call the runtime.
    pub(crate) fn admits_this_thread(&self) -> bool {
        self.has_threads || STARTED_HERE.get()
    }

    fn abort_for_panic(&self, message: &str) {
        if !self.has_ended.load(Ordering::Acquire) {
            self.runtime.abort(PANIC_STATUS, message);
        }
    }
}

/// Joins the job. Without a launcher, the process is a job of one rank.
///
/// The process may have other threads, but the types keep every MPI call on this one
/// (`MPI_THREAD_FUNNELED`), so no call takes a lock. A process can join only once.
pub fn init() -> Result<Universe> {
    start(ThreadLevel::Funneled)
}

/// Joins the job, for calls from any thread (`MPI_THREAD_MULTIPLE`).
///
/// Other ranks may be waiting for any of those threads. So until `finalize`, a panic on a thread
/// other than this one ends the job, even where it would be caught.
pub fn init_with_threads() -> Result<(Universe, Threads)> {
    let universe = start(ThreadLevel::Multiple)?;
    let (session, report) = (universe.world.session(), panic::take_hook());
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        if !STARTED_HERE.get() {
            session.abort_for_panic("a thread panicked");
        }
    }));
    Ok((universe, Threads(())))
}

fn start(level: ThreadLevel) -> Result<Universe> {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if STARTED.swap(true, Ordering::Relaxed) {
        let message = "a process can initialize oxmpi only once: in tests, use `oxmpi::testing`";
        return Err(Error::new(ErrorKind::Startup, message));
    }
    // SAFETY: no handle is `Send` or `Sync`, unless `Threads` has made it so.
    let runtime = unsafe { Runtime::start(level) }?;
    runtime.attach_buffer(None, SendBuffer { address: 0, len: None })?;
    STARTED_HERE.set(true);
    let session = SESSION.get_or_init(|| Session {
        runtime,
        orphans: Orphans::default(),
        has_threads: level == ThreadLevel::Multiple,
        has_ended: AtomicBool::new(false),
    });
    Ok(Universe {
        world: Communicator::new(session, Comm::world(session.runtime.clone())),
        alone: Communicator::new(session, Comm::self_(session.runtime.clone())),
        this_thread: PhantomData,
    })
}

/// This process's membership of its job, from [`init`] until [`finalize`](Self::finalize).
///
/// A rank that panics, or exits without finalizing, ends the job. So an error that `main` returns
/// is shown, and leaves no other rank waiting.
#[must_use = "call `finalize` at the end, or the job counts as failed"]
pub struct Universe {
    world: Communicator<'static>,
    alone: Communicator<'static>,
    this_thread: PhantomData<*const ()>,
}

impl Universe {
    /// Every rank of the job: `MPI_COMM_WORLD`.
    #[inline]
    pub fn world(&self) -> &Communicator<'_> {
        &self.world
    }

    /// This rank alone: `MPI_COMM_SELF`.
    pub fn alone(&self) -> &Communicator<'_> {
        &self.alone
    }

    /// The name of this rank's host.
    pub fn processor_name(&self) -> String {
        rustix::system::uname().nodename().to_string_lossy().into_owned()
    }

    /// Waits for requests that were dropped, and then for every rank to call this, and leaves the job.
    pub fn finalize(self) -> Result<()> {
        let session = self.world.session();
        let orphans = session.orphans.wait_for_all(&session.runtime);
        let finalized = session.runtime.finalize();
        session.has_ended.store(true, Ordering::Release);
        orphans.and(finalized)
    }
}

impl Drop for Universe {
    // An error that `main` is returning has yet to be printed, so that is left to the launcher.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.world.session().abort_for_panic("panicked");
        }
    }
}

impl fmt::Debug for Universe {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Universe").field("world", &self.world).finish_non_exhaustive()
    }
}

/// Runs user code that the library calls while it waits. Unwinding from there would free buffers
/// that peers may be writing to, so a panic ends the job.
#[inline]
pub(crate) fn without_unwinding(complaint: &str, code: impl FnOnce()) {
    if let Err(_payload) = panic::catch_unwind(AssertUnwindSafe(code)) {
        if let Some(session) = SESSION.get().filter(|session| session.admits_this_thread()) {
            session.abort_for_panic(complaint);
        }
        std::process::abort();
    }
}

/// A user's value that the library may drop while it waits.
pub(crate) struct Entrusted<T>(ManuallyDrop<T>);

impl<T> Entrusted<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }

    pub(crate) fn get(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for Entrusted<T> {
    fn drop(&mut self) {
        // SAFETY: it is dropped only here.
        without_unwinding("a destructor panicked", || unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}
