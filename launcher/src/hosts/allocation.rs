//! The hosts that a batch system has given the job that this process is in.

use std::path::Path;

use super::host::Host;
use super::slurm;
use crate::error::Result;
use crate::limits::slot_count;
use crate::text_file::{self, HOST_LIST_MIB, quoted};

pub struct Allocation {
    /// The name of the batch system.
    pub system: &'static str,
    pub hosts: Vec<Host>,
}

type Reader = fn(&str) -> Result<Vec<Host>>;

/// Each batch system but Slurm, the variable that it sets, and what reads the variable's value.
const SYSTEMS: [(&str, &str, Reader); 3] = [
    ("PBS", "PBS_NODEFILE", |path| read_file(path, Host::named)),
    ("LSF", "LSB_MCPU_HOSTS", lsf_hosts),
    ("Grid Engine", "PE_HOSTFILE", |path| read_file(path, grid_engine_host)),
];

/// Slurm comes first, since its PBS emulation sets `PBS_NODEFILE` too.
pub fn allocation() -> Result<Option<Allocation>> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    if let Some(hosts) = slurm::hosts(variable)? {
        return Ok(Some(Allocation { system: "Slurm", hosts }));
    }
    for (system, name, read) in SYSTEMS {
        let Some(value) = variable(name) else { continue };
        let hosts = read(&value).map_err(|why| {
            format!("cannot read {name}: {why}; unset it to run without {system}'s allocation")
        })?;
        return Ok(Some(Allocation { system, hosts }));
    }
    Ok(None)
}

fn read_file(path: &str, parse_line: fn(&str) -> Result<Host>) -> Result<Vec<Host>> {
    let text = text_file::read(Path::new(path), HOST_LIST_MIB);
    match text.and_then(|text| text_file::parse_lines(&text, parse_line)) {
        Ok(hosts) if hosts.is_empty() => Err(format!("{path:?} names no host")),
        hosts => hosts.map_err(|problem| format!("{path:?} {problem}")),
    }
}

/// Reads `hostA 4 hostB 2`.
fn lsf_hosts(list: &str) -> Result<Vec<Host>> {
    let words: Vec<_> = list.split_whitespace().collect();
    words.chunks(2).map(|pair| counted(pair[0], pair.get(1).copied())).collect()
}

/// Reads a line of sge_pe(5): the host and its slots, and then a queue and a range of processors.
fn grid_engine_host(line: &str) -> Result<Host> {
    let mut words = line.split_whitespace();
    counted(words.next().unwrap_or_default(), words.next())
}

fn counted(name: &str, slots: Option<&str>) -> Result<Host> {
    let slots = slots.ok_or_else(|| format!("{} has no number of slots", quoted(name)))?;
    Ok(Host { slots: Some(slot_count(slots)?), ..Host::named(name)? })
}
