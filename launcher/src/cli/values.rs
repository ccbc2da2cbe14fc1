//! The values of flags.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use super::options::{Launcher, Options, UniverseSize};
use crate::binding::{Bind, IndexList, Order, UNITS, Unit};
use crate::error::Result;
use crate::limits::count;
use crate::output_files::Layout;
use crate::placement::Numbering;

const MAX_SECONDS: f64 = 1e9;

pub fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=MAX_SECONDS).contains(seconds));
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

/// Reads `NAME=VALUE` for a `name` in any case.
fn value_of<'a>(name: &str, part: &'a str) -> Option<&'a str> {
    part.split_once('=').filter(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

pub fn map_by(options: &mut Options, text: &str) -> Result<()> {
    // Commas part modifiers too, but not within these two values.
    let mut words = Vec::new();
    let mut file = None;
    for part in text.split(':') {
        if let Some(path) = value_of("file", part) {
            file = Some(PathBuf::from(path));
        } else if let Some(list) = value_of("pe-list", part) {
            cpu_list(options, list)?;
            words.extend(words.is_empty().then(String::new));
        } else {
            words.extend(part.split(',').map(str::to_ascii_lowercase));
        }
    }
    let mut words = words.iter().map(String::as_str);
    let mut name = words.next().unwrap_or_default();
    let mut per_unit = None;
    if name == "ppr" {
        let incomplete = "write ppr:N:UNIT, as in ppr:2:numa";
        per_unit = Some(count(words.next().ok_or(incomplete)?)?);
        name = words.next().ok_or(incomplete)?;
    }
    let Options { rules, binding, .. } = options;
    match name {
        "slot" | "node" | "board" | "machine" if per_unit.is_some() => rules.per_host = per_unit,
        "slot" | "node" | "board" | "machine" => rules.per_turn = (name == "node").then_some(1),
        "rankfile" => options.rankfile = Some(file.take().ok_or("write rankfile:file=FILE")?),
        "seq" | "sequential" => {
            rules.is_sequential = true;
            options.hostfile = file.take().or(options.hostfile.take());
        }
        "" if per_unit.is_none() && text.len() > 1 => {}
        _ => {
            let unknown = || format!("{name:?} is not slot, node, seq, ppr:N:UNIT, {UNITS}");
            binding.map = Some(Unit::named(name).ok_or_else(unknown)?);
            binding.per_unit = per_unit;
        }
    }
    if file.is_some() {
        return Err("only rankfile and seq take file=FILE".into());
    }
    words.try_for_each(|modifier| map_modifier(options, modifier))
}

fn map_modifier(options: &mut Options, modifier: &str) -> Result<()> {
    match modifier {
        "oversubscribe" => options.rules.no_oversubscription = false,
        "nooversubscribe" => options.rules.no_oversubscription = true,
        "nolocal" => options.rules.no_local = true,
        "span" => options.maps_across_hosts = true,
        "hwtcpus" => options.binding.threads_are_cores = true,
        "corecpus" => options.binding.threads_are_cores = false,
        "ordered" => options.binding.bind = Bind::Ordered,
        "display" | "displaydevel" => display(options, "map")?,
        "displayalloc" => display(options, "allocation")?,
        // These concern spawned jobs.
        "inherit" | "noinherit" => {}
        _ => {
            let known = "PE=N, SPAN, NOLOCAL, DISPLAY, HWTCPUS or [NO]OVERSUBSCRIBE";
            let width = modifier.strip_prefix("pe=");
            let width = width.ok_or_else(|| format!("{modifier:?} is not {known}"))?;
            options.binding.width = Some(count(width)?);
        }
    }
    Ok(())
}

pub fn rank_by(options: &mut Options, text: &str) -> Result<()> {
    let lower = text.to_ascii_lowercase();
    let across = Numbering::Across { units: 1, per_unit: 1 };
    let (name, modifier) = lower.split_once([':', ',']).unwrap_or((&lower, ""));
    let (numbering, order) = match (name, Unit::named(name), modifier) {
        ("slot" | "core" | "hwthread" | "fill", _, "") | (_, Some(_), "fill") => {
            (Numbering::Filling, Order::Fill)
        }
        ("node", _, "" | "span") => (across, Order::AsMapped),
        ("span", _, "") => (across, Order::RoundRobin(None)),
        (_, Some(unit), "span") => (across, Order::RoundRobin(Some(unit))),
        (_, Some(unit), "") => (Numbering::Filling, Order::RoundRobin(Some(unit))),
        _ => return Err(format!("{text:?} is not slot, fill, node, span, UNIT or UNIT:span")),
    };
    (options.rules.numbering, options.binding.order) = (Some(numbering), order);
    Ok(())
}

pub fn bind_to(options: &mut Options, text: &str) -> Result<()> {
    let text = text.to_ascii_lowercase();
    let rest = text.replace(":report", "").replace(",report", "");
    options.report_bindings |= rest != text;
    options.binding.bind_to(&rest)
}

pub fn cpu_list(options: &mut Options, text: &str) -> Result<()> {
    options.binding.core_list = Some(IndexList::parse(text, ',')?);
    options.binding.binds_to_list = true;
    Ok(())
}

pub fn display(options: &mut Options, text: &str) -> Result<()> {
    for item in text.to_ascii_lowercase().split(',') {
        match item {
            "map" | "map-devel" => options.display_map = true,
            "bind" | "bindings" => options.report_bindings = true,
            "alloc" | "allocation" => options.display_allocation = true,
            _ => return Err(format!("{item:?} is not map, bindings or allocation")),
        }
    }
    Ok(())
}

/// Reads Open MPI's `tag,dir=DIR:nocopy`.
pub fn output(options: &mut Options, text: &str) -> Result<()> {
    for item in text.split(',') {
        if let Some(directory) = value_of("dir", item).or(value_of("directory", item)) {
            output_directory(options, directory.as_ref());
            continue;
        }
        match item.to_ascii_lowercase().as_str() {
            "tag" => options.tag_output = true,
            "merge" | "merge-stderr-to-stdout" => options.merges_stderr = true,
            _ => return Err(format!("{item:?} is not tag, merge or dir=DIR")),
        }
    }
    Ok(())
}

/// Reads `DIR`, which `:nocopy` and `:nojobid` may follow.
pub fn output_directory(options: &mut Options, text: &OsStr) {
    let (mut path, mut is_copied, mut job) = (text.as_bytes(), true, "1");
    while let Some(at) = path.iter().rposition(|byte| b":,".contains(byte)) {
        match &path[at + 1..].to_ascii_lowercase()[..] {
            b"nocopy" => is_copied = false,
            b"nojobid" => job = "",
            _ => break,
        }
        path = &path[..at];
    }
    let layout = Some(Layout::Nested(PathBuf::from(OsStr::from_bytes(path)).join(job)));
    (options.files.layouts, options.files.is_copied) = ([layout.clone(), layout], is_copied);
}

pub fn universe_size(text: &str) -> Result<UniverseSize> {
    match text.to_ascii_lowercase().as_str() {
        "system" => Ok(UniverseSize::Slots),
        "infinite" => Ok(UniverseSize::Infinite),
        _ => count(text).map(UniverseSize::Given).map_err(|why| why + ", nor SYSTEM or INFINITE"),
    }
}

pub fn launcher(text: &str) -> Result<Launcher> {
    Ok(match text {
        "ssh" => Launcher::Ssh,
        "slurm" => Launcher::Slurm,
        "fork" => Launcher::Fork,
        "rsh" => Launcher::Command(&["rsh"]),
        "lsf" => Launcher::Command(&["blaunch"]),
        "sge" => Launcher::Command(&["qrsh", "-inherit"]),
        _ => {
            return Err(format!(
                "{text:?} is not ssh, slurm, lsf, sge, rsh or fork: see --launch-agent"
            ));
        }
    })
}
