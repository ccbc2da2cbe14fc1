//! Whether the ranks of this node outnumber the CPUs that they may use.

use std::collections::BTreeSet;

use oxmpi_btl::{Directory, Fault, Rank};
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::launcher::Launcher;

const TOPIC: &str = "cpus";

pub(super) enum Survey {
    Known(bool),
    /// Another launcher may have bound each rank to CPUs of its own, so their masks must be joined.
    Asking,
}

impl Survey {
    /// A barrier must follow.
    pub(super) fn start(launcher: &Launcher, ranks: usize) -> Result<Self, Fault> {
        if let Some(cpus) = oxmpi_pmi::env::number(oxmpi_pmi::env::LOCAL_CPUS) {
            return Ok(Self::Known(ranks > cpus as usize));
        }
        let mask = sched_getaffinity(None).unwrap_or_default();
        let cpus: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect();
        let bytes: Vec<_> = cpus.iter().flat_map(|&cpu| (cpu as u16).to_le_bytes()).collect();
        launcher.publish(TOPIC, &bytes)?;
        // This is less than the mask only under a cgroup's quota.
        let usable = std::thread::available_parallelism().map_or(cpus.len(), usize::from);
        // SAFETY: it has no preconditions.
        let online = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
        Ok(match ranks {
            _ if ranks <= usable => Self::Known(false),
            _ if usable < cpus.len() || ranks as i64 > online => Self::Known(true),
            _ => Self::Asking,
        })
    }

    pub(super) fn is_surely_crowded(&self) -> bool {
        matches!(self, Self::Known(true))
    }

    pub(super) fn finish(self, launcher: &Launcher, neighbours: &[Rank]) -> Result<bool, Fault> {
        if let Self::Known(is_crowded) = self {
            return Ok(is_crowded);
        }
        let mut cpus = BTreeSet::new();
        for &rank in neighbours {
            cpus.extend(
                launcher.card(TOPIC, rank)?.unwrap_or_default().as_chunks::<2>().0.to_vec(),
            );
        }
        Ok(neighbours.len() > cpus.len())
    }
}
