//! One rank's connection to its job.

use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use oxmpi_base::{Result, context};
use oxmpi_btl::{Rank, Transport};
use oxmpi_btl_shm::{Process, Shm};
use oxmpi_coll::Workspace;
use oxmpi_pml::Engine;
use oxmpi_progress::Progress;
use oxmpi_tuning::{Log, Tuning};

use crate::diagnosis::{self, Monitor, Registry, ReportSource, Reporter};
use crate::finalize;
use crate::host::{Host, Notice, Question};
use crate::launcher::Launcher;
use crate::memory::Memory;
use crate::send_buffer::AttachedBuffer;
use crate::thread_level::ThreadLevel;

type Hook = Box<dyn FnOnce() -> Result<()> + Send>;

/// One rank's connection to its job. It dereferences to the rank's progress engine.
pub struct Runtime {
    progress: Arc<Progress>,
    workspace: Arc<Workspace>,
    monitor: Arc<Monitor>,
    memory: Memory,
    send_buffer: AttachedBuffer,
    contexts_issued: AtomicU64,
    tuning: Tuning,
    hosting: Option<Hosting>,
    users: Mutex<Users>,
    finalize_hooks: Mutex<Vec<Hook>>,
}

/// What keeps a rank in its job: `MPI_Init`, and [sessions](crate::Session).
#[derive(Default)]
pub(crate) struct Users {
    has_world: bool,
    pub(crate) sessions: usize,
    pub(crate) send_buffers: Vec<Arc<AttachedBuffer>>,
    pub(crate) leaves_at_exit: bool,
    /// Whether that exit has begun. Other exit handlers may still have to finalize.
    pub(crate) is_exiting: bool,
    pub(crate) has_left: bool,
}

impl Users {
    fn are_gone(&self) -> bool {
        !self.has_world && self.sessions == 0
    }
}

/// What a [guest](crate::host) knows of its host.
#[derive(Clone, Copy)]
pub(crate) struct Hosting {
    pub(crate) host: Host,
    pub(crate) engine: usize,
    pub(crate) is_counting: bool,
    pub(crate) shares_memory: bool,
}

/// All that a [`Runtime`] is made from.
pub(crate) struct Parts {
    pub(crate) rank: Rank,
    /// The node of each rank.
    pub(crate) nodes: Arc<[u32]>,
    /// Whether ranks outnumber CPUs on this node, which decides how this rank waits.
    pub(crate) is_node_crowded: bool,
    /// The same for the node of rank 0, which decides the whole job's algorithms.
    pub(crate) is_job_crowded: bool,
    pub(crate) level: ThreadLevel,
    pub(crate) transports: Vec<Box<dyn Transport>>,
    pub(crate) flow: oxmpi_pml::Config,
    pub(crate) tuning: Tuning,
    pub(crate) log: Log,
    pub(crate) diagnosis: diagnosis::Config,
    /// A simulated rank has none, and panics where a real one would end the job.
    pub(crate) launcher: Option<Arc<Launcher>>,
    pub(crate) hosting: Option<Hosting>,
}

impl Runtime {
    /// # Safety
    /// The runtime's callers keep to the thread level.
    pub(crate) unsafe fn new(parts: Parts) -> Self {
        let Parts { rank, level, launcher, .. } = parts;
        let size = parts.nodes.len() as u32;
        let is_strict = parts.diagnosis.is_strict;
        let collectives = oxmpi_coll::Options {
            is_crowded: parts.is_job_crowded,
            is_strict,
            tuning: parts.tuning.coll,
            log: parts.log,
        };
        let workspace = Arc::new(Workspace::new(parts.nodes, collectives));
        let reporter = Reporter::new(rank, size, level, launcher, workspace.clone(), is_strict);
        let monitor = Arc::new(Monitor::new(reporter, parts.diagnosis));
        let options = oxmpi_progress::Options {
            is_threaded: level == ThreadLevel::Multiple,
            is_crowded: parts.is_node_crowded,
            is_timed: monitor.is_timing(),
            tuning: parts.tuning.wait,
            background: parts.tuning.background,
        };
        let engine = Engine::new(rank, size, parts.transports, parts.flow);
        // SAFETY: the caller's promise, and the monitor aborts without the engine.
        let mut progress = unsafe { Progress::new(engine, options, monitor.clone()) };
        if let Some(Hosting { host, engine, .. }) = parts.hosting {
            // SAFETY: the address is from the host's invitation.
            progress = progress.hosted_by(unsafe { host.engine(engine) });
        }
        Self {
            progress: Arc::new(progress),
            hosting: parts.hosting,
            users: Mutex::default(),
            finalize_hooks: Mutex::default(),
            workspace,
            monitor,
            memory: Memory::default(),
            send_buffer: AttachedBuffer::default(),
            contexts_issued: AtomicU64::new(0),
            tuning: parts.tuning,
        }
    }

    /// This process's world rank.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.monitor.reporter.rank
    }

    /// The number of ranks in the job.
    #[inline]
    pub fn size(&self) -> u32 {
        self.monitor.reporter.size
    }

    /// The number of the node that a rank runs on.
    #[inline]
    pub fn node_of(&self, world_rank: Rank) -> u32 {
        self.workspace.node_of(world_rank)
    }

    /// The level that it was started at.
    pub fn thread_level(&self) -> ThreadLevel {
        self.monitor.reporter.level
    }

    /// The tuning parameters in force.
    pub fn tuning(&self) -> &Tuning {
        &self.tuning
    }

    /// Its progress engine, for what must outlive a borrow.
    #[inline]
    pub fn engine(&self) -> &Arc<Progress> {
        &self.progress
    }

    /// What the collectives keep between calls.
    #[inline]
    pub fn workspace(&self) -> &Arc<Workspace> {
        &self.workspace
    }

    /// The C library, if this is its [guest](crate::host).
    #[inline]
    pub fn host(&self) -> Option<Host> {
        self.hosting.filter(|_| self.is_guest()).map(|hosting| hosting.host)
    }

    /// The process's buffer for buffered sends.
    pub fn send_buffer(&self) -> &AttachedBuffer {
        &self.send_buffer
    }

    /// Which of the job's programs this rank runs, if the launcher says.
    pub fn appnum(&self) -> Option<u32> {
        self.launcher()?.client()?.appnum().ok()?
    }

    /// How many ranks there is room for, if the launcher says.
    pub fn universe_size(&self) -> Option<u32> {
        self.launcher()?.client()?.universe_size().ok()?
    }

    /// Whether it reaches the other ranks of its node through shared memory.
    pub fn shares_memory(&self) -> bool {
        // SAFETY: nothing is done with the transport.
        let has_shm = || unsafe { self.ask_transport(|_: &mut Shm| ()) }.is_some();
        self.hosting.map_or_else(has_shm, |hosting| hosting.shares_memory)
    }

    /// The process of another rank, if this one can reach its memory.
    pub fn process_of(&self, world_rank: Rank) -> Option<Process> {
        if let Some(host) = self.host() {
            return host.ask::<Option<i32>>(Question::ProcessOf(world_rank)).map(Process);
        }
        // SAFETY: this only probes the other process.
        unsafe { self.ask_transport(|shm: &mut Shm| shm.process(world_rank)) }?
    }

    /// Whether `mpirun` wants statistics.
    pub fn is_counting(&self) -> bool {
        self.hosting.map_or(self.monitor.is_timing(), |hosting| hosting.is_counting)
    }

    /// Has `source` asked for its part of every later report.
    pub fn add_report_source(&self, source: Arc<dyn ReportSource>) {
        self.registry().add_source(source);
    }

    /// Tells the user of something that the job survives.
    pub fn warn(&self, message: &str) {
        match self.host() {
            Some(host) => host.tell(Notice::Warn(message.into())),
            None => self.monitor.reporter.warn(message),
        }
    }

    /// Tells deadlock reports of a panic, which may have ended a thread that other ranks wait for.
    pub fn note_panic(&self, message: String) {
        match self.host() {
            Some(host) => host.tell(Notice::Panicked(message)),
            None => _ = self.monitor.reporter.first_panic.set(message),
        }
    }

    /// Has `hook` run as the first step of finalizing, whichever language asks for that. A runtime
    /// that has one is then [sealed](Progress::seal).
    pub fn at_finalize(&self, hook: impl FnOnce() -> Result<()> + Send + 'static) {
        self.finalize_hooks.lock().unwrap_or_else(PoisonError::into_inner).push(Box::new(hook));
    }

    /// Gives the first error, or `None` if there are no hooks.
    pub(crate) fn run_finalize_hooks(&self) -> Option<Result<()>> {
        let hooks = std::mem::take(
            &mut *self.finalize_hooks.lock().unwrap_or_else(PoisonError::into_inner),
        );
        hooks.into_iter().map(|hook| hook()).reduce(Result::and)
    }

    /// How reports name the live communicator whose traffic, of any kind, carries `context`.
    pub fn describe_context(&self, context: u64) -> Option<String> {
        Some(self.registry().find(context)?.describe())
    }

    /// `MPI_Alloc_mem`: `len` uninitialised bytes, aligned to 64 or more. It works after finalizing.
    pub fn allocate(&self, len: usize) -> Result<NonNull<u8>> {
        self.allocate_aligned(len, 1)
    }

    /// As [`allocate`](Self::allocate), and aligned to `least`, which is a power of two.
    pub fn allocate_aligned(&self, len: usize, least: usize) -> Result<NonNull<u8>> {
        self.memory.allocate(self, len, least)
    }

    /// `MPI_Free_mem`. An address that [`allocate`](Self::allocate) did not give is an error.
    ///
    /// # Safety
    /// Nothing uses the memory any more.
    pub unsafe fn deallocate(&self, start: *mut u8) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.memory.deallocate(self, start) }
    }

    /// Notes the call of `MPI_Init`, which keeps it in its job until [`finalize`](Self::finalize).
    pub fn open_world(&self) {
        self.users().has_world = true;
    }

    /// `MPI_Finalize`. It leaves the job, unless the process has had a session and so leaves at its exit.
    pub fn finalize(&self) -> Result<()> {
        if let Some(host) = self.host() {
            return host.ask(Question::Finalize);
        }
        self.users().has_world = false;
        self.leave_if_due()
    }

    /// Leaves the job, unless something keeps it there.
    pub(crate) fn leave_if_due(&self) -> Result<()> {
        let mut users = self.users();
        if users.has_left || !users.are_gone() || (users.leaves_at_exit && !users.is_exiting) {
            return Ok(());
        }
        users.has_left = true;
        let is_exiting = users.is_exiting;
        drop(users);
        if is_exiting {
            // Any thread may be the one that exits, whatever the thread level.
            self.seal();
        }
        self.leave()
    }

    /// If it has no users but stays in its job, waits until the program may free the buffers of requests
    /// that it has freed. `call` has ended the last use.
    pub fn release_buffers(&self, call: &'static str) {
        let is_idle = |users: MutexGuard<'_, Users>| users.are_gone() && !users.has_left;
        if is_idle(self.users()) {
            self.wait_for_freed(call);
        }
    }

    /// Whether it has begun to leave its job. Afterwards, only memory may be allocated and freed.
    pub fn has_left(&self) -> bool {
        self.users().has_left
    }

    pub(crate) fn users(&self) -> MutexGuard<'_, Users> {
        self.users.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until every rank has called this and every message has arrived, and leaves the job.
    fn leave(&self) -> Result<()> {
        const CALL: &str = "MPI_Finalize";
        let hooked = self.run_finalize_hooks().inspect(|_| self.seal());
        self.drain(CALL);
        self.block_on(CALL, context::FINALIZE, self.quiesce())?;
        let verdict = self.monitor.at_finalize(self);
        self.close(CALL);
        if let Some(launcher) = self.launcher() {
            launcher.leave()?;
        }
        hooked.unwrap_or(Ok(())).and(verdict)
    }

    /// The step of finalizing that ends once no message is in flight in the whole job.
    pub async fn quiesce(&self) -> Result<()> {
        finalize::quiesce(self, self.rank(), self.size()).await
    }

    /// A base context that no process of the job has issued, or will.
    pub(crate) fn issue_context(&self) -> u64 {
        if let Some(host) = self.host() {
            return host.ask(Question::IssueContext);
        }
        context::issued(self.contexts_issued.fetch_add(1, Relaxed), self.rank(), self.size())
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.monitor.reporter.registry
    }

    fn launcher(&self) -> Option<&Launcher> {
        self.monitor.reporter.launcher()
    }
}

impl Deref for Runtime {
    type Target = Progress;

    #[inline(always)]
    fn deref(&self) -> &Progress {
        &self.progress
    }
}
