//! The way back from a context id to whatever owns it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use oxmpi_base::context;
use oxmpi_coll::Communicator;
use slab::Slab;

/// The owner of a block of contexts.
pub(crate) trait Describe: AsRef<Communicator> + Send + Sync {
    /// Words that identify it to the user.
    fn describe(&self) -> String;

    /// Whether its point-to-point traffic is the library's own, which reports leave out.
    fn is_private(&self) -> bool;
}

/// What a layer above the communicators adds to its rank's reports. The engine's lock is not held.
pub trait ReportSource: Send + Sync {
    /// For a deadlock report: what the rank "has", such as "window 3 locked by rank 1".
    fn remarks(&self) -> Vec<String>;

    /// For `mpirun --stats`.
    fn counters(&self) -> Vec<(&'static str, u64)>;
}

type Entries = Slab<(u64, Weak<dyn Describe>)>;

/// The live owners, with their base contexts, and the other sources of reports.
#[derive(Default)]
pub(crate) struct Registry(Mutex<Entries>, Mutex<Vec<Arc<dyn ReportSource>>>);

impl Registry {
    /// The owner whose traffic, of any kind, carries `context`. Takes linear time.
    ///
    /// Dropping the result may drop a communicator, and with it its attributes' values.
    pub(crate) fn find(&self, context: u64) -> Option<Arc<dyn Describe>> {
        let wanted = context::owner(context)?;
        self.entries().iter().find(|(_, (base, _))| *base == wanted)?.1.1.upgrade()
    }

    pub(crate) fn insert(&self, base: u64, owner: Weak<dyn Describe>) -> usize {
        self.entries().insert((base, owner))
    }

    pub(crate) fn update(&self, entry: usize, base: u64) {
        self.entries()[entry].0 = base;
    }

    pub(crate) fn remove(&self, entry: usize) {
        self.entries().remove(entry);
    }

    pub(crate) fn add_source(&self, source: Arc<dyn ReportSource>) {
        self.1.lock().unwrap_or_else(PoisonError::into_inner).push(source);
    }

    pub(crate) fn sources(&self) -> Vec<Arc<dyn ReportSource>> {
        self.1.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
