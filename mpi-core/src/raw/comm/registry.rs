//! Context ids, and the way back from one to its communicator.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use oxmpi_btl::Rank;
use slab::Slab;

use super::Comm;

/// A communicator owns this many consecutive contexts, which keep kinds of traffic apart.
const CONTEXTS: u64 = 8;
/// The offset of the intracommunicator inside an intercommunicator, whose collectives take the next.
pub(super) const LOCAL_SIDE: u64 = 2;
pub(super) const WORLD: u64 = 0;
pub(super) const SELF: u64 = CONTEXTS;
const PREDEFINED: u64 = 2;

/// The live communicators of one runtime.
#[derive(Default)]
pub struct Communicators {
    issued: AtomicU64,
    live: Mutex<Slab<(u64, Weak<Comm>)>>,
}

impl Communicators {
    /// The live communicator whose traffic, of any kind, carries `context`. Takes linear time.
    ///
    /// Dropping the result may drop the communicator, and with it its attributes' values.
    pub fn find(&self, context: u64) -> Option<Arc<Comm>> {
        let wanted = context - context % CONTEXTS;
        self.live().iter().find(|(_, (known, _))| *known == wanted)?.1.1.upgrade()
    }

    /// A context id that no process of the job has issued, or will.
    ///
    /// Each counts in steps of the job's size from its own rank, which leaves each of a million ranks
    /// 2^41 ids, and smaller jobs more.
    pub fn issue(&self, world_rank: Rank, world_size: u32) -> u64 {
        let serial = self.issued.fetch_add(1, Ordering::Relaxed);
        (PREDEFINED + serial * u64::from(world_size) + u64::from(world_rank)) * CONTEXTS
    }

    pub(super) fn insert(&self, context: u64, comm: Weak<Comm>) -> usize {
        self.live().insert((context, comm))
    }

    pub(super) fn remove(&self, entry: usize) {
        self.live().remove(entry);
    }

    fn live(&self) -> MutexGuard<'_, Slab<(u64, Weak<Comm>)>> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
