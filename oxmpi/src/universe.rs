//! The start and end of a rank.

use std::fmt;
use std::marker::PhantomData;
use std::panic;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::instance::{Instance, is_main_thread};
use crate::raw::{Comm, Runtime, SendBuffer, ThreadLevel};
use crate::{Communicator, Error, ErrorKind, Result, Threads};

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
    let (instance, report) = (universe.world.instance(), panic::take_hook());
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        if !is_main_thread() {
            instance.abort_for_panic("a thread panicked");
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
    runtime.send_buffer().attach(SendBuffer { address: 0, len: None })?;
    let instance = Instance::install(runtime, level);
    Ok(Universe {
        world: Communicator::new(instance, Comm::world(instance.runtime.clone())),
        alone: Communicator::new(instance, Comm::self_(instance.runtime.clone())),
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
        self.world.instance().finalize()
    }
}

impl Drop for Universe {
    // Aborting on a plain drop would hide the error that `main` is about to print. The launcher
    // ends the job when such a rank exits.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.world.instance().abort_for_panic("panicked");
        }
    }
}

impl fmt::Debug for Universe {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Universe").field("world", &self.world).finish_non_exhaustive()
    }
}
