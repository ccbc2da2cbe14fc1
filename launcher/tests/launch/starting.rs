//! What a rank is given, and jobs that cannot start.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::harness::{Scratch, host_name, run};
use crate::{LAYOUTS, MPIRUN};

#[test]
fn ranks_find_their_place_in_the_environment() {
    let scratch = Scratch::new();
    let script =
        "echo $OXMPI_RANK/$OXMPI_SIZE $OXMPI_LOCAL_RANK/$OXMPI_LOCAL_SIZE $PMI_RANK $TEST_HOST";
    let lines = run(&mut scratch.shell("--host a:2,localhost --map-by node", script)).lines();
    assert_eq!(lines, ["0/3 0/2 0 a", "1/3 0/1 1", "2/3 1/2 2 a"]);
}

#[test]
fn each_program_has_its_own_count_variables_and_directory() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("inner")).unwrap();
    scratch.script("show", r#"echo $OXMPI_RANK $1 $A $B $C "$(pwd -P | grep -c inner)""#);
    let line = "-x A=all -genv B all -env C own -n 2 ./show one : -wdir inner -env B own show two";
    let lines = run(&mut scratch.mpirun(line)).lines();
    assert_eq!(lines, ["0 one all all own 0", "1 one all all own 0", "2 two all own 1"]);
}

#[test]
fn arguments_variables_and_paths_arrive_byte_for_byte() {
    let odd = b"a b\t'\"$(x)`y`\\\n*;\xff\xfe!";
    let (scratch, word) = (Scratch::new(), OsStr::from_bytes(odd));
    let folder = scratch.path(word);
    fs::create_dir_all(folder.join("bin")).unwrap();
    std::os::unix::fs::symlink(MPIRUN, folder.join("bin/mpirun")).unwrap();
    let mut command = scratch.mpirun("--host a --prefix");
    command.arg(&folder).arg("-wdir").arg(&folder).args(["-env", "A"]).arg(word).env("B", word);
    command
        .args(["sh", "-c", r#"printf %s "$1" "[$2]" "$A" "$B" "${PWD##*/}""#, "sh"])
        .arg(word)
        .arg("");
    assert_eq!(run(&mut command).output(), [&odd[..], b"[]", odd, odd, odd].concat());
}

#[test]
fn only_listed_variables_are_passed_when_asked() {
    let scratch = Scratch::new();
    let mut command = scratch.shell("-n 1 -genvlist A -x C", "echo $A-$B-$C");
    assert_eq!(run(command.envs([("A", "1"), ("B", "2"), ("C", "3")])).lines(), ["1--3"]);
}

#[test]
fn strict_mode_reaches_every_program_on_every_host() {
    let line = "-genvnone -host a printenv OXMPI_STRICT : --strict -host b printenv OXMPI_STRICT";
    assert_eq!(run(&mut Scratch::new().mpirun(line)).lines(), ["1", "1"]);
}

#[test]
fn a_rank_starts_with_no_blocked_signal_and_the_given_file_limit() {
    let scratch = Scratch::new();
    let script = r#"ulimit -Sn 40; exec "$0" -n 24 grep -hE 'SigBlk|open files' /proc/self/status /proc/self/limits"#;
    let mut lines = run(scratch.command("sh").args(["-c", script, MPIRUN])).lines();
    lines.dedup();
    let words: Vec<Vec<_>> = lines.iter().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!((words.len(), words[0][3], words[1][1]), (2, "40", "0000000000000000"));
}

#[test]
fn binding_stays_inside_the_given_cpus_and_is_reported() {
    let scratch = Scratch::new();
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpu = (0..1024).rfind(|&cpu| allowed.is_set(cpu)).unwrap().to_string();
    let script = "echo $OXMPI_LOCAL_CPUS $(grep Cpus_allowed_list /proc/self/status)";
    let mut command = scratch.command("taskset");
    command.args(["-c", &cpu, MPIRUN, "-n", "2", "--bind-to", "core", "sh", "-c", script]);
    assert_eq!(run(&mut command).lines(), vec![format!("1 Cpus_allowed_list: {cpu}"); 2]);

    let script = "sed -n 's/Cpus_allowed_list:.//p' /proc/self/status";
    let ended = run(&mut scratch.shell("-n 2 --bind-to hwthread --report-bindings -l", script));
    let out = String::from_utf8(ended.out).unwrap();
    for (rank, report) in ended.err.lines().enumerate() {
        let cpu: usize = report.rsplit(' ').next().unwrap().parse().unwrap();
        assert!(report.starts_with(&format!("mpirun: rank {rank} on {}", host_name())));
        assert!(out.contains(&format!("[{rank}] {cpu}\n")), "{out}{report}");
    }
    assert_eq!(ended.err.lines().count(), 2);
}

#[test]
fn what_cannot_start_gets_one_line() {
    let scratch = Scratch::new();
    fs::write(scratch.path("data"), "").unwrap();
    for layout in LAYOUTS {
        let job = |words| run(&mut scratch.mpirun(&format!("{layout} {words}")));
        job("absent").failed(127, &["\"absent\" is not in PATH"]);
        job("./absent").failed(127, &["\"./absent\" does not exist"]);
        job("./data").failed(126, &["\"./data\" is not an executable file"]);
        job("-wdir nowhere true").failed(1, &["cannot enter", "nowhere"]);
        job("--frobnicate true").failed(2, &["--frobnicate"]);
        job("--stdin 4 true").failed(2, &["no rank 4"]);
        job("--output-dir data/x true").failed(2, &["cannot write output in"]);
    }
}

#[test]
fn running_out_of_descriptors_names_the_limit() {
    let script = r#"ulimit -n 40; exec "$0" -n 24 sleep 100"#;
    run(Scratch::new().command("sh").args(["-c", script, MPIRUN])).failed(1, &["ulimit -Hn"]);
}
