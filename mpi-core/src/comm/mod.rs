//! Communicators (MPI 4.1, 7).

mod agree;
mod collective;
mod create;
mod dup;
mod inter;
mod meet;
mod split;
mod topology;
mod twin;

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use oxmpi_base::{Comparison, Error, ErrorKind, Group, Result, context};
use oxmpi_coll::Communicator;
use oxmpi_pml::Envelope;
use oxmpi_progress::host::HostOwned;
pub use split::SplitType;

use crate::AttachedBuffer;
use crate::Attributes;
use crate::Info;
use crate::Runtime;
use crate::Topology;
use crate::diagnosis::Describe;
use crate::host::{Host, Notice, Question, Twin};

/// A group of processes, or two, with a context of their own to communicate in.
///
/// It dereferences to the part that the collectives work with, which has its rank, groups and context.
pub struct Comm {
    base: Communicator,
    runtime: Arc<Runtime>,
    topology: Option<Arc<Topology>>,
    attributes: Attributes,
    send_buffer: AttachedBuffer,
    labels: Mutex<Labels>,
    /// The call that made it.
    origin: Cow<'static, str>,
    registry_entry: usize,
    in_collective: HostOwned<AtomicBool>,
    /// How many handles C has for it, which is more than one only after a guest has exported it.
    pub handles: AtomicUsize,
    /// In a guest, the host's communicator of the same context.
    twin: Option<Twin>,
}

#[derive(Default)]
struct Labels {
    name: Vec<u8>,
    info: Info,
    is_private: bool,
    is_disconnected: bool,
}

/// Everything that makes a communicator but its context.
struct Definition {
    origin: Cow<'static, str>,
    rank: usize,
    group: Group,
    remote: Option<Group>,
    topology: Option<Arc<Topology>>,
}

impl Definition {
    fn intra(origin: &'static str, group: Group, rank: usize) -> Self {
        Self { origin: origin.into(), rank, group, remote: None, topology: None }
    }
}

impl Comm {
    /// The most bytes that a name keeps.
    pub const MAX_NAME: usize = 127;

    /// `MPI_COMM_WORLD`. Make only one for each runtime.
    pub fn world(runtime: Arc<Runtime>) -> Arc<Self> {
        let definition = Definition::intra(
            "init",
            Group::consecutive(0, runtime.size()),
            runtime.rank() as usize,
        );
        let world = Self::new(&runtime, context::WORLD, definition);
        world.set_name("MPI_COMM_WORLD");
        world
    }

    /// `MPI_COMM_SELF`. Make only one for each runtime.
    pub fn self_(runtime: Arc<Runtime>) -> Arc<Self> {
        let definition = Definition::intra("init", Group::consecutive(runtime.rank(), 1), 0);
        let alone = Self::new(&runtime, context::SELF, definition);
        alone.set_name("MPI_COMM_SELF");
        alone
    }

    fn new(runtime: &Arc<Runtime>, context: u64, definition: Definition) -> Arc<Self> {
        let twin =
            runtime.host().map(|host| host.ask(Question::MakeTwin(definition.blueprint(context))));
        Self::assemble(runtime, context, definition, twin)
    }

    fn assemble(
        runtime: &Arc<Runtime>,
        context: u64,
        definition: Definition,
        twin: Option<Twin>,
    ) -> Arc<Self> {
        let Definition { origin, rank, group, remote, topology } = definition;
        let (progress, workspace) = (runtime.engine().clone(), runtime.workspace().clone());
        let mut base = Communicator::new(progress, workspace, context, group, rank);
        if let Some(remote) = remote {
            base = base.with_remote_group(remote);
        }
        if let Some(topology) = &topology {
            base = base.with_neighborhood(topology.neighborhood().clone());
        }
        if base.spans_jobs() {
            runtime.jobs().connect([base.group(), base.peers()]);
        }
        let in_collective = HostOwned::<AtomicBool>::default();
        if let Some(twin) = twin {
            // SAFETY: these are atomics of the twin's, which lives until this is dropped.
            unsafe {
                base.counters()
                    .into_iter()
                    .zip(twin.counters)
                    .for_each(|(ours, its)| ours.share(its));
                in_collective.share(twin.in_collective);
            }
        }
        Arc::new_cyclic(|comm: &Weak<Self>| Self {
            base,
            runtime: runtime.clone(),
            origin,
            topology,
            attributes: Attributes::new(),
            send_buffer: AttachedBuffer::default(),
            labels: Mutex::default(),
            registry_entry: runtime.registry().insert(context, comm.clone()),
            in_collective,
            handles: AtomicUsize::new(0),
            twin,
        })
    }

    /// Gives a nonblocking duplicate its context.
    pub(crate) fn assign_context(&self, context: u64) {
        if let Some((host, twin)) = self.twin() {
            host.tell(Notice::AssignContext(twin.comm, context));
        }
        self.base.set_context(context);
        self.runtime.registry().update(self.registry_entry, context);
    }

    /// Waits for work on its collective context, in the MPI function `call`.
    #[inline]
    pub fn block_on<F: Future>(&self, call: &'static str, work: F) -> F::Output {
        self.progress().block_on(call, self.collective_context(), work)
    }

    /// The runtime that it belongs to.
    #[inline]
    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    /// A flag by which a safe interface keeps two threads from starting collectives at once.
    #[inline]
    pub fn in_collective(&self) -> &AtomicBool {
        &self.in_collective
    }

    #[inline(always)]
    pub(crate) fn twin(&self) -> Option<(Host, &Twin)> {
        self.runtime.host().zip(self.twin.as_ref())
    }

    /// The remote group, if this is an intercommunicator.
    #[inline]
    pub fn remote_group(&self) -> Option<&Group> {
        self.is_inter().then_some(self.peers())
    }

    /// Its own buffer for buffered sends, which goes before the process's.
    pub fn send_buffer(&self) -> &AttachedBuffer {
        &self.send_buffer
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
        if std::ptr::eq(self, other)
            || self.twin.zip(other.twin).is_some_and(|(a, b)| a.comm == b.comm)
        {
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
    pub fn name(&self) -> Vec<u8> {
        match self.twin() {
            Some((host, twin)) => host.ask(Question::Name(twin.comm)),
            None => self.labels().name.clone(),
        }
    }

    /// Its name or, if it has none, words that identify it on all its ranks.
    pub fn describe(&self) -> String {
        let name = self.name();
        if !name.is_empty() {
            return String::from_utf8_lossy(&name).into();
        }
        format!("communicator {} (from {})", context::number(self.context()), self.origin)
    }

    /// Names it, for messages. Trailing spaces, and what is beyond [`Self::MAX_NAME`], are dropped.
    pub fn set_name(&self, name: impl AsRef<[u8]>) {
        let name = name.as_ref();
        if let Some((host, twin)) = self.twin() {
            return host.tell(Notice::SetName(twin.comm, name.into()));
        }
        let limit = match str::from_utf8(name) {
            Ok(text) => text.floor_char_boundary(Self::MAX_NAME),
            Err(_) => name.len().min(Self::MAX_NAME),
        };
        let len = name[..limit].iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
        self.labels().name = name[..len].into();
    }

    /// Says that the library alone sends messages on it, so that reports leave those out.
    pub fn make_private(&self) {
        match self.twin() {
            Some((host, twin)) => host.tell(Notice::MakePrivate(twin.comm)),
            None => self.labels().is_private = true,
        }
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

    /// The first step of `MPI_Comm_disconnect`: waits for its transfers, whose requests may have been freed.
    pub fn disconnect(&self) {
        self.labels().is_disconnected = true;
        let is_ours = |it: &Envelope| context::owner(it.label.context) == Some(self.context());
        // SAFETY: the test does not call the engine.
        unsafe { self.runtime.wait_for_transfers("MPI_Comm_disconnect", is_ours) };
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

impl Deref for Comm {
    type Target = Communicator;

    #[inline(always)]
    fn deref(&self) -> &Communicator {
        &self.base
    }
}

impl AsRef<Communicator> for Comm {
    fn as_ref(&self) -> &Communicator {
        &self.base
    }
}

impl Describe for Comm {
    fn describe(&self) -> String {
        Self::describe(self)
    }

    fn is_private(&self) -> bool {
        self.labels().is_private
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        self.runtime.registry().remove(self.registry_entry);
        if self.spans_jobs() {
            let Labels { is_private, is_disconnected, .. } = *self.labels();
            self.runtime
                .jobs()
                .release([self.group(), self.peers()], is_private || is_disconnected);
        }
        if let Some((host, twin)) = self.twin() {
            host.tell(Notice::DropTwin(twin.comm));
        }
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Comm")
            .field("name", &self.describe())
            .field("context", &self.context())
            .field("rank", &self.rank())
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
