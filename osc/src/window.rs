//! A window's life, and what can be asked of it.

use std::future::poll_fn;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use oxmpi_core::coll::{self, Call};
use oxmpi_core::{Attributes, Comm, ErrorKind, Info, Result, context};

use crate::create::{Memory, create, gather};
use crate::origin::Completion;
use crate::state::{Flavor, State, Target, access};
use crate::wire::Flags;
use crate::workspace::Workspace;
use crate::{hints, lock, refuse, server};

/// A window. Its ranks are those of the communicator that it was made on.
///
/// Its `async` methods are MPI's blocking calls: run each with [`block_on`](Self::block_on). It serves
/// other ranks until it is [freed](Self::free), even if it is dropped first.
pub struct Window {
    pub(crate) state: Arc<State>,
    workspace: Arc<Workspace>,
    entry: usize,
    /// Its memory, if that is from `Runtime::allocate`.
    allocation: Option<NonNull<u8>>,
    attributes: Attributes,
    name: Mutex<Vec<u8>>,
}

// SAFETY: the allocation is only an address to free.
unsafe impl Send for Window {}
// SAFETY: as above.
unsafe impl Sync for Window {}

/// One rank's part of a window.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// Its first byte, if this process can address it.
    pub start: Option<NonNull<u8>>,
    /// Its bytes.
    pub size: usize,
    /// The bytes in a unit of displacement.
    pub unit: usize,
}

impl Window {
    /// Makes a window, which is collective over `comm`. `unit` is this rank's unit of displacement.
    ///
    /// # Safety
    /// The program's own memory stays readable and writable until the window is freed.
    pub async unsafe fn create(
        workspace: &Arc<Workspace>,
        comm: &Comm,
        (memory, unit): (Memory, usize),
        info: &Info,
    ) -> Result<Self> {
        let (state, allocation) = create(workspace, comm, (memory, unit), info).await?;
        let state = Arc::new(state);
        let (comm, progress) = (&state.comm, state.comm.progress());
        comm.set_info(&hints::in_force(info));
        // SAFETY: the task holds nothing that is tied to this thread, and runs no callback.
        let task =
            unsafe { progress.spawn("a window", comm.context(), server::serve(state.clone())) };
        progress.free(*state.task.get_or_init(|| task))?;
        let window = Self {
            entry: lock(&workspace.windows).insert(Arc::downgrade(&state)),
            workspace: workspace.clone(),
            allocation,
            attributes: Attributes::new(),
            name: Mutex::default(),
            state: state.clone(),
        };
        if let Some((start, len)) = window.mapped_library_memory() {
            // SAFETY: the pages stay mapped until `free`, which disowns them.
            unsafe { progress.adopt(start, len) };
        }
        Ok(window)
    }

    /// This rank's memory, if it is in the node's block, which the transports know nothing of.
    fn mapped_library_memory(&self) -> Option<(*mut u8, usize)> {
        let is_mapped = self.allocation.is_none() && self.flavor() == Flavor::Allocate;
        Some((self.state.own_base(), self.state.own().size))
            .filter(|&(_, len)| is_mapped && len > 0)
    }

    /// Fails if this rank has an epoch open, and so may not free it.
    pub fn check_idle(&self) -> Result<()> {
        self.check_no_access("be freed")?;
        self.check_no_exposure("be freed")
    }

    /// `MPI_Win_free`, but for its attributes. Collective.
    ///
    /// # Safety
    /// Once this has succeeded, the window is only dropped, and its library memory is not used.
    pub async unsafe fn free(&self) -> Result<()> {
        self.check_idle()?;
        self.complete_all(Completion::Local).await?;
        // A barrier would match another rank's fence, and that rank would go on to access freed memory.
        gather(self.comm(), [0]).await?;
        // SAFETY: the caller's promise, and all ranks have got here.
        unsafe { self.release() }.await
    }

    /// The last part of [`free`](Self::free), which waits for no other rank's calls.
    ///
    /// # Safety
    /// As for `free`, and every rank has ended its last epoch.
    pub async unsafe fn release(&self) -> Result<()> {
        let (state, runtime) = (&*self.state, self.comm().runtime());
        state.is_stopping.store(true, Release);
        state.wake_task();
        until(|| {
            let mut origin = lock(&state.origin);
            origin.links.retain(|&target, link| {
                link.reap((&state.comm, target), None);
                link.is_sending()
            });
            origin.links.is_empty() && state.has_stopped.load(Acquire)
        })
        .await;
        lock(&self.workspace.windows).remove(self.entry);
        self.mapped_library_memory().inspect(|&(start, _)| runtime.disown(start));
        // SAFETY: the caller's promise, and no other rank is accessing it.
        self.allocation.map_or(Ok(()), |it| unsafe { runtime.deallocate(it.as_ptr()) })
    }

    /// Waits for one of its calls, in the MPI function `call`.
    #[inline]
    pub fn block_on<F: Future>(&self, call: &'static str, work: F) -> F::Output {
        self.state.comm.block_on(call, work)
    }

    /// Its private communicator.
    #[inline]
    pub fn comm(&self) -> &Arc<Comm> {
        &self.state.comm
    }

    /// How it was made.
    pub fn flavor(&self) -> Flavor {
        self.state.flavor
    }

    /// The part of `rank`.
    pub fn segment(&self, rank: usize) -> Result<Segment> {
        let &Target { mapped, size, unit, .. } = self.target(rank)?;
        Ok(Segment { start: mapped, size, unit })
    }

    /// Whether the program lets the parts of a shared window lie apart.
    pub fn allows_gaps(&self) -> bool {
        hints::allows_gaps(&self.info())
    }

    /// What libraries have cached on it.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// Its name in this process, which is empty until one is set.
    pub fn name(&self) -> Vec<u8> {
        lock(&self.name).clone()
    }

    /// Names it, for messages, as a communicator is named.
    pub fn set_name(&self, name: &[u8]) {
        let comm = self.comm();
        comm.set_name(name);
        *lock(&self.name) = comm.name();
        if comm.name().is_empty() {
            comm.set_name(format!("window {}", context::number(comm.context())));
        }
    }

    /// The hints in force.
    pub fn info(&self) -> Info {
        self.comm().info()
    }

    /// Adds hints, replacing those of the same keys.
    pub fn set_info(&self, info: &Info) {
        let mut all = self.info();
        all.update(info);
        self.comm().set_info(&hints::in_force(&all));
    }

    /// `MPI_Win_attach`.
    ///
    /// # Safety
    /// The memory stays readable and writable until it is detached, or the window is freed.
    pub unsafe fn attach(&self, start: *mut u8, len: usize) -> Result<()> {
        self.check_dynamic()?;
        lock(&self.state.attachments).attach(start.expose_provenance() as isize, len)
    }

    /// `MPI_Win_detach`.
    pub fn detach(&self, start: *const u8) -> Result<()> {
        self.check_dynamic()?;
        lock(&self.state.attachments).detach(start.addr() as isize)
    }

    fn check_dynamic(&self) -> Result<()> {
        match self.flavor() {
            Flavor::Dynamic => Ok(()),
            _ => refuse(ErrorKind::Flavor, format!("{} is not dynamic", self.comm().describe())),
        }
    }

    #[inline(always)]
    pub(crate) fn target(&self, rank: usize) -> Result<&Target> {
        #[cold]
        fn unknown<T>(comm: &Comm, rank: usize) -> Result<T> {
            let (window, size) = (comm.describe(), comm.size());
            refuse(
                ErrorKind::Rank,
                format!("there is no rank {rank} in {window}, which has {size}"),
            )
        }
        self.state.targets.get(rank).map_or_else(|| unknown(self.comm(), rank), Ok)
    }

    /// Fails, saying that the window cannot do `what`, if this rank has an access epoch open.
    pub(crate) fn check_no_access(&self, what: &str) -> Result<()> {
        match self.state.access.load(Relaxed) {
            access::ACTIVE => self.out_of_turn(what, "has operations that no fence has ended"),
            _ => self.check_only_fenced(what),
        }
    }

    /// The same, but an epoch between fences does not count.
    pub(crate) fn check_only_fenced(&self, what: &str) -> Result<()> {
        let state = &*self.state;
        if state.access.load(Relaxed) & access::LOCKED != 0 {
            self.out_of_turn(what, "has called MPI_Win_lock_all and not MPI_Win_unlock_all")
        } else if state.open_locks.load(Relaxed) > 0 {
            self.out_of_turn(what, "has called MPI_Win_lock and not MPI_Win_unlock")
        } else if state.is_started.load(Relaxed) {
            self.out_of_turn(what, "has called MPI_Win_start and not MPI_Win_complete")
        } else {
            Ok(())
        }
    }

    pub(crate) fn check_no_exposure(&self, what: &str) -> Result<()> {
        match lock(&self.state.exposure).is_posted {
            true => self.out_of_turn(what, "has called MPI_Win_post and not MPI_Win_wait"),
            false => Ok(()),
        }
    }

    /// As in "window 3 cannot be freed, since rank 1 has ...".
    #[cold]
    pub(crate) fn out_of_turn<T>(&self, what: impl std::fmt::Display, why: &str) -> Result<T> {
        let (window, rank) = (self.comm().describe(), self.comm().rank());
        refuse(ErrorKind::Epoch, format!("{window} cannot {what}, since rank {rank} {why}"))
    }

    pub(crate) async fn barrier(&self) -> Result<()> {
        // SAFETY: it has no buffers.
        unsafe { coll::run(self.comm(), self.comm().next_sequence(), Call::Barrier) }.await
    }

    /// Sends the batches of all links, and waits for their `completion`.
    pub(crate) async fn complete_all(&self, completion: Completion) -> Result<()> {
        let targets = Vec::from_iter(lock(&self.state.origin).links.keys().copied());
        self.complete_at(&targets, Flags::empty(), completion).await
    }

    /// Sends the batches to `targets` with these `flags`, and waits for their `completion`.
    pub(crate) async fn complete_at(
        &self,
        targets: &[usize],
        flags: Flags,
        completion: Completion,
    ) -> Result<()> {
        match self.send_to(targets, flags, completion) {
            Some(serial) => self.await_replies(targets, serial).await,
            None => Ok(()),
        }
    }

    /// The first half of that. It gives the last batch's number, unless there is nothing to hear of.
    #[inline]
    pub(crate) fn send_to(
        &self,
        targets: &[usize],
        flags: Flags,
        completion: Completion,
    ) -> Option<u64> {
        let (state, mut is_pending) = (&*self.state, false);
        state.short_operations.store(0, Relaxed);
        let mut origin = lock(&state.origin);
        for &target in targets {
            is_pending |= origin.send(&state.comm, target, flags, completion);
        }
        is_pending.then_some(origin.serial)
    }

    pub(crate) async fn await_replies(&self, mut targets: &[usize], serial: u64) -> Result<()> {
        let (state, mut outcome) = (&*self.state, Ok(()));
        until(|| {
            let mut origin = lock(&state.origin);
            while let [target, rest @ ..] = targets
                && let Some(ended) = origin.has_ended(&state.comm, *target, serial)
            {
                (targets, outcome) = (rest, outcome.clone().and(ended));
            }
            targets.is_empty()
        })
        .await;
        outcome
    }

    /// For a call that needs no message: serves the rank's other traffic now and then, since the
    /// program may be polling for what that brings.
    #[inline(always)]
    pub(crate) fn serve_others(&self) {
        let calls = self.state.idle_calls.load(Relaxed) + 1;
        let is_due = calls >= self.state.tuning.poll_every;
        self.state.idle_calls.store(if is_due { 0 } else { calls }, Relaxed);
        if is_due {
            self.comm().progress().poll();
        }
    }
}

/// Waits for what a transfer or the window's task brings about. A blocking call looks again after each.
pub(crate) async fn until(mut has_happened: impl FnMut() -> bool) {
    poll_fn(|_| if has_happened() { Poll::Ready(()) } else { Poll::Pending }).await;
}
