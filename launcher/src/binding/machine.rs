//! The shape of this host, from hwloc.

use std::collections::BTreeSet;

use hwlocality::Topology;
use hwlocality::object::types::ObjectType;

use super::cpus::Cpus;
use super::policy::Unit;
use crate::error::Result;

/// hwloc's name for each [`Unit`], in order.
const TYPES: [ObjectType; 6] = [
    ObjectType::PU,
    ObjectType::Core,
    ObjectType::L2Cache,
    ObjectType::L3Cache,
    ObjectType::NUMANode,
    ObjectType::Package,
];

/// The usable CPUs, divided by each kind of unit. Neighbours in the machine are neighbours here.
pub struct Machine([Vec<Cpus>; TYPES.len()]);

impl Machine {
    /// This host, as far as it lies in `allowed`. The process must have one thread.
    pub fn load(allowed: &[usize]) -> Result<Self> {
        // The plugins find only devices, and take ten times as long to load as all the rest. The
        // x86 component visits every CPU, to learn nothing that Linux does not say.
        let speedups = [("HWLOC_PLUGINS_PATH", ""), ("HWLOC_COMPONENTS", "-x86")];
        let unset = speedups.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
        let unset: Vec<_> = unset.collect();
        // SAFETY: no other thread exists to read the environment.
        unset.iter().for_each(|(name, value)| unsafe { std::env::set_var(name, value) });
        let topology = Topology::new();
        // SAFETY: as above.
        unset.iter().for_each(|(name, _)| unsafe { std::env::remove_var(name) });
        let topology = topology.map_err(|error| {
            format!("hwloc cannot find the cores ({error}): give -n and --bind-to none")
        })?;
        Ok(Self::of(&topology, allowed))
    }

    pub(super) fn of(topology: &Topology, allowed: &[usize]) -> Self {
        Self(TYPES.map(|kind| {
            // Each CPU goes to the first unit that has it: NUMA nodes of two kinds may overlap.
            let mut left: BTreeSet<_> = allowed.iter().copied().collect();
            let mut units: Vec<Cpus> = Vec::new();
            for cpus in topology.objects_with_type(kind).filter_map(|object| object.cpuset()) {
                units.push(cpus.iter_set().map(usize::from).filter(|c| left.remove(c)).collect());
            }
            // Where hwloc knows of no such unit, a CPU is its own core and they share the rest.
            match kind {
                ObjectType::PU | ObjectType::Core => units.extend(left.iter().map(|&c| vec![c])),
                _ => units.push(left.into_iter().collect()),
            }
            units.retain(|cpus| !cpus.is_empty());
            units
        }))
    }

    /// There is at least one of each kind, and each has a CPU.
    pub fn units(&self, unit: Unit) -> &[Cpus] {
        &self.0[unit as usize]
    }

    /// The part of this host that lies in `cpus`, of which there is at least one.
    pub(super) fn restricted_to(&self, cpus: &[usize]) -> Self {
        Self(self.0.each_ref().map(|units| parts(units, cpus)))
    }

    /// The parts of `domain` that lie in each `unit`.
    pub(super) fn within(&self, unit: Unit, domain: &[usize]) -> Vec<Cpus> {
        parts(self.units(unit), domain)
    }
}

fn parts(units: &[Cpus], domain: &[usize]) -> Vec<Cpus> {
    let part = |cpus: &Cpus| cpus.iter().copied().filter(|c| domain.contains(c)).collect();
    units.iter().map(part).filter(|part: &Cpus| !part.is_empty()).collect()
}
