//! A communicator in both a [host and its guest](crate::host).

use std::ptr;
use std::sync::Arc;

use oxmpi_base::{Group, Result};

use super::{Comm, Definition};
use crate::host::{Blueprint, Handle, Host, Question, Twin};
use crate::{Runtime, Topology};

impl Definition {
    pub(super) fn blueprint(&self, context: u64) -> Blueprint {
        let members = |group: &Group| group.iter().collect();
        Blueprint {
            origin: self.origin.to_string(),
            context,
            rank: self.rank,
            group: members(&self.group),
            remote: self.remote.as_ref().map(members),
            topology: self.topology.as_ref().map(|topology| topology.kind().clone()),
        }
    }
}

impl Comm {
    /// In a guest, the communicator of one of its host's handles.
    pub fn import(runtime: &Arc<Runtime>, handle: Handle) -> Result<Arc<Self>> {
        let host = runtime.host().ok_or_else(Host::absence)?;
        let (blueprint, twin) = host.ask::<Result<_>>(Question::Import(handle))?;
        Ok(Self::build(runtime, blueprint, Some(twin)))
    }

    /// In a guest, a new handle of its host's for this communicator.
    pub fn export(&self) -> Result<Handle> {
        let (host, twin) = self.twin().ok_or_else(Host::absence)?;
        host.ask(Question::Export(twin.comm))
    }

    pub(crate) fn build(
        runtime: &Arc<Runtime>,
        blueprint: Blueprint,
        twin: Option<Twin>,
    ) -> Arc<Self> {
        let Blueprint { origin, context, rank, group, remote, topology } = blueprint;
        let definition = Definition {
            origin: origin.into(),
            rank,
            group: Group::from_iter(group),
            remote: remote.map(Group::from_iter),
            topology: topology.map(|kind| Arc::new(Topology::new(kind, rank))),
        };
        Self::assemble(runtime, context, definition, twin)
    }

    pub(crate) fn blueprint(&self) -> Blueprint {
        let definition = Definition {
            origin: self.origin.clone(),
            rank: self.rank(),
            group: self.group().clone(),
            remote: self.remote_group().cloned(),
            topology: self.topology.clone(),
        };
        definition.blueprint(self.context())
    }

    /// Gives this count of it to a guest.
    pub(crate) fn into_twin(self: Arc<Self>) -> Twin {
        Twin {
            peers: ptr::from_ref(self.peers()).expose_provenance(),
            counters: self.counters().map(|counter| counter.address()),
            in_collective: self.in_collective.address(),
            comm: Arc::into_raw(self).expose_provenance(),
        }
    }
}
