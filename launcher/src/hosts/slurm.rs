//! The hosts and slots of the Slurm allocation that this process is in.

use super::{Host, quoted, slot_count};
use crate::Result;

const MOST_HOSTS: usize = 1 << 18;

/// The allocation's hosts, if there is one. `variable` reads the environment.
pub fn allocation(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Vec<Host>>> {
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

/// Reads `login,rack[1-2]n[01-03,07]`.
fn expand(list: &str) -> Result<Vec<Host>> {
    let mut in_brackets = false;
    let patterns = list.trim().split(|c| {
        in_brackets = c == '[' || in_brackets && c != ']';
        c == ',' && !in_brackets
    });
    let mut hosts = Vec::new();
    for pattern in patterns {
        for name in expand_pattern(pattern, MOST_HOSTS - hosts.len())? {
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
        if times > MOST_HOSTS - counts.len() {
            return Err(too_many());
        }
        counts.extend(std::iter::repeat_n(slot_count(count)?, times));
    }
    Ok(counts)
}

fn too_many() -> String {
    format!("it has more than {MOST_HOSTS} hosts")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;
    use crate::hosts::tests::shown;

    fn read(list: &str, tasks: &str, cpus: &str) -> Result<String> {
        let variable = |name: &str| match name {
            "SLURM_JOB_ID" => Some("7".into()),
            "SLURM_JOB_NODELIST" => Some(list.into()),
            "SLURM_TASKS_PER_NODE" => Some(tasks.into()),
            "SLURM_JOB_CPUS_PER_NODE" => Some(cpus.into()),
            _ => None,
        };
        allocation(variable).map(|hosts| shown(&hosts.unwrap()))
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

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn any_list_gives_a_bounded_number_of_hosts_or_one_line(
            list in fuzz::text(&["n", "[", "]", "[1-3]", "-", ",", "0", "9", "4294967295"]),
            tasks in fuzz::text(&["1", "(x", ")", "(x3)", ",", "4294967295"]),
        ) {
            for outcome in [expand(&list).map(|hosts| hosts.len()), counts(&tasks).map(|all| all.len())] {
                match outcome {
                    Ok(len) => prop_assert!(len <= MOST_HOSTS),
                    Err(problem) => prop_assert!(!problem.contains('\n')),
                }
            }
        }
    }
}
