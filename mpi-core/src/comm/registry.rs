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
/// The offset at which `create_group` meets.
pub(super) const GROUP_CREATION: u64 = 4;
/// The offset at which the leaders of a new intercommunicator meet.
pub(super) const BRIDGE: u64 = 5;
/// The offset of creations that have no parent, which belongs to no communicator.
pub(super) const NAMED_CREATION: u64 = 6;
pub(super) const WORLD: u64 = 0;
pub(super) const SELF: u64 = CONTEXTS;
/// What a nonblocking duplicate has until its ranks agree.
pub(super) const UNSETTLED: u64 = 2 * CONTEXTS;
const PREDEFINED: u64 = 3;

/// What the messages in a context are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The program's own sends and receives.
    PointToPoint,
    /// Collectives, whose tags are their numbers.
    Collective,
    /// Creating a communicator, with a tag that the program chose.
    Creation,
}

impl Purpose {
    /// The purpose of `context`.
    pub fn of(context: u64) -> Self {
        match context % CONTEXTS {
            0 => Self::PointToPoint,
            GROUP_CREATION | BRIDGE | NAMED_CREATION => Self::Creation,
            _ => Self::Collective,
        }
    }
}

/// The number by which messages name the communicator that owns `context`.
pub(super) fn number(context: u64) -> u64 {
    context / CONTEXTS
}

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
        if context == wanted + NAMED_CREATION {
            return None;
        }
        self.live().iter().find(|(_, (known, _))| *known == wanted)?.1.1.upgrade()
    }

    /// A context id that no process of the job has issued, or will.
    ///
    /// Each counts in steps of the job's size from its own rank, which leaves each of a million ranks
    /// 2^41 ids, and smaller jobs more.
    pub(super) fn issue(&self, world_rank: Rank, world_size: u32) -> u64 {
        let serial = self.issued.fetch_add(1, Ordering::Relaxed);
        (PREDEFINED + serial * u64::from(world_size) + u64::from(world_rank)) * CONTEXTS
    }

    pub(super) fn insert(&self, context: u64, comm: Weak<Comm>) -> usize {
        self.live().insert((context, comm))
    }

    pub(super) fn update(&self, entry: usize, context: u64) {
        self.live()[entry].0 = context;
    }

    pub(super) fn remove(&self, entry: usize) {
        self.live().remove(entry);
    }

    fn live(&self) -> MutexGuard<'_, Slab<(u64, Weak<Comm>)>> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
