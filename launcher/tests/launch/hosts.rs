//! Where ranks go, and hosts that cannot be started.

use std::fs;
use std::process::{Command, Stdio};

use crate::harness::{Scratch, host_name, run, text};

/// The host of each rank, with `.` for this one. No agent exists, so nothing can have started.
fn placed(command: &mut Command) -> String {
    let lines = text(run(command.env("OXMPI_LAUNCH_AGENT", "/nonexistent")).output());
    let hosts = lines.lines().enumerate().map(|(rank, line)| {
        let host = line.strip_prefix(&format!("rank {rank} on ")).unwrap();
        if host == host_name() { "." } else { host }
    });
    hosts.collect()
}

#[test]
fn a_dry_run_shows_where_each_flag_puts_ranks() {
    let scratch = Scratch::new();
    fs::write(scratch.path("hosts"), "a slots=3\nb:1\nc slots=0\n").unwrap();
    fs::write(scratch.path("capped"), "a slots=1 max_slots=2\nb\n").unwrap();
    fs::write(scratch.path("programs"), "# two\r\n-host b x # one\r\n\r\n-n 2\ty").unwrap();
    fs::write(scratch.path("Ranks"), "rank 2=b slot=0\nrank 0=+n1 slot=1\nrank 1=a slot=0\n")
        .unwrap();
    fs::write(scratch.path("other"), "c:2\n").unwrap();
    fs::write(scratch.path("hydra"), "-hosts a:2,b\n-n 1 x :\n-n \\\n 2 y").unwrap();
    let cases = [
        ("-n 3 x", "..."),
        ("--host a:2,b:2 x", "aabb"),
        ("--host a:2,b -n 7 x", "aabaaba"),
        ("-hosts a,b,A,localhost x", "aba."),
        ("-hosts a,b,a -ppn 2 x", "aabb"),
        ("-hosts a,b --map-by ppr:3:node -n 4 x", "aaab"),
        ("-f hosts x", "aaab"),
        ("-f hosts --map-by node x", "abaa"),
        ("-f hosts --rank-by node x", "abaa"),
        ("-hosts b,a,localhost -n 5 --rank-by slot x", "bbaa."),
        ("-f hosts -configfile programs", "baa"),
        ("-f hosts -N 1 x", "ab"),
        ("-f hosts --host b:2,a x", "bbaaa"),
        ("-f capped -n 6 x", "ababbb"),
        ("-f hosts -n 2 x : -n 2 y", "aaab"),
        ("-f hosts -n 1 -host b x : -n 2 y", "baa"),
        ("-host a:2 x : -host b:3 y", "aabbb"),
        ("-host a,b -n 1 x : y", "ab"),
        ("-H a,c -rf Ranks x", "cab"),
        ("-f hosts --map-by RankFile:FILE=Ranks -n 2 x", "ba"),
        ("-f hosts --rankfile Ranks x : -n 2 y", "bab"),
        ("--map-by seq:file=hosts x", "abc"),
        ("-f hosts -host +n1,+n0:2 x", "baa"),
        ("-hosts localhost:2,a --nolocal -n 2 x", "aa"),
        ("-f hosts -n 1 x : -f other -n 2 y", "acc"),
        ("-configfile hydra -l", "aab"),
    ];
    for (words, expected) in cases {
        assert_eq!(placed(&mut scratch.mpirun(&format!("--dry-run {words}"))), expected, "{words}");
    }
}

#[test]
fn ranks_for_each_unit_follow_the_shape_of_this_host() {
    let scratch = Scratch::new();
    let mut command = scratch.mpirun("--dry-run --host a,b --map-by ppr:3:package x");
    let cpu = rustix::thread::sched_getaffinity(None).unwrap().count();
    command.env("HWLOC_SYNTHETIC", "pack:1 core:1024 pu:1");
    assert_eq!(placed(&mut command), "aaabbb");
    let mut command = scratch.mpirun("--dry-run -H a,b --map-by ppr:2:package --rank-by span x");
    command.env("HWLOC_SYNTHETIC", "pack:1 core:1024 pu:1");
    assert_eq!(placed(&mut command), "abab");
    let mut command = scratch.mpirun("--dry-run -H a:2000,b:2000 --map-by core:SPAN -n");
    command.args([&(cpu + 1).to_string(), "x"]).env("HWLOC_SYNTHETIC", "pack:1 core:1024 pu:1");
    assert_eq!(placed(&mut command), "a".repeat(cpu as usize) + "b");
    let mut command = scratch.mpirun("--dry-run x");
    command.env("HWLOC_SYNTHETIC", "pack:1 core:1024 pu:1");
    assert_eq!(placed(&mut command).len(), cpu as usize);
}

#[test]
fn an_allocation_gives_the_hosts_and_slots() {
    let scratch = Scratch::new();
    let slurm =
        [("SLURM_JOB_ID", "1"), ("SLURM_JOB_NODELIST", "n[1-2]"), ("SLURM_TASKS_PER_NODE", "2,1")];
    assert_eq!(placed(scratch.mpirun("--dry-run x").envs(slurm)), "n1n1n2");
    assert_eq!(placed(scratch.mpirun("--dry-run -H n1 x").envs(slurm)), "n1n1");
}

#[test]
fn pbs_lsf_and_grid_engine_give_the_hosts_and_slots() {
    let scratch = Scratch::new();
    fs::write(scratch.path("pbs"), "a\na\nb\n").unwrap();
    fs::write(scratch.path("sge"), "a 2 all.q@a UNDEFINED\nb 1 all.q@b 0,0:0,1\n").unwrap();
    for (name, value) in
        [("PBS_NODEFILE", "pbs"), ("LSB_MCPU_HOSTS", "a 2 b 1 "), ("PE_HOSTFILE", "sge")]
    {
        let job = |flags| placed(scratch.mpirun(&format!("--dry-run {flags} x")).env(name, value));
        assert_eq!([job(""), job("-ppn 1"), job("-H a")], ["aab", "ab", "aa"], "{name}");
        let lines = run(scratch.shell("", "echo $TEST_HOST").env(name, value)).lines();
        assert_eq!(lines, ["a", "a", "b"]);
        run(scratch.mpirun("true").env(name, "absent")).failed(2, &["cannot read", name, "absent"]);
    }
}

#[test]
fn the_first_host_of_an_allocation_is_this_one_in_any_domain() {
    let scratch = Scratch::new();
    let mut command = scratch.shell("", "echo $OXMPI_RANK$TEST_HOST");
    command.env("SLURMD_NODENAME", "n1.cluster").env("LSB_MCPU_HOSTS", "n1.ib 1 n2.ib 1");
    assert_eq!(run(&mut command).lines(), ["0", "1n2.ib"]);
}

#[test]
fn a_batch_job_runs_where_srun_cannot_and_is_told_what_it_loses() {
    let scratch = Scratch::new();
    let log = fs::File::create(scratch.path("log")).unwrap();
    let mut command =
        scratch.shell("--launch-agent ./srun", "until [ -s log ]; do sleep 0.1; done");
    command.envs([("SLURM_JOB_ID", "1"), ("SLURM_JOB_NODELIST", "n1"), ("SLURMD_NODENAME", "n1")]);
    run(command.env("SLURM_TASKS_PER_NODE", "1").stderr(log)).output();
    let told = fs::read_to_string(scratch.path("log")).unwrap();
    assert!(told.contains("--signal will not reach the ranks on n1"), "{told}");
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let scratch = Scratch::new();
    fs::File::create(scratch.path("large")).unwrap().set_len(60_000_000).unwrap();
    fs::write(scratch.path("long"), "a\n".repeat(1_100_000)).unwrap();
    fs::write(scratch.path("wide"), "a ".repeat(40_000)).unwrap();
    for (file, limit) in [("large", " MiB"), ("long", "1048576 lines"), ("wide", "64 KiB")] {
        for flags in ["-f {} x", "-rf {} x", "-configfile {}"] {
            run(&mut scratch.mpirun(&flags.replace("{}", file))).failed(2, &[file, limit]);
        }
        for name in ["PBS_NODEFILE", "PE_HOSTFILE"] {
            run(scratch.mpirun("x").env(name, file)).failed(2, &[name, limit]);
        }
    }
    fs::write(scratch.path("programs"), "a\n".repeat(70_000)).unwrap();
    run(&mut scratch.mpirun("--app programs")).failed(2, &["limit of 65536 programs"]);
    let lines: String = (0..10_000).map(|line| format!("-genv A{line} 1 x\n")).collect();
    fs::write(scratch.path("programs"), lines).unwrap();
    run(&mut scratch.mpirun("--app programs")).failed(2, &["variables are over the limit"]);
}

#[test]
fn full_hosts_are_passed_over_only_once() {
    let scratch = Scratch::new();
    let full: String = (0..50_000).map(|host| format!("h{host} max_slots=1\n")).collect();
    fs::write(scratch.path("hosts"), full + "last\n").unwrap();
    let lines = text(run(&mut scratch.mpirun("--dry-run -f hosts -n 200000 x")).output());
    assert_eq!(lines.matches("last").count(), 150_000);
}

#[test]
fn a_placement_that_cannot_be_made_is_refused() {
    let scratch = Scratch::new();
    fs::write(scratch.path("capped"), "a max_slots=2\n").unwrap();
    fs::write(scratch.path("quoted"), "x\ny 'a b\n").unwrap();
    fs::write(scratch.path("ranks"), "rank 0=+n1 slot=0\n").unwrap();
    fs::write(scratch.path("ports"), "a port=22\nb port=22\nb port=23\n").unwrap();
    let app = |file| run(&mut scratch.mpirun(&format!("--app {file}")));
    app("quoted").failed(2, &["line 2: a quote is not closed"]);
    let cases = [
        ("--app capped", "none can follow"),
        ("-rf ranks", "there is no host +n1"),
        ("-rf ranks -H a,b -n 2", "no line for rank 1"),
        ("-f ports", "b is listed twice"),
        ("-f ports -H a", "only a launch agent named ssh"),
        ("--nolocal", "no host but this one"),
        ("--host a:2 -n 3 --nooversubscribe", "3 ranks do not fit in 2 slots"),
        ("-f capped -n 3", "room for only 2 ranks"),
        ("-f absent", "the hostfile \"absent\" cannot be read"),
        ("--host a:0", "no slots"),
        ("--host a:4000000,b:4000000", "over the limit"),
        ("--host -oProxyCommand=true", "not a host name"),
        ("--host a --launcher slurm", "only in an allocation"),
    ];
    for (flags, expected) in cases {
        run(&mut scratch.mpirun(&format!("{flags} true"))).failed(2, &[expected]);
    }
}

#[test]
fn forking_makes_several_hosts_of_this_one() {
    let flags = "-launcher fork -hosts a:2,b";
    assert_eq!(
        run(&mut Scratch::new().shell(flags, "echo $OXMPI_LOCAL_SIZE$TEST_HOST")).lines(),
        ["1", "2", "2"]
    );
}

#[test]
fn a_tree_starts_each_host_from_its_parent() {
    let scratch = Scratch::new();
    scratch.script("agent", r#"TEST_PATH=$TEST_PATH/$1 exec sh -c "$2""#);
    let lines =
        run(&mut scratch.shell("--host a,b,c,d,e,f,g --fanout 2", "echo $TEST_PATH")).lines();
    assert_eq!(lines, ["/a", "/a/b", "/a/c", "/d", "/d/e", "/d/f", "/d/f/g"]);
}

#[test]
fn a_host_that_cannot_start_is_named_with_the_reason() {
    let cases = [
        ("echo 'no way in' >&2; exit 255", "", "agent exited with status 255: no way in"),
        ("echo oxmpi daemon, version 0.0.0/0; cat", "", "it has oxmpi 0.0.0/0"),
        ("sh -c \"$(echo \"$2\" | sed s,/,/absent/,)\"", "", "--prefix"),
        ("exec sleep 100", "--host-timeout 2", "no answer for 2 s"),
        ("sh -c \"$2\" | { head -1; echo stray words; cat; }", "", "something else wrote"),
    ];
    for (misdeed, flags, expected) in cases {
        let scratch = Scratch::new();
        scratch.script("agent", &format!("test $1 = c || exec sh -c \"$2\"\n{misdeed}"));
        let hosts = if flags.is_empty() { "localhost,a,b,c" } else { "localhost,c" };
        let line = format!("--host {hosts} --fanout 2 {flags} sleep 100");
        run(&mut scratch.mpirun(&line)).failed(1, &[" on c: ", expected]);
    }
    let line = "--host a --launch-agent ./absent true";
    run(&mut Scratch::new().mpirun(line)).failed(1, &["cannot start on a: cannot run", "absent"]);
}

#[test]
fn a_daemon_that_is_cut_off_before_its_job_arrives_ends_by_itself() {
    let scratch = Scratch::new();
    let mut daemon = scratch.mpirun("--oxmpi-daemon 0.1");
    let ended = run(daemon.stdin(Stdio::piped()));
    assert!(ended.err.contains("the job never arrived"), "{ended:?}");
}

#[test]
fn a_profile_may_print_anything_and_try_its_input() {
    let scratch = Scratch::new();
    let profile = "head -c 100000 /dev/urandom; echo hello >&2; timeout 0.1 cat >/dev/null";
    scratch.script("agent", &format!("{profile}\nexec sh -c \"$2\""));
    assert_eq!(run(&mut scratch.mpirun("--host a,b echo ran")).lines(), ["ran", "ran"]);
}
