//! Flags and files that scripts for Open MPI and Hydra hold.

use std::fs;

use rustix::process::Signal;

use crate::harness::{Running, Scratch, host_name, run, text};

const CPUS: &str = "echo $OXMPI_RANK $(sed -n 's/Cpus_allowed_list:.//p' /proc/self/status)";

/// The first and the last CPU that this process may use, and the index of the last.
fn cpus() -> (usize, usize, usize) {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus: Vec<_> = (0..1024).filter(|&cpu| allowed.is_set(cpu)).collect();
    (cpus[0], cpus[cpus.len() - 1], cpus.len() - 1)
}

#[test]
fn ranks_run_on_the_cpus_that_a_list_or_a_file_names() {
    let (scratch, (first, last, index)) = (Scratch::new(), cpus());
    let ranks = format!("rank 0=a slot=0:{index}\nrank 1=localhost slot=0\n");
    fs::write(scratch.path("ranks"), ranks).unwrap();
    let hosts = format!("a binding=user:{last}\nb binding=user:{first}\n");
    fs::write(scratch.path("hosts"), hosts).unwrap();
    for flags in [
        "-rf ranks".to_owned(),
        "-f hosts".to_owned(),
        format!("-n 2 -bind-to user:{last},{first}"),
        format!("-n 2 --cpu-list {index},0 --bind-to cpu-list:ordered"),
    ] {
        let mut command = scratch.shell(&flags, CPUS);
        let lines = run(command.env("HWLOC_SYNTHETIC", "pack:1 core:1024 pu:1")).lines();
        assert_eq!(lines, [format!("0 {last}"), format!("1 {first}")], "{flags}");
    }
}

#[test]
fn a_config_file_has_quotes_and_continued_lines() {
    let scratch = Scratch::new();
    let file = "-genv A 'b  c'\r\n-n 1 \\\r\n  sh -c 'echo \"$A|$0\"' \"d e\"\r\n";
    fs::write(scratch.path("config"), file).unwrap();
    assert_eq!(run(&mut scratch.mpirun("-configfile config")).lines(), ["b  c|d e"]);
}

#[test]
fn a_hostfile_gives_a_host_its_ssh_port_and_its_interface() {
    let scratch = Scratch::new();
    scratch.script("ssh", r#"for last; do :; done; TEST_FIRST=$1 exec sh -c "$last""#);
    fs::write(scratch.path("hosts"), "a port=2222 ifhn=127.0.0.2\nb\n").unwrap();
    let script = "echo $OXMPI_RANK $TEST_FIRST $OXMPI_TCP_IF";
    let lines = run(&mut scratch.shell("-f hosts -launcher-exec ./ssh", script)).lines();
    assert_eq!(lines, ["0 -p2222 127.0.0.2", "1 -T"]);

    let flags = "-H a --mca plm_rsh_agent ./ssh --mca plm_rsh_args -4";
    assert_eq!(run(&mut scratch.shell(flags, script)).lines(), ["0 -4"]);
}

#[test]
fn the_tcp_parameters_of_open_mpi_become_settings() {
    let flags = "-n 1 --mca btl_tcp_if_include ib0,10.0.0.0/8 --mca btl_tcp_port_min_v4 50000 \
        --mca btl_tcp_port_range_v4 100";
    let lines =
        run(&mut Scratch::new().shell(flags, "echo $OXMPI_TCP_IF $OXMPI_TCP_PORTS")).lines();
    assert_eq!(lines, ["ib0,10.0.0.0/8 50000-50099"]);
    let flags = "-n 1 --mca btl_tcp_if_exclude lo,docker0";
    assert_eq!(
        run(&mut Scratch::new().shell(flags, "echo $OXMPI_TCP_IF")).lines(),
        ["^lo,docker0"]
    );
}

#[test]
fn the_universe_has_the_size_that_was_asked_for() {
    let script = "echo cmd=get_universe_size >&$PMI_FD; head -1 <&$PMI_FD";
    for (value, size) in [("7", 7), ("SYSTEM", 3), ("infinite", -1)] {
        let flags = format!("-H localhost:3 -n 1 --keep-libmpi -usize {value}");
        let lines = run(&mut Scratch::new().shell(&flags, script)).lines();
        assert_eq!(lines, [format!("cmd=universe_size size={size}")]);
    }
}

#[test]
fn output_goes_to_the_files_that_each_launcher_names() {
    let cases = [
        ("--output-directory d", "d/1/rank.00/stdout", "d/1/rank.00/stderr", true),
        ("--output-directory d:nojobid,NOCOPY", "d/rank.00/stdout", "d/rank.00/stderr", false),
        ("--output dir=D:nocopy", "D/1/rank.00/stdout", "D/1/rank.00/stderr", false),
        ("-outfile-pattern o-%h-%r -errfile-pattern e%%", "o-a-0", "e%", false),
    ];
    for (flags, out, err, is_copied) in cases {
        let scratch = Scratch::new();
        let script = "test $OXMPI_RANK != 0 || { echo out; echo err >&2; }";
        let ended = run(&mut scratch.shell(&format!("-H a:11 {flags}"), script));
        let read = |file| fs::read_to_string(scratch.path(file)).unwrap();
        assert_eq!([read(out), read(err)], ["out\n", "err\n"], "{flags}");
        let shown = if is_copied { ["out\n", "err\n"] } else { ["", ""] };
        assert_eq!([text(ended.out), ended.err], shown, "{flags}");
    }
    let script = "echo a >&2; echo b";
    let merged = run(&mut Scratch::new().shell("-n 1 --merge-stderr-to-stdout", script));
    assert_eq!(merged.output(), b"a\nb\n");
}

#[test]
fn every_exit_code_is_printed_when_asked() {
    let script = "case $OXMPI_RANK in 1) exit 3;; 2) exec sleep 100;; esac";
    let scratch = Scratch::new();
    let ended = run(&mut scratch.shell("-H a:2,b -print-all-exitcodes", "true"));
    assert_eq!(ended.err, "mpirun: Exit codes: [a] 0,0 [b] 0\n");
    let ended = run(&mut scratch.shell("-H a:3 -print-all-exitcodes", script));
    let lines: Vec<_> = ended.err.lines().collect();
    assert!(lines[0].ends_with(",3,143") && lines[1].contains("rank 1 on a"), "{lines:?}");
}

#[test]
fn the_layout_is_displayed_when_asked() {
    let (scratch, here) = (Scratch::new(), host_name());
    let told = |flags: &str| run(&mut scratch.mpirun(&format!("-H a,localhost {flags} true"))).err;
    let map = format!("mpirun: rank 0 on a\nmpirun: rank 1 on {here}\n");
    assert_eq!(told("--map-by node,DISPLAY"), map);
    assert_eq!(told("--display map"), map);
    let verbose = told("-v");
    for part in ["slots: 2\n", "ranks on a: 1, started through", &map, "rank 0 on a may use"] {
        assert!(verbose.contains(part), "{part}: {verbose}");
    }
}

/// proctrack/cgroup signals a step's first process alone. The Slurm of the cluster tests cannot.
#[test]
fn a_signal_to_the_first_process_of_a_host_reaches_its_ranks() {
    let scratch = Scratch::new();
    let script = "trap 'echo saved; exit' USR1; echo ready; while :; do sleep 0.1 & wait; done";
    let job = Running::until_ready(&mut scratch.shell("-H a:4", script));
    let mut processes = scratch.processes().into_iter();
    let keeper = processes.find(|p| p.name == "mpirun" && p.variable("TEST_HOST").is_some());
    rustix::process::kill_process(keeper.unwrap().pid, Signal::USR1).unwrap();
    assert_eq!(job.finish().lines(), ["saved"; 4]);
}
