//! The state of an open file, which its accesses share.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use oxmpi_core::{Comm, Error, ErrorKind, Result};

use crate::batch::Limits;
use crate::error::{in_file, refuse, system};
use crate::hints::{Hints, Switch};
use crate::lock;
use crate::memory::Direction;
use crate::mode::AccessMode;
use crate::pointer::SharedPointer;
use crate::storage::{Kind, Storage};
use crate::view::View;
use crate::workspace::Workspace;

/// The most bytes of a file that one write maps.
const MAPPED_SPAN: usize = 8 << 20;

pub(crate) struct Handle {
    pub workspace: Arc<Workspace>,
    /// Private to the file, and named after it.
    pub comm: Arc<Comm>,
    pub path: PathBuf,
    /// What to delete at the end, wherever the program's working directory is by then.
    pub temporary: Option<PathBuf>,
    pub mode: AccessMode,
    pub kind: Kind,
    /// Until it is closed.
    pub storage: RwLock<Option<Box<dyn Storage>>>,
    pub settings: Mutex<Arc<Settings>>,
    /// The individual file pointer.
    pub offset: AtomicU64,
    pub shared: SharedPointer,
    /// Whether this rank has changed the file since it last flushed.
    pub is_dirty: AtomicBool,
    /// The nonblocking accesses that have not ended.
    pub pending: AtomicUsize,
    /// Why data may have been lost. Every later sync and close reports it.
    pub loss: Mutex<Option<Error>>,
    /// The lock of atomic mode does not keep this rank's threads apart, so this does.
    pub atomic_turn: Mutex<()>,
}

/// What collective calls change. An access keeps those that it started with.
#[derive(Clone)]
pub(crate) struct Settings {
    pub view: View,
    pub hints: Hints,
    pub is_atomic: bool,
    pub aggregators: OnceLock<Vec<usize>>,
}

impl Settings {
    pub fn with_hints(&self, hints: Hints) -> Self {
        let is_same =
            (hints.aggregators, hints.per_node) == (self.hints.aggregators, self.hints.per_node);
        let aggregators = if is_same { self.aggregators.clone() } else { OnceLock::new() };
        Self { view: self.view.clone(), hints, is_atomic: self.is_atomic, aggregators }
    }

    pub fn aggregators(&self, comm: &Comm) -> &[usize] {
        self.aggregators.get_or_init(|| self.hints.choose_aggregators(comm))
    }
}

impl Handle {
    pub fn settings(&self) -> Arc<Settings> {
        lock(&self.settings).clone()
    }

    /// Says who failed to do what with which file.
    #[cold]
    pub fn failure(&self, action: &str, cause: Error) -> Error {
        in_file(self.comm.runtime().rank(), action, &self.path, cause)
    }

    pub fn with_storage<T>(&self, work: impl FnOnce(&dyn Storage) -> Result<T>) -> Result<T> {
        match &*self.storage.read().unwrap_or_else(PoisonError::into_inner) {
            Some(storage) => work(&**storage),
            None => refuse(ErrorKind::Io, "it has been closed"),
        }
    }

    /// Makes one call of the storage's, to its end.
    pub fn call<T>(&self, call: impl Fn(&dyn Storage) -> io::Result<T>) -> Result<T> {
        self.with_storage(|storage| crate::direct::retry(|| call(storage)).map_err(system))
    }

    pub fn note_change(&self) {
        self.is_dirty.store(true, Relaxed);
    }

    pub fn note_loss(&self, error: &Error) {
        lock(&self.loss).get_or_insert_with(|| error.clone());
    }

    pub fn check_direction(&self, direction: Direction) -> Result<()> {
        match direction {
            Direction::Read if self.mode.contains(AccessMode::WRITE_ONLY) => {
                refuse(ErrorKind::Access, "it is open only for writing")
            }
            Direction::Write if self.mode.contains(AccessMode::READ_ONLY) => {
                refuse(ErrorKind::ReadOnly, "it is open only for reading")
            }
            _ => Ok(()),
        }
    }

    pub fn check_random_access(&self) -> Result<()> {
        if self.mode.contains(AccessMode::SEQUENTIAL) {
            let cause = "it is open for sequential access, which has only the shared file pointer";
            return refuse(ErrorKind::Unsupported, cause);
        }
        Ok(())
    }

    /// Which pieces one access to the storage serves together.
    pub fn limits(&self, hints: &Hints, direction: Direction) -> Limits {
        let tuning = &self.workspace.tuning;
        let (switch, span) = match direction {
            Direction::Read => (hints.batch_read, hints.sieve_buffer),
            Direction::Write => (hints.batch_write, MAPPED_SPAN),
        };
        let gap = match (switch, direction) {
            (Switch::Disable, _) => 0,
            (Switch::Enable, Direction::Read) => span,
            _ if self.kind == Kind::Local => tuning.local_gap,
            (_, Direction::Read) => tuning.remote_gap,
            (_, Direction::Write) => 0,
        };
        Limits { gap, span }
    }

    /// Does `work` on `len` bytes of the file: on the worker if the caller `is_nonblocking`, and
    /// that is worth it.
    ///
    /// # Safety
    /// The future is not leaked.
    pub async unsafe fn execute<T: Send>(
        &self,
        is_nonblocking: bool,
        len: usize,
        work: impl FnOnce(&dyn Storage) -> Result<T> + Send,
    ) -> Result<T> {
        let is_brief = self.kind == Kind::Local && len <= self.workspace.tuning.inline_limit;
        if !is_nonblocking || is_brief {
            return self.with_storage(work);
        }
        // SAFETY: the caller's promise.
        unsafe { self.workspace.worker.run(self.comm.progress(), || self.with_storage(work)) }.await
    }
}
