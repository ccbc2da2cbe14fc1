//! One rank's connection to its job.

use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use oxmpi_base::{Result, context};
use oxmpi_btl::{Rank, Transport};
use oxmpi_btl_shm::{Process, Shm};
use oxmpi_coll::Workspace;
use oxmpi_pml::Engine;
use oxmpi_progress::Progress;
use oxmpi_tuning::{Log, Tuning};

use crate::diagnosis::{self, Monitor, Registry, ReportSource, Reporter};
use crate::finalize;
use crate::launcher::Launcher;
use crate::memory::Memory;
use crate::send_buffer::AttachedBuffer;
use crate::thread_level::ThreadLevel;

/// One rank's connection to its job. It dereferences to the rank's progress engine.
pub struct Runtime {
    progress: Arc<Progress>,
    workspace: Arc<Workspace>,
    monitor: Arc<Monitor>,
    memory: Memory,
    send_buffer: AttachedBuffer,
    contexts_issued: AtomicU64,
    tuning: Tuning,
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
        Self {
            // SAFETY: the caller's promise, and the monitor aborts without the engine.
            progress: Arc::new(unsafe { Progress::new(engine, options, monitor.clone()) }),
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
        unsafe { self.ask_transport(|_: &mut Shm| ()) }.is_some()
    }

    /// The process of another rank, if this one can reach its memory.
    pub fn process_of(&self, world_rank: Rank) -> Option<Process> {
        // SAFETY: this only probes the other process.
        unsafe { self.ask_transport(|shm: &mut Shm| shm.process(world_rank)) }?
    }

    /// Whether `mpirun` wants statistics.
    pub fn is_counting(&self) -> bool {
        self.monitor.is_timing()
    }

    /// Has `source` asked for its part of every later report.
    pub fn add_report_source(&self, source: Arc<dyn ReportSource>) {
        self.registry().add_source(source);
    }

    /// Tells the user of something that the job survives.
    pub fn warn(&self, message: &str) {
        self.monitor.reporter.warn(message);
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

    /// Waits until every rank has called this and every message has arrived, and leaves the job.
    /// After it, only memory may be allocated and freed.
    pub fn finalize(&self) -> Result<()> {
        const CALL: &str = "MPI_Finalize";
        self.drain(CALL);
        self.block_on(CALL, context::FINALIZE, self.quiesce())?;
        let verdict = self.monitor.at_finalize(self);
        self.close(CALL);
        if let Some(launcher) = self.launcher() {
            launcher.leave()?;
        }
        verdict
    }

    /// The step of finalizing that ends once no message is in flight in the whole job.
    pub async fn quiesce(&self) -> Result<()> {
        finalize::quiesce(self, self.rank(), self.size()).await
    }

    /// A base context that no process of the job has issued, or will.
    pub(crate) fn issue_context(&self) -> u64 {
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
