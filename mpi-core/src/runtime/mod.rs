//! One rank's connection to its job.

mod finalize;
mod huge;
mod lock;
mod memory;
mod pace;
mod sleep;
mod sync;
mod transfer;
mod wait;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use oxmpi_btl::{Directory, Fault, Rank, Transport};
use oxmpi_pml::{Config, Engine, Stats};

pub use transfer::Transfer;
pub(super) use transfer::misfit;
pub(super) use wait::{Awaited, Waiting};

use self::lock::{Guard, Lock};
use super::Communicators;
use super::coll::Workspace;
use super::diagnosis::Diagnosis;
use super::p2p::SendBuffers;
use super::request::Requests;
use super::startup::Launcher;

/// Which threads may call, as MPI ranks the choices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadLevel {
    /// The process has one thread.
    Single,
    /// Only the thread that started the library calls it.
    Funneled,
    /// One thread calls at a time.
    Serialized,
    /// Any thread calls at any time.
    Multiple,
}

/// One rank's connection to its job.
///
/// A failure of a transport ends the job from whichever call meets it, so no call returns one.
pub struct Runtime {
    core: Lock<Core>,
    /// Changes whenever something may have happened that a waiting thread should look at.
    activity: AtomicU32,
    place: Place,
    level: ThreadLevel,
    /// A simulated rank has none.
    launcher: Option<Arc<Launcher>>,
    pace: pace::Pace,
    bed: sleep::Bed,
    memory: memory::Memory,
    communicators: Communicators,
    send_buffers: SendBuffers,
    workspace: Workspace,
    diagnosis: Diagnosis,
}

/// Where a rank stands in its job.
pub(super) struct Place {
    pub(super) rank: Rank,
    pub(super) nodes: Arc<[u32]>,
    /// Whether ranks outnumber CPUs on this node, and on that of rank 0.
    pub(super) is_crowded_here: bool,
    pub(super) is_crowded: bool,
}

/// All that the lock guards. No user code runs, and nothing that takes the lock is dropped, under it.
pub(super) struct Core {
    pub(super) engine: Engine,
    pub(super) requests: Requests,
    sleep: sleep::State,
}

impl Runtime {
    /// A rank over the given transports, with no launcher, for the simulator. `nodes` numbers each
    /// rank's node. It panics where a real one would end the job.
    pub fn assemble(
        rank: Rank,
        nodes: Arc<[u32]>,
        transports: Vec<Box<dyn Transport>>,
        config: Config,
    ) -> Arc<Self> {
        let place = Place { rank, nodes, is_crowded_here: false, is_crowded: false };
        // SAFETY: this level has a lock.
        Arc::new(unsafe { Self::new(place, transports, config, ThreadLevel::Multiple, None) })
    }

    /// # Safety
    /// The runtime's callers keep to `level`.
    pub(super) unsafe fn new(
        place: Place,
        transports: Vec<Box<dyn Transport>>,
        config: Config,
        level: ThreadLevel,
        launcher: Option<Arc<Launcher>>,
    ) -> Self {
        let engine = Engine::new(place.rank, place.nodes.len() as u32, transports, config);
        let core = Core { engine, requests: Requests::default(), sleep: sleep::State::Awake };
        Self {
            core: match level {
                ThreadLevel::Multiple => Lock::new(core),
                // SAFETY: below that level one thread calls at a time, and guards are never nested.
                _ => unsafe { Lock::unneeded(core) },
            },
            activity: AtomicU32::new(0),
            pace: pace::Pace::default(),
            place,
            level,
            launcher,
            bed: sleep::Bed::default(),
            memory: memory::Memory::default(),
            communicators: Communicators::default(),
            send_buffers: SendBuffers::default(),
            workspace: Workspace::default(),
            diagnosis: Diagnosis::default(),
        }
    }

    /// Has a simulated rank act as if ranks outnumbered CPUs, or as if they did not.
    pub fn set_crowded(&mut self, is_crowded: bool) {
        self.place.is_crowded = is_crowded;
    }

    /// This process's world rank.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.place.rank
    }

    /// The number of ranks in the job.
    #[inline]
    pub fn size(&self) -> u32 {
        self.place.nodes.len() as u32
    }

    /// The number of the node that a rank runs on.
    #[inline]
    pub fn node_of(&self, world_rank: Rank) -> u32 {
        self.place.nodes[world_rank as usize]
    }

    /// Whether ranks outnumber CPUs. Every rank of a job gives the same answer.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.place.is_crowded
    }

    /// The level that it was started at.
    pub fn thread_level(&self) -> ThreadLevel {
        self.level
    }

    /// Its live communicators.
    pub fn communicators(&self) -> &Communicators {
        &self.communicators
    }

    /// What the collectives keep between calls.
    #[inline]
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// What its engine and transports have done.
    pub fn stats(&self) -> Stats {
        self.look().engine.stats()
    }

    /// Which of the job's programs this rank runs, if the launcher says.
    pub fn appnum(&self) -> Option<u32> {
        self.launcher.as_ref()?.client()?.appnum().ok()?
    }

    /// How many ranks there is room for, if the launcher says.
    pub fn universe_size(&self) -> Option<u32> {
        self.launcher.as_ref()?.client()?.universe_size().ok()?
    }

    /// Tells the user of something that the job survives.
    pub fn warn(&self, message: &str) {
        if let Some(launcher) = &self.launcher {
            launcher.warn(message);
        }
    }

    /// Lets pass a mistake that the standard forbids, but that MPICH runs to the right answer. The
    /// first of each `kind` gets a warning. In strict mode each is an error.
    #[cold]
    pub fn tolerate(
        &self,
        kind: &'static str,
        mistake: impl FnOnce() -> crate::Error,
    ) -> crate::Result<()> {
        if self.diagnosis.is_strict {
            return Err(mistake());
        }
        let mut kinds = self.diagnosis.tolerated.lock().unwrap_or_else(|it| it.into_inner());
        if !kinds.contains(&kind) {
            kinds.push(kind);
            self.warn(&format!("{}. `mpirun --strict` makes this an error", mistake()));
        }
        Ok(())
    }

    /// Ends the job with `status`, giving `message` as the reason.
    #[cold]
    pub fn abort(&self, status: i32, message: &str) -> ! {
        self.end_job(status, &Fault::new(message))
    }

    #[cold]
    fn end_job(&self, status: i32, fault: &Fault) -> ! {
        match &self.launcher {
            Some(launcher) => launcher.end_job(status, fault),
            None => panic!("rank {}: {fault}", self.rank()),
        }
    }

    /// The value, unless the engine has failed, which ends the job.
    #[inline(always)]
    pub(super) fn survive<T>(&self, result: Result<T, Fault>) -> T {
        result.unwrap_or_else(|fault| self.end_job(1, &fault))
    }

    pub(super) fn launcher(&self) -> Option<&Launcher> {
        self.launcher.as_deref()
    }

    #[inline]
    pub(super) fn diagnosis(&self) -> &Diagnosis {
        &self.diagnosis
    }

    pub(super) fn with_diagnosis(self, diagnosis: Diagnosis) -> Self {
        Self { diagnosis, ..self }
    }

    pub(super) fn activity(&self) -> u32 {
        self.activity.load(Ordering::Relaxed)
    }

    pub(super) fn send_buffers(&self) -> &SendBuffers {
        &self.send_buffers
    }

    /// The core, for anything. Threads that are waiting look again afterwards.
    #[inline(always)]
    pub(super) fn enter(&self) -> Guard<'_, Core> {
        let mut core = self.look();
        if core.is_shared() {
            self.stir(&mut core);
        }
        core
    }

    /// The core, for what neither uses a transport nor could end another thread's wait.
    #[inline(always)]
    pub(super) fn look(&self) -> Guard<'_, Core> {
        // SAFETY: guards are never nested; see `Core`.
        unsafe { self.core.lock() }
    }

    /// Only the lock's holder calls this, so it needs no read-modify-write.
    #[inline(always)]
    fn note_activity(&self) {
        let count = self.activity.load(Ordering::Relaxed);
        self.activity.store(count.wrapping_add(1), Ordering::Relaxed);
    }
}
