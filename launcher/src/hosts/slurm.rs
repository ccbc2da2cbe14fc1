//! The hosts, slots and GPUs of the Slurm allocation that this process is in.

use std::collections::{BTreeMap, HashMap};
use std::process::{Command, Stdio};

use super::host::Host;
use crate::error::Result;
use crate::limits::{MAX_HOSTS, slot_count};
use crate::sys;
use crate::text_file::quoted;

/// Each is set in a job whose GPUs were not asked for node by node.
const GPU_REQUESTS: [&str; 5] = [
    "SLURM_GPUS",
    "SLURM_GPUS_PER_TASK",
    "SLURM_GPUS_PER_SOCKET",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_NTASKS_PER_TRES",
];

/// The allocation's hosts, if there is one. `variable` reads the environment.
pub fn hosts(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Vec<Host>>> {
    let given = |name: &'static str| Some((name, variable(name)?));
    let list = given("SLURM_JOB_NODELIST").or_else(|| given("SLURM_NODELIST"));
    let (Some(_), Some((source, list))) = (given("SLURM_JOB_ID"), list) else { return Ok(None) };
    let blame = |source: &str, problem| format!("cannot read {source}: {problem}");
    let mut hosts = expand(&list).map_err(|problem| blame(source, problem))?;

    // Inside a step, the tasks are the step's, and may cover fewer nodes than the job has.
    let sources = ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"];
    for (source, text) in sources.into_iter().filter_map(given) {
        let counts = counts(&text).map_err(|problem| blame(source, problem))?;
        if counts.len() == hosts.len() {
            hosts.iter_mut().zip(counts).for_each(|(host, slots)| host.slots = Some(slots));
            return Ok(Some(hosts));
        }
    }
    let [tasks, cpus] = sources;
    Err(format!("neither {tasks} nor {cpus} has a count for each host in {source}"))
}

/// The arguments of srun that give a step all the generic resources that the job has on a host, by
/// host name in lower case. It is empty if the job's own request does that.
///
/// Before 23.11, Slurm knows no external launchers, and a step with no request inherits the job's:
/// one node cannot meet `--gpus=8`, and `--gpus-per-task=1` gives the daemon a single GPU.
pub fn gres_arguments() -> Result<HashMap<String, Vec<String>>> {
    if GPU_REQUESTS.iter().all(|name| std::env::var_os(name).is_none()) {
        return Ok(HashMap::new());
    }
    let failed = |why: String| format!("scontrol cannot list the job's GPUs: {why}");
    let id = std::env::var("SLURM_JOB_ID").unwrap_or_default();
    let output = Command::new("scontrol")
        .args(["--details", "--oneliner", "show", "job"])
        .arg(&id)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| failed(sys::cause(error)))?;
    if !output.status.success() {
        return Err(failed(quoted(String::from_utf8_lossy(&output.stderr).trim())));
    }
    let shares = parse_shares(&String::from_utf8_lossy(&output.stdout), &id);
    shares.and_then(|shares| arguments_by_host(&shares)).map_err(failed)
}

/// The host lists that have each share: how many of each generic resource, by its name.
type Shares = BTreeMap<BTreeMap<String, u64>, Vec<String>>;

/// Reads each `Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:a100:2(IDX:0,2),nic(CNT:1)` of job `id`.
fn parse_shares(jobs: &str, id: &str) -> Result<Shares> {
    // The id of a job array's last task also lists the other tasks.
    let job = jobs.lines().find(|line| line.starts_with(&format!("JobId={id} ")));
    let words: Vec<_> = job.ok_or("it does not show the job")?.split_whitespace().collect();
    let mut shares = Shares::new();
    for [nodes, _, _, gres] in words.array_windows() {
        let (Some(nodes), Some(gres)) = (nodes.strip_prefix("Nodes="), gres.strip_prefix("GRES="))
        else {
            continue;
        };
        let mut share = BTreeMap::new();
        for (item, detail) in gres.split(')').filter_map(|item| item.split_once('(')) {
            // The type is left out, since a step may name only one that the job has named.
            let mut parts = item.trim_start_matches(',').split(':');
            let name = parts.next().unwrap_or_default();
            let count = detail.strip_prefix("CNT:").or(parts.next_back());
            let count = count.and_then(|count| count.parse().ok()).unwrap_or(0);
            let sum: &mut u64 = share.entry(name.to_owned()).or_default();
            *sum = sum.saturating_add(count);
        }
        share.retain(|_, count| *count > 0);
        shares.entry(share).or_default().push(nodes.to_owned());
    }
    Ok(shares)
}

fn arguments_by_host(shares: &Shares) -> Result<HashMap<String, Vec<String>>> {
    let mut by_host = HashMap::new();
    for (share, lists) in shares {
        let counts: Vec<_> = share.iter().map(|(name, count)| format!("{name}:{count}")).collect();
        let gres = if counts.is_empty() { "none".into() } else { counts.join(",") };
        let mut arguments = vec![format!("--gres={gres}")];
        // Slurm 22.05 refuses a step if any node that it is not told to avoid has too few.
        let smaller = shares.iter().filter(|(other, _)| {
            share.iter().any(|(name, count)| other.get(name).is_none_or(|theirs| theirs < count))
        });
        let smaller: Vec<_> = smaller.map(|(_, lists)| lists.join(",")).collect();
        arguments.extend((!smaller.is_empty()).then(|| format!("--exclude={}", smaller.join(","))));
        for host in expand(&lists.join(","))? {
            by_host.insert(host.name.to_ascii_lowercase(), arguments.clone());
        }
    }
    Ok(by_host)
}

/// Reads `login,rack[1-2]n[01-03,07]`.
fn expand(list: &str) -> Result<Vec<Host>> {
    let mut in_brackets = false;
    let patterns = list.trim().split(|c| {
        in_brackets = c == '[' || in_brackets && c != ']';
        c == ',' && !in_brackets
    });
    let mut hosts = Vec::new();
    for pattern in patterns {
        for name in expand_pattern(pattern, MAX_HOSTS - hosts.len())? {
            hosts.push(Host::named(&name)?);
        }
    }
    Ok(hosts)
}

fn expand_pattern(pattern: &str, room: usize) -> Result<Vec<String>> {
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((prefix, tail)) = rest.split_once('[') {
        let unclosed = || format!("{} has a '[' that is not closed", quoted(pattern));
        let (ranges, tail) = tail.split_once(']').ok_or_else(unclosed)?;
        let numbers = numbers(ranges, room / names.len())?;
        // This bounds the length of the names before they are multiplied.
        Host::named(&format!("{}{prefix}0", names[0]))?;
        let longer = |name| numbers.iter().map(move |number| format!("{name}{prefix}{number}"));
        names = names.iter().flat_map(longer).collect();
        rest = tail;
    }
    Host::named(&format!("{}{rest}", names[0]))?;
    if names.len() > room {
        return Err(too_many());
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}

/// Reads `01-03,07`. A range keeps the width of its first number.
fn numbers(ranges: &str, room: usize) -> Result<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let number = |text: &str| text.parse::<u32>().ok().filter(|_| text.len() <= 10);
        let bounds = number(first).zip(number(last)).filter(|(low, high)| low <= high);
        let (low, high) = bounds.ok_or_else(|| format!("{} is not a range", quoted(range)))?;
        if (high - low) as usize >= room - numbers.len() {
            return Err(too_many());
        }
        numbers.extend((low..=high).map(|number| format!("{number:0width$}", width = first.len())));
    }
    Ok(numbers)
}

/// Reads `2(x3),1`.
fn counts(text: &str) -> Result<Vec<u32>> {
    let mut counts = Vec::new();
    for item in text.trim().split(',') {
        let repeated = item.strip_suffix(')').and_then(|item| item.split_once("(x"));
        let (count, times) = repeated.unwrap_or((item, "1"));
        let times = slot_count(times)? as usize;
        if times > MAX_HOSTS - counts.len() {
            return Err(too_many());
        }
        counts.extend(std::iter::repeat_n(slot_count(count)?, times));
    }
    Ok(counts)
}

fn too_many() -> String {
    format!("it has more than {MAX_HOSTS} hosts")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;
    use crate::hosts::host::tests::shown;

    fn read(list: &str, tasks: &str, cpus: &str) -> Result<String> {
        let variable = |name: &str| match name {
            "SLURM_JOB_ID" => Some("7".into()),
            "SLURM_JOB_NODELIST" => Some(list.into()),
            "SLURM_TASKS_PER_NODE" => Some(tasks.into()),
            "SLURM_JOB_CPUS_PER_NODE" => Some(cpus.into()),
            _ => None,
        };
        hosts(variable).map(|hosts| shown(&hosts.unwrap()))
    }

    #[test]
    fn ranges_keep_their_width_and_multiply() {
        let hosts = read("a,n[09-10,007],r[1-2]x[8-9]b", "2(x3),1,3(x4)", "").unwrap();
        assert_eq!(hosts, "a*2 n09*2 n10*2 n007*1 r1x8b*3 r1x9b*3 r2x8b*3 r2x9b*3");
    }

    #[test]
    fn inside_a_step_the_slots_are_the_cpus_of_the_job() {
        assert_eq!(read("n[1-2]", "1", "8(x2)").unwrap(), "n1*8 n2*8");
        assert!(read("n[1-2]", "1", "8").unwrap_err().contains("a count for each host"));
    }

    #[test]
    fn a_huge_or_broken_list_is_refused_by_name() {
        for list in ["n[0-4000000000]", "n[1-999][1-999][1-999]", "n[1-2", "n[2-1]", "n[]", "-n"] {
            assert!(
                read(list, "1", "1").unwrap_err().contains("cannot read SLURM_JOB_NODELIST"),
                "{list}"
            );
        }
        assert!(read("n", "1(x4000000)", "1").unwrap_err().contains("SLURM_TASKS_PER_NODE"));
    }

    #[test]
    fn each_host_asks_for_the_resources_that_the_job_has_there() {
        let jobs = "JobId=71 x Nodes=n1 CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:3)\n\
            JobId=7 JOB_GRES=gpu:5 Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:a:2(IDX:0,2),gpu:b:1(IDX:3),nic(CNT:1) \
            Nodes=N3 CPU_IDs=0 Mem=0 GRES= MinCPUsNode=1";
        let arguments = arguments_by_host(&parse_shares(jobs, "7").unwrap()).unwrap();
        assert_eq!(arguments["n1"], ["--gres=gpu:3,nic:1", "--exclude=N3"]);
        assert_eq!(arguments["n2"], arguments["n1"]);
        assert_eq!(arguments["n3"], ["--gres=none"]);
    }

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn any_list_gives_a_bounded_number_of_hosts_or_one_line(
            list in fuzz::text(&["n", "[", "]", "[1-3]", "-", ",", "0", "9", "4294967295"]),
            tasks in fuzz::text(&["1", "(x", ")", "(x3)", ",", "4294967295"]),
        ) {
            for outcome in [expand(&list).map(|hosts| hosts.len()), counts(&tasks).map(|all| all.len())] {
                match outcome {
                    Ok(len) => prop_assert!(len <= MAX_HOSTS),
                    Err(problem) => prop_assert!(!problem.contains('\n')),
                }
            }
        }
    }
}
