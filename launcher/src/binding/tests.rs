use hwlocality::Topology;
use proptest::prelude::*;

use super::*;
use crate::cli::{self, Request};
use crate::error::Result;
use crate::fuzz;

/// Two packages of four cores. As on most x86 servers, core `n` has CPUs `n` and `n + 8`.
fn server() -> Topology {
    let shape = "pack:2 numa:1 l3:2 core:2 pu:2(indexes=0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15)";
    Topology::builder().from_synthetic(shape).unwrap().build().unwrap()
}

fn policy(flags: &str) -> Policy {
    match cli::parse(flags.split_whitespace().chain(["program"]).map(Into::into).collect()) {
        Ok(Request::Run(options)) => options.binding,
        other => panic!("{flags}: {other:?}"),
    }
}

fn bound_within(allowed: &[usize], flags: &str, ranks: usize) -> Result<String> {
    let assigned = policy(flags).assign(ranks, allowed, || Ok(Machine::of(&server(), allowed)))?;
    Ok(assigned.iter().map(|cpus| cpu_list(cpus)).collect::<Vec<_>>().join(" "))
}

fn bound(flags: &str, ranks: usize) -> String {
    bound_within(&Vec::from_iter(0..16), flags, ranks).unwrap()
}

#[test]
fn by_default_ranks_share_out_the_cores_and_then_the_threads() {
    assert_eq!(bound("", 2), "0-3,8-11 4-7,12-15");
    assert_eq!(bound("", 3), "0-1,8-9 2-4,10-12 5-7,13-15");
    assert_eq!(bound("", 16), "0 8 1 9 2 10 3 11 4 12 5 13 6 14 7 15");
}

#[test]
fn one_rank_or_a_crowd_is_left_free_without_asking_hwloc() {
    for ranks in [1, 3] {
        let assigned = policy("").assign(ranks, &[4, 5], || Err("hwloc was asked".into()));
        assert_eq!(assigned, Ok(vec![vec![4, 5]; ranks]));
    }
}

#[test]
fn each_flag_gives_the_cpus_that_the_manual_says() {
    let cases = [
        ("--bind-to none", 2, "0-15 0-15"),
        ("--bind-to core", 2, "0,8 1,9"),
        ("--bind-to hwthread", 3, "0 8 1"),
        ("--bind-to l3cache", 2, "0-1,8-9 4-5,12-13"),
        ("--bind-to socket", 3, "0-3,8-11 0-3,8-11 4-7,12-15"),
        ("--map-by core", 2, "0,8 1,9"),
        ("--map-by core --bind-to numa", 2, "0-3,8-11 0-3,8-11"),
        ("--map-by package", 3, "0-1,8-9 4-7,12-15 2-3,10-11"),
        ("--map-by numa --bind-to core", 4, "0,8 4,12 1,9 5,13"),
        ("--map-by numa --rank-by core --bind-to core", 3, "0,8 1,9 4,12"),
        ("--map-by slot:PE=3", 2, "0-2,8-10 3-5,11-13"),
        ("--map-by node:PE=2 --use-hwthread-cpus", 2, "0,8 1,9"),
        ("--map-by ppr:2:package:pe=1", 4, "0,8 1,9 4,12 5,13"),
        ("--map-by ppr:2:core", 4, "0 8 1 9"),
        ("-bind-to core:2", 2, "0-1,8-9 2-3,10-11"),
        ("-bind-to user:0+2,4-6+9,3", 4, "0,2 4-6,9 3 0,2"),
        ("-bind-to user:1x2,5", 3, "1 1 5"),
        ("-bind-to rr", 3, "0 1 2"),
        ("--cpu-list 1,4-5", 2, "1,4-5,9,12-13 1,4-5,9,12-13"),
        ("--cpu-set 1,4-6", 2, "1,4,9,12 5-6,13-14"),
        ("--cpu-set 2-5 --bind-to none", 1, "2-5,10-13"),
        ("--cpu-list 2-5 --bind-to package", 2, "2-3,10-11 4-5,12-13"),
        ("--bind-to core --cpu-list 6-7", 2, "6,14 7,15"),
        ("--cpu-list 5,0,2 --bind-to cpu-list:ordered", 3, "5,13 0,8 2,10"),
        ("--map-by pe-list=5,0-1:ordered", 2, "5,13 0,8"),
        ("--use-hwthread-cpus --cpu-list 1-2", 1, "1,8"),
        ("--map-by ppr:2:package:pe=1 --rank-by span", 4, "0,8 4,12 1,9 5,13"),
        ("--map-by ppr:2:package:pe=1 --rank-by span", 2, "0,8 1,9"),
        ("--map-by core --rank-by socket", 6, "0,8 4,12 1,9 5,13 2,10 3,11"),
    ];
    for (flags, ranks, expected) in cases {
        assert_eq!(bound(flags, ranks), expected, "{flags}");
    }
}

#[test]
fn a_given_cpuset_is_divided_and_never_left() {
    assert_eq!(bound_within(&[2, 3, 6, 10], "--map-by package", 2).unwrap(), "2-3,10 6");
    assert_eq!(bound_within(&[2, 6], "--bind-to core", 3).unwrap(), "2 6 2");
    assert!(bound_within(&[2, 6], "--map-by slot:PE=3", 1).unwrap_err().contains("PE=3"));
}

#[test]
fn a_cpu_that_is_not_there_is_refused_by_number() {
    let cases = [
        ("--cpu-list 0,8", "there is no core 8"),
        ("-bind-to user:0,16", "CPU 16 is not among"),
        ("--cpu-list 0 --bind-to cpu-list:ordered", "2 ranks cannot each have one of 1"),
    ];
    for (flags, expected) in cases {
        let problem = bound_within(&Vec::from_iter(0..16), flags, 2).unwrap_err();
        assert!(problem.contains(expected), "{flags}: {problem}");
    }
}

#[test]
fn the_slots_of_a_rankfile_count_cores_within_packages() {
    let allowed = Vec::from_iter(0..16);
    let bound = |flags: &str, slot: &str| {
        let bind = Bind::Slots(vec![Slot::parse(slot)?]);
        let load = || Ok(Machine::of(&server(), &allowed));
        Policy { bind, ..policy(flags) }.assign(1, &allowed, load).map(|cpus| cpu_list(&cpus[0]))
    };
    let cases = [
        ("1-2", "1-2,9-10"),
        ("0,5", "0,5,8,13"),
        ("1:0-2", "4-6,12-14"),
        ("1:*", "4-7,12-15"),
        ("0-1:3", "3,7,11,15"),
        ("0:0,1;1:0", "0-1,4,8-9,12"),
        ("*", "0-15"),
    ];
    for (slot, expected) in cases {
        assert_eq!(bound("", slot).unwrap(), expected, "{slot}");
    }
    assert_eq!(bound("--mca rmaps_rank_file_physical 1", "9").unwrap(), "1,9");
    assert!(bound("", "2:0").unwrap_err().contains("no package 2"));
    assert!(bound("", "1:4").unwrap_err().contains("no core 4"));
}

#[test]
fn every_rank_gets_some_allowed_cpu_under_any_flags() {
    let server = server();
    let maps = ["slot", "core", "hwthread", "numa", "ppr:3:l3cache", "ppr:1:core", "package:PE=1"];
    let binds = ["", "--bind-to core", "--bind-to hwthread", "--bind-to l2cache", "--bind-to numa"];
    proptest!(fuzz::config(), |(
        allowed in prop::collection::btree_set(0..18usize, 1..18),
        map in prop::sample::select(maps.to_vec()),
        bind in prop::sample::select(binds.to_vec()),
        ranks in 1..40usize,
    )| {
        let allowed = Vec::from_iter(allowed);
        let policy = policy(&format!("--map-by {map} {bind}"));
        let assigned = policy.assign(ranks, &allowed, || Ok(Machine::of(&server, &allowed))).unwrap();
        prop_assert_eq!(assigned.len(), ranks);
        for cpus in assigned {
            prop_assert!(!cpus.is_empty() && cpus.iter().all(|cpu| allowed.contains(cpu)));
        }
    });
}
