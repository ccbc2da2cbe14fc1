//! Communicators.

mod agree;
mod arrange;
mod create;
mod dup;
mod inter;
mod registry;
mod split;

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub use registry::{Communicators, Purpose};
pub use split::SplitType;

use super::{Attributes, Comparison, Group, Info, Runtime, Topology};
use crate::{Error, ErrorKind, Result};

/// A group of processes, or two, with a context of their own to communicate in.
pub struct Comm {
    runtime: Arc<Runtime>,
    /// Changes only when a nonblocking duplicate learns it, which its request then publishes.
    context: AtomicU64,
    rank: usize,
    /// The remote group of an intercommunicator, and otherwise the only one.
    peers: Group,
    /// The local side of an intercommunicator.
    local: Option<Arc<Comm>>,
    collectives: AtomicU32,
    layout: OnceLock<Box<dyn Any + Send + Sync>>,
    topology: Option<Arc<Topology>>,
    attributes: Attributes,
    labels: Mutex<Labels>,
    /// The call that made it.
    origin: &'static str,
    registry_entry: usize,
}

#[derive(Default)]
struct Labels {
    name: String,
    info: Info,
}

/// Everything that makes a communicator but its context.
struct Shape {
    origin: &'static str,
    rank: usize,
    group: Group,
    remote: Option<Group>,
    topology: Option<Arc<Topology>>,
}

impl Shape {
    fn intra(origin: &'static str, group: Group, rank: usize) -> Self {
        Self { origin, rank, group, remote: None, topology: None }
    }
}

impl Comm {
    /// The most bytes that a name keeps.
    pub const MAX_NAME: usize = 127;

    /// `MPI_COMM_WORLD`. Make only one for each runtime.
    pub fn world(runtime: Arc<Runtime>) -> Arc<Self> {
        let shape =
            Shape::intra("init", Group::consecutive(0, runtime.size()), runtime.rank() as usize);
        let world = Self::new(&runtime, registry::WORLD, shape);
        world.set_name("MPI_COMM_WORLD");
        world
    }

    /// `MPI_COMM_SELF`. Make only one for each runtime.
    pub fn self_(runtime: Arc<Runtime>) -> Arc<Self> {
        let shape = Shape::intra("init", Group::consecutive(runtime.rank(), 1), 0);
        let alone = Self::new(&runtime, registry::SELF, shape);
        alone.set_name("MPI_COMM_SELF");
        alone
    }

    fn new(runtime: &Arc<Runtime>, context: u64, shape: Shape) -> Arc<Self> {
        let Shape { origin, rank, group, remote, topology } = shape;
        let (peers, local) = match remote {
            Some(remote) => {
                let side = Shape::intra(origin, group, rank);
                (remote, Some(Self::new(runtime, context + registry::LOCAL_SIDE, side)))
            }
            None => (group, None),
        };
        Arc::new_cyclic(|comm| Self {
            runtime: runtime.clone(),
            context: AtomicU64::new(context),
            origin,
            rank,
            peers,
            local,
            collectives: AtomicU32::new(0),
            layout: OnceLock::new(),
            topology,
            attributes: Attributes::new(),
            labels: Mutex::default(),
            registry_entry: runtime.communicators().insert(context, comm.clone()),
        })
    }

    /// Gives a nonblocking duplicate its context.
    fn settle(&self, context: u64) {
        self.context.store(context, Ordering::Relaxed);
        self.runtime.communicators().update(self.registry_entry, context);
        self.local.iter().for_each(|local| local.settle(context + registry::LOCAL_SIDE));
    }

    /// Waits for a collective creation.
    #[inline]
    fn block_on<F: Future>(&self, call: &'static str, creation: F) -> F::Output {
        self.runtime.block_on(call, self.context() | 1, creation)
    }

    /// The runtime that carries its messages.
    #[inline]
    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    /// The context of point-to-point messages. Its low bit is clear, and collectives set it.
    #[inline]
    pub fn context(&self) -> u64 {
        self.context.load(Ordering::Relaxed)
    }

    /// This process's rank in the local group.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self) -> usize {
        self.group().size()
    }

    /// The local group.
    #[inline]
    pub fn group(&self) -> &Group {
        self.local.as_ref().map_or(&self.peers, |local| &local.peers)
    }

    /// The remote group, if this is an intercommunicator.
    #[inline]
    pub fn remote_group(&self) -> Option<&Group> {
        self.is_inter().then_some(&self.peers)
    }

    /// The group that sources and destinations refer to: the remote one, if there is one.
    #[inline]
    pub fn peers(&self) -> &Group {
        &self.peers
    }

    /// Whether this is an intercommunicator.
    #[inline]
    pub fn is_inter(&self) -> bool {
        self.local.is_some()
    }

    /// For an intercommunicator, a private intracommunicator over its local group.
    #[inline]
    pub fn local(&self) -> Option<&Arc<Comm>> {
        self.local.as_ref()
    }

    /// Numbers the collective that is being started, from 0 to 2^30 - 1 and round again.
    ///
    /// MPI forbids two threads to start collectives on one communicator at once, so this needs no
    /// locked instruction.
    #[inline]
    pub fn next_collective(&self) -> i32 {
        let sequence = self.collectives.load(Ordering::Relaxed);
        self.collectives.store(sequence.wrapping_add(1), Ordering::Relaxed);
        sequence as i32 & (i32::MAX >> 1)
    }

    /// The number that the next collective will get.
    pub(super) fn collectives_started(&self) -> i32 {
        self.collectives.load(Ordering::Relaxed) as i32 & (i32::MAX >> 1)
    }

    /// What the collectives keep about this communicator, made by `build` on first use.
    ///
    /// # Panics
    /// If it was first asked for as another type.
    #[inline]
    pub fn layout<T: Any + Send + Sync>(&self, build: impl FnOnce() -> T) -> &T {
        let layout = self.layout.get_or_init(|| Box::new(build()));
        layout.downcast_ref().expect("a communicator has one type of layout")
    }

    /// Its topology, if it has one.
    pub fn topology(&self) -> Option<&Topology> {
        self.topology.as_deref()
    }

    /// What libraries have cached on it.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// `MPI_Comm_compare`.
    pub fn compare(&self, other: &Self) -> Comparison {
        if std::ptr::eq(self, other) {
            return Comparison::Identical;
        }
        let remote = match (self.remote_group(), other.remote_group()) {
            (None, None) => Comparison::Identical,
            (Some(ours), Some(theirs)) => ours.compare(theirs),
            _ => Comparison::Unequal,
        };
        self.group().compare(other.group()).max(remote).max(Comparison::Congruent)
    }

    /// Its name in this process, which is empty until one is set.
    pub fn name(&self) -> String {
        self.labels().name.clone()
    }

    /// Its name or, if it has none, words that identify it on all its ranks.
    pub fn describe(&self) -> String {
        let name = self.name();
        if !name.is_empty() {
            return name;
        }
        format!("communicator {} (from {})", registry::number(self.context()), self.origin)
    }

    /// Names it, for messages. Trailing spaces, and what is beyond [`Self::MAX_NAME`], are dropped.
    pub fn set_name(&self, name: &str) {
        let kept = &name[..name.floor_char_boundary(Self::MAX_NAME)];
        self.labels().name = kept.trim_end_matches(' ').into();
    }

    /// The hints that it has been given. None changes what it does.
    pub fn info(&self) -> Info {
        self.labels().info.clone()
    }

    /// Adds hints, replacing those of the same keys.
    pub fn set_info(&self, info: &Info) {
        self.labels().info.update(info);
    }

    /// What `MPI_Comm_free` does before the last reference is dropped: deletes the attributes,
    /// newest first, passing `owner` to their callbacks. After an error it is still usable.
    pub fn free(&self, owner: usize) -> Result<()> {
        self.attributes.clear(owner)
    }

    pub(super) fn require_intra(&self, purpose: &str) -> Result<()> {
        if self.is_inter() {
            let message = format!("{purpose} needs an intracommunicator: merge this one first");
            return Err(Error::new(ErrorKind::Communicator, message));
        }
        Ok(())
    }

    fn labels(&self) -> MutexGuard<'_, Labels> {
        self.labels.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        self.runtime.communicators().remove(self.registry_entry);
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Comm")
            .field("name", &self.name())
            .field("context", &self.context())
            .field("rank", &self.rank)
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
