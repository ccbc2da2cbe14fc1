//! The values of flags.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::Options;
use crate::Result;
use crate::binding::{Bind, Unit};
use crate::hosts::MOST_RANKS;
use crate::placement::Numbering;

const UNITS: &str = "hwthread, core, l2cache, l3cache, numa or package";
const LONGEST_SECONDS: f64 = 1e9;

pub fn count(text: &str) -> Result<u32> {
    let count = text.parse().ok().filter(|count| (1..=MOST_RANKS).contains(count));
    count.ok_or_else(|| format!("{text:?} is not a whole number from 1 to {MOST_RANKS}"))
}

pub fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=LONGEST_SECONDS).contains(seconds));
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or_else(|| format!("{text:?} is not a number of seconds"))
}

/// Splits at the first `=`.
pub fn split_assignment(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}

/// Reads `NAME` or `NAME=VALUE`.
pub fn variable(word: &OsStr) -> Result<(OsString, Option<OsString>)> {
    let (name, value) = split_assignment(word);
    if name.is_empty() || name.as_bytes().starts_with(b"-") {
        return Err(format!("{word:?} does not name a variable"));
    }
    Ok((name.to_owned(), value.map(OsStr::to_owned)))
}

fn unit(name: &str) -> Option<Unit> {
    Some(match name {
        "hwthread" => Unit::Thread,
        "core" => Unit::Core,
        "l2cache" | "l2" => Unit::L2,
        "l3cache" | "l3" => Unit::L3,
        "numa" => Unit::Numa,
        "package" | "socket" => Unit::Package,
        _ => return None,
    })
}

pub fn map_by(options: &mut Options, text: &str) -> Result<()> {
    let text = text.to_ascii_lowercase();
    let mut parts = text.split([':', ',']);
    let mut name = parts.next().unwrap_or_default();
    let mut per_unit = None;
    if name == "ppr" {
        let incomplete = "write ppr:N:UNIT, as in ppr:2:numa";
        per_unit = Some(count(parts.next().ok_or(incomplete)?)?);
        name = parts.next().ok_or(incomplete)?;
    }
    let Options { rules, binding, .. } = options;
    match name {
        "slot" | "node" if per_unit.is_some() => rules.per_host = per_unit,
        "slot" | "node" => rules.by_node = name == "node",
        "" if per_unit.is_none() && text.len() > 1 => {}
        _ => {
            let unknown = || format!("{name:?} is not slot, node, ppr:N:UNIT, {UNITS}");
            binding.map = Some(unit(name).ok_or_else(unknown)?);
            binding.per_unit = per_unit;
        }
    }
    for modifier in parts {
        match modifier {
            "oversubscribe" => rules.no_oversubscription = false,
            "nooversubscribe" => rules.no_oversubscription = true,
            "hwtcpus" => binding.threads_are_cores = true,
            "corecpus" => binding.threads_are_cores = false,
            _ => {
                let unknown = || format!("{modifier:?} is not PE=N, HWTCPUS or [NO]OVERSUBSCRIBE");
                binding.width = Some(count(modifier.strip_prefix("pe=").ok_or_else(unknown)?)?);
            }
        }
    }
    Ok(())
}

pub fn rank_by(options: &mut Options, text: &str) -> Result<()> {
    let numbering = match text.to_ascii_lowercase().as_str() {
        "slot" | "core" | "hwthread" | "fill" => Numbering::Filling,
        "node" => Numbering::Across,
        _ => return Err(format!("{text:?} is not slot, core, fill or node")),
    };
    options.rules.numbering = Some(numbering);
    options.binding.is_consecutive = numbering == Numbering::Filling;
    Ok(())
}

pub fn bind_to(options: &mut Options, text: &str) -> Result<()> {
    let text = text.to_ascii_lowercase();
    let mut parts = text.split([':', ',']);
    options.binding.bind = match parts.next().unwrap_or_default() {
        "none" => Bind::None,
        name => Bind::To(unit(name).ok_or_else(|| format!("{name:?} is not none, {UNITS}"))?),
    };
    for modifier in parts.filter(|part| !["overload-allowed", "if-supported"].contains(part)) {
        // Hydra's `core:4` is Open MPI's `PE=4`.
        if !matches!(options.binding.bind, Bind::To(Unit::Core | Unit::Thread)) {
            return Err(format!("{modifier:?} is not overload-allowed or if-supported"));
        }
        options.binding.width = Some(count(modifier)?);
    }
    Ok(())
}
