//! Turns the command line and the environment into a job, without starting or resolving anything.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use oxmpi_pmi::{env, mapping};

use crate::binding::{Machine, Unit};
use crate::cli::{Launcher, Options, Section};
use crate::hosts::{Host, hostfile, slurm};
use crate::placement::{Placement, node_of_each_rank};
use crate::protocol::{Agent, Job, Node, Program, Tree};
use crate::sys::affinity;
use crate::{Result, sys};

/// Up to this many hosts, none needs to log in to another.
const FANOUT: u32 = 64;
/// An agent that ignores the host, which is its first argument.
const FORK: [&str; 3] = ["/bin/sh", "-c", r#"eval "$1""#];
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Plan {
    pub job: Job,
    pub nodes: Vec<Node>,
}

impl Plan {
    pub fn new(options: &Options) -> Result<Self> {
        let allocation = slurm::allocation(|name| std::env::var(name).ok())?;
        let in_allocation = allocation.is_some();
        let listed = options.hostfile.as_deref().map(hostfile::read).transpose()?.or(allocation);
        let (nodes, slots) = place(options, listed.unwrap_or_default())?;

        // Where the head's host has no rank, the others are numbered from 0.
        let unused = u32::from(nodes[0].seats.is_empty());
        let node_of: Vec<_> = node_of_each_rank(&nodes).iter().map(|node| node - unused).collect();
        let size = node_of.len() as u32;
        if let Some(rank) = options.stdin.0.filter(|&rank| rank >= size) {
            return Err(format!("--stdin: there is no rank {rank} in a job of {size}"));
        }
        let directory = working_directory()?;
        let program = |section| program(options, section, &directory);
        let job = Job {
            size,
            universe_size: size.max(slots),
            space: space_name(),
            mapping: mapping::encode(&node_of),
            programs: options.sections.iter().map(program).collect(),
            environment: std::env::vars_os().collect(),
            inherited: options.inherited.clone(),
            binding: options.binding,
            report_bindings: options.report_bindings,
            stdin_rank: options.stdin.0,
            terminal: options.output_dir.is_none() && std::io::stdout().is_terminal(),
            own_library: !options.keep_libmpi,
            tree: tree(options, in_allocation, &directory)?,
            directory: directory.into(),
        };
        Ok(Self { job, nodes })
    }

    /// A line for each rank, with its host.
    pub fn describe(&self) -> String {
        let mut text = String::new();
        for (rank, node) in node_of_each_rank(&self.nodes).into_iter().enumerate() {
            let _ = writeln!(text, "rank {rank} on {}", self.nodes[node as usize].name);
        }
        text
    }
}

/// The nodes, and the number of slots. `listed` is the hostfile or the allocation.
fn place(options: &Options, listed: Vec<Host>) -> Result<(Vec<Node>, u32)> {
    // Slurm's name for this host may differ from its own.
    let local = std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| sys::host_name());
    let mut rules = options.rules;
    if let (None, Some(unit), Some(each)) =
        (rules.per_host, options.binding.map, options.binding.per_unit)
    {
        rules.per_host = Some(count_here(unit)?.saturating_mul(each));
    }
    let mut placement = Placement::new(local.clone(), rules);

    let first = &options.sections[0];
    let is_alone = options.sections.len() == 1;
    let shares_first = options.hosts.is_empty() && (is_alone || listed.is_empty());
    let named = if shares_first { &first.hosts } else { &options.hosts };
    let common = if !named.is_empty() {
        with_counts(named, &listed)
    } else if !listed.is_empty() {
        listed.clone()
    } else {
        let slots = if is_alone && first.count.is_none() || rules.no_oversubscription {
            count_here(options.binding.core())? / options.binding.width.unwrap_or(1)
        } else {
            affinity::allowed()?.len() as u32
        };
        vec![Host { name: local, slots: Some(slots.max(1)), most: None }]
    };
    let mut common = placement.slots(&common)?;
    for (section, program) in options.sections.iter().zip(0..) {
        let mut own;
        let slots = if section.hosts.is_empty() || program == 0 && shares_first {
            &mut common
        } else {
            own = placement.slots(&with_counts(&section.hosts, &listed))?;
            &mut own
        };
        let fills = is_alone || !section.hosts.is_empty();
        let count = section.count.unwrap_or(if fills { slots.count() } else { 1 });
        placement.add(program, count, slots)?;
    }
    Ok((placement.into_nodes(), common.count()))
}

/// Gives a host that is named once, with no count, the slots that it has in `listed`.
fn with_counts(named: &[Host], listed: &[Host]) -> Vec<Host> {
    let key = |host: &Host| host.name.to_ascii_lowercase();
    let mut mentions: HashMap<_, (u32, Vec<&Host>)> = HashMap::new();
    named.iter().for_each(|host| mentions.entry(key(host)).or_default().0 += 1);
    listed.iter().for_each(|host| mentions.entry(key(host)).or_default().1.push(host));
    let counted = named.iter().flat_map(|host| match &mentions[&key(host)] {
        (1, listings) if host.slots.is_none() && !listings.is_empty() => listings.clone(),
        _ => vec![host],
    });
    counted.cloned().collect()
}

fn count_here(unit: Unit) -> Result<u32> {
    Ok(Machine::load(&affinity::allowed()?)?.units(unit).len() as u32)
}

/// The shell's name for it is preferred: other hosts may mount it behind other links.
fn working_directory() -> Result<PathBuf> {
    let real = std::env::current_dir()
        .map_err(|error| format!("cannot find the working directory: {}", sys::cause(error)))?;
    let named = std::env::var_os("PWD").map(PathBuf::from).filter(|named| {
        named.is_absolute() && (*named == real || named.canonicalize().is_ok_and(|to| to == real))
    });
    Ok(named.unwrap_or(real))
}

fn program(options: &Options, section: &Section, directory: &Path) -> Program {
    let own = section.directory.as_ref().or(options.directory.as_ref());
    Program {
        name: section.program.clone(),
        arguments: section.arguments.clone(),
        variables: [&options.variables[..], &section.variables[..]].concat(),
        directory: own.map_or_else(|| directory.to_owned(), |own| directory.join(own)).into(),
    }
}

/// Other MPIs name shared files after it, so no two jobs should have the same.
fn space_name() -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("kvs_{}_{}", std::process::id(), now.as_nanos())
}

fn tree(options: &Options, in_allocation: bool, directory: &Path) -> Result<Tree> {
    let executable = match &options.prefix {
        Some(prefix) => directory.join(prefix).join("bin/mpirun"),
        // Without /proc, the other hosts' PATH is the best guess.
        None => std::env::current_exe().unwrap_or_else(|_| "mpirun".into()),
    };
    let command = options.launch_agent.clone().or_else(|| std::env::var_os(env::LAUNCH_AGENT));
    let words = command.map_or_else(Vec::new, |command| agent_words(&command, directory));
    let launcher = options.launcher;
    let name = words.first().and_then(|word| Path::new(word).file_name()).and_then(OsStr::to_str);
    let agent = match (launcher, name) {
        (Some(Launcher::Fork), _) => Agent::Other(FORK.map(Into::into).into()),
        (Some(Launcher::Slurm), _) | (None, Some("srun")) if !in_allocation => {
            return Err("srun can start daemons only in an allocation: use salloc or sbatch".into());
        }
        (None | Some(Launcher::Slurm), None) if in_allocation => Agent::Srun(vec!["srun".into()]),
        (Some(Launcher::Slurm), _) | (None, Some("srun")) => Agent::Srun(words),
        (_, None) => Agent::Ssh(vec!["ssh".into()]),
        (_, Some("ssh")) => Agent::Ssh(words),
        (_, Some(_)) => Agent::Other(words),
    };
    Ok(Tree {
        agent,
        executable: executable.into(),
        fanout: options.fanout.unwrap_or(FANOUT),
        patience: Some(options.host_timeout.unwrap_or(PATIENCE)).filter(|time| !time.is_zero()),
    })
}

/// Splits `command` at spaces, unless it is the path of a file.
fn agent_words(command: &OsStr, directory: &Path) -> Vec<OsString> {
    let words = command.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let mut words: Vec<OsString> = words.map(|word| OsStr::from_bytes(word).into()).collect();
    if words.len() > 1 && Path::new(command).is_file() {
        words = vec![command.into()];
    }
    // Other daemons run it too, from other directories.
    if let Some(program) = words.first_mut().filter(|word| word.as_bytes().contains(&b'/')) {
        *program = directory.join(&program).into();
    }
    words
}
