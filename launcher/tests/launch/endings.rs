//! Failures and signals. Dropping a `Scratch` checks that no process is left.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use rustix::process::{Signal, kill_process};

use crate::harness::{Ended, Running, Scratch, comes_true, host_name, run, text};
use crate::{LAYOUTS, MPIRUN};

/// Hard to get rid of: it ignores `SIGTERM`, and has a child in another session.
const STUBBORN: &str = "trap '' TERM INT; setsid sleep 1000 & echo ready; sleep 1000";
const PMI: &str = r#"pmi() { echo "cmd=$*" >&$PMI_FD; read -r answer <&$PMI_FD; }"#;

/// A job whose ranks run `script`, in which `pmi` stands for an MPI library.
fn with_pmi(scratch: &Scratch, flags: &str, script: &str) -> Command {
    scratch.shell(&format!("--keep-libmpi {flags}"), &format!("{PMI}; {script}"))
}

#[test]
fn one_failure_ends_the_job_with_its_rank_host_cause_and_status() {
    let cases = [
        ("exit 7", 7, "exited with status 7"),
        ("ulimit -c 0; kill -SEGV $$", 139, "was killed by SIGSEGV"),
        ("pmi init pmi_version=1; exit 0", 1, "without calling MPI_Finalize"),
        ("pmi init pmi_version=1; pmi finalize; exit 3", 3, "exited with status 3"),
        ("pmi init pmi_version=1; pmi abort exitcode=9", 9, "aborted the job"),
        ("pmi init pmi_version=2; sleep 1000", 1, "only PMI-1"),
        ("(pmi init pmi_version=1); sleep 1000", 1, "while its wrapper ran on"),
        // Nothing reaps this one.
        ("pmi init pmi_version=1 & exec sleep 1000", 1, "while its wrapper ran on"),
        ("pmi init pmi_version=1; exec sleep 1000 {PMI_FD}>&-", 1, "without calling MPI_Finalize"),
        ("pmi spawn; sleep 1000", 1, "\"spawn\" is not supported"),
    ];
    for (layout, host) in LAYOUTS.into_iter().zip([host_name(), "c".into()]) {
        for (deed, status, cause) in cases {
            let script = format!("if test $OXMPI_RANK = 2; then {deed}; else {STUBBORN}; fi");
            let place = format!("mpirun: rank 2 on {host}");
            run(&mut with_pmi(&Scratch::new(), layout, &script)).failed(status, &[&place, cause]);
        }
    }
}

#[test]
fn a_rank_that_never_joins_the_others_is_named() {
    let script = "test $OXMPI_RANK = 1 && exit; pmi init pmi_version=1; pmi barrier_in";
    for layout in LAYOUTS {
        run(&mut with_pmi(&Scratch::new(), layout, script))
            .failed(1, &["rank 1", "without calling MPI_Init"]);
    }
}

#[test]
fn a_script_may_run_one_mpi_program_after_another() {
    let round = r#"pmi init pmi_version=1; pmi put kvsname=s key=k$OXMPI_RANK value=$round; pmi barrier_in
        pmi get kvsname=s key=k$((3 - OXMPI_RANK)); echo "${answer##*=}"; pmi barrier_in; pmi finalize"#;
    let script = format!("for round in 1 2; do ({round}); sleep 1.1; done");
    for layout in LAYOUTS {
        assert_eq!(
            run(&mut with_pmi(&Scratch::new(), layout, &script)).lines().concat(),
            "11112222"
        );
    }
}

#[test]
fn the_last_words_of_a_rank_come_before_the_verdict() {
    let ended = run(&mut Scratch::new().shell("--host a", "printf why >&2; exit 5"));
    assert_eq!(ended.err, "why\nmpirun: rank 0 on a exited with status 5\n");
}

#[test]
fn what_a_successful_job_leaves_running_is_killed() {
    let scratch = Scratch::new();
    run(&mut scratch.shell("-n 2", "setsid sleep 1000 &>/dev/null &")).output();
    assert!(scratch.processes().is_empty());
    run(&mut scratch.shell("-n 2", "sleep 1000 &")).failed(0, &["killed what the ranks left"]);
}

#[test]
fn a_job_that_is_out_of_time_is_ended() {
    let scratch = Scratch::new();
    let by_flag = run(&mut scratch.shell("-n 2 --timeout 0.2", STUBBORN));
    let by_variable = run(scratch.shell("--host a", STUBBORN).env("MPIEXEC_TIMEOUT", "0.2"));
    for ended in [by_flag, by_variable] {
        assert!(
            ended.status.code() == Some(124) && ended.err.ends_with("time limit of 0.2 s\n"),
            "{ended:?}"
        );
    }
}

#[test]
fn signals_reach_every_rank_and_leave_it_time_to_save() {
    let script = "trap 'echo noted' USR1; trap 'sleep 1; echo saved; exit' TERM
        echo ready; while :; do read -rt 0.1 <&$PMI_FD; done";
    for layout in LAYOUTS {
        let scratch = Scratch::new();
        let mut job =
            Running::until_ready(&mut scratch.shell(&format!("{layout} --kill-after 50"), script));
        job.signal(Signal::USR1);
        (0..4).for_each(|_| assert_eq!(job.read_until(b'\n'), "noted\n"));
        job.signal(Signal::TERM);
        let ended = job.finish();
        ended.failed(143, &["SIGTERM"]);
        assert_eq!(text(ended.out), "saved\n".repeat(4));
    }
}

#[test]
fn ranks_that_ignore_an_interruption_are_killed_after_a_time_or_a_second_one() {
    let scratch = Scratch::new();
    let job = Running::until_ready(&mut scratch.shell("-n 4 --kill-after 0.1", STUBBORN));
    job.signal(Signal::TERM);
    job.finish().failed(143, &["SIGTERM"]);

    let mut job = Running::until_ready(&mut scratch.shell("-n 4 --kill-after 1000", STUBBORN));
    assert!(comes_true(|| {
        job.signal(Signal::INT);
        job.child.try_wait().unwrap().is_some()
    }));
    assert_eq!(job.finish().status.signal(), Some(Signal::INT.as_raw()));
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let scratch = Scratch::new();
    let mut command = scratch.command("nohup");
    let job = Running::until_ready(command.args([
        MPIRUN,
        "-n",
        "4",
        "sh",
        "-c",
        "echo; sleep 0.5; echo on",
    ]));
    job.signal(Signal::HUP);
    assert_eq!(job.finish().lines(), ["on"; 4]);
}

#[test]
fn suspending_mpirun_suspends_the_ranks_for_any_length_of_time() {
    let scratch = Scratch::new();
    let flags = format!("{} --host-timeout 3", LAYOUTS[1]);
    let job = Running::until_ready(&mut scratch.shell(&flags, "echo; exec sleep 1000"));
    let stopped = || scratch.processes().iter().filter(|process| process.is_stopped).count();
    job.signal(Signal::TSTP);
    assert!(comes_true(|| stopped() == 5));
    std::thread::sleep(std::time::Duration::from_secs(4));
    job.signal(Signal::CONT);
    assert!(comes_true(|| stopped() == 0));
    job.signal(Signal::TERM);
    job.finish().failed(143, &["SIGTERM"]);
}

#[test]
fn killing_mpirun_leaves_nothing() {
    for layout in LAYOUTS {
        let scratch = Scratch::new();
        let job = Running::until_ready(&mut scratch.shell(layout, STUBBORN));
        job.signal(Signal::KILL);
        assert_eq!(job.finish().status.signal(), Some(Signal::KILL.as_raw()));
    }
}

#[test]
fn a_daemon_that_is_killed_or_stopped_is_named_and_leaves_nothing() {
    let cases = [
        (
            None,
            Signal::KILL,
            1,
            format!("lost the daemon on {}: it was killed by SIGKILL", host_name()),
        ),
        (Some("b"), Signal::KILL, 1, "lost the daemon on b: agent exited".into()),
        (Some("c"), Signal::KILL, 1, "the daemon was killed by SIGKILL".into()),
        (Some("c"), Signal::TERM, 143, "the daemon on c got SIGTERM".into()),
        (Some("b"), Signal::STOP, 1, "lost the daemon on b: no answer for 3 s".into()),
    ];
    for (host, signal, status, expected) in cases {
        let scratch = Scratch::new();
        let flags = format!("{} --host-timeout 3 --kill-after 0", LAYOUTS[1]);
        let job = Running::until_ready(&mut scratch.shell(&flags, STUBBORN));
        let mut daemons =
            scratch.processes().into_iter().filter(|process| process.name == "oxmpi-daemon");
        let daemon = daemons.find(|daemon| daemon.variable("TEST_HOST") == host).unwrap();
        kill_process(daemon.pid, signal).unwrap();
        job.finish().failed(status, &[&expected]);
    }
}

#[test]
fn a_failure_after_finalize_lets_the_other_ranks_finish() {
    let script = "pmi init pmi_version=1; pmi barrier_in; pmi finalize
        test $OXMPI_RANK = 2 && exit 2; sleep 1.5; echo results";
    for layout in LAYOUTS {
        let ended = run(&mut with_pmi(&Scratch::new(), layout, script));
        ended.failed(2, &["rank 2", "exited with status 2"]);
        assert_eq!(text(ended.out), "results\n".repeat(3));
    }
}

/// Runs a job whose standard output is a pipe that stays open and is never read.
fn unread(flags: &str, script: &str) -> Ended {
    let (_reader, writer) = std::io::pipe().unwrap();
    run(Scratch::new().shell(flags, script).stdout(writer))
}

#[test]
fn output_that_nobody_reads_holds_up_neither_errors_nor_the_time_limit() {
    // The ranks are still writing, have exited, or have left a process that is still writing.
    for script in ["yes", "head -c 50000 /dev/zero", "yes &"] {
        let ended = unread("-n 4 --timeout 3", script);
        let is_explained = ["time limit of 3 s", "nothing read"].map(|it| ended.err.contains(it));
        assert_eq!((ended.status.code(), is_explained), (Some(124), [true; 2]), "{ended:?}");
    }
}

#[test]
fn errors_and_the_verdict_pass_while_nobody_reads_the_output() {
    let scratch = Scratch::new();
    let (reader, writer) = std::io::pipe().unwrap();
    let errors = std::fs::File::create(scratch.path("errors")).unwrap();
    let script = "yes & sleep 1; seq 200000 >&2; exit 5";
    let job = Running::start(scratch.shell("-n 1", script).stdout(writer).stderr(errors));
    let errors = || std::fs::read_to_string(scratch.path("errors")).unwrap();
    assert!(comes_true(|| errors().contains("200000\nmpirun: rank 0")));
    drop(reader);
    assert_eq!(job.finish().status.code(), Some(5));
}

#[test]
fn a_signal_ends_a_job_whose_output_nobody_reads() {
    let scratch = Scratch::new();
    let (_reader, writer) = std::io::pipe().unwrap();
    let script = "head -c 200000 /dev/zero; touch written; yes";
    let job = Running::start(scratch.shell("-n 2", script).stdout(writer));
    assert!(comes_true(|| scratch.path("written").exists()));
    job.signal(Signal::TERM);
    let ended = job.finish();
    assert!(ended.status.code() == Some(143) && ended.err.contains("got SIGTERM"), "{ended:?}");
}

#[test]
fn closed_standard_descriptors_are_not_taken_by_the_launcher_s_sockets() {
    for layout in LAYOUTS {
        let scratch = Scratch::new();
        let script = "cat; echo out; echo err >&2; echo $PMI_FD $OXMPI_CONTROL_FD >>numbers";
        let mut command = scratch.command("sh");
        command.args(["-c", r#"exec "$@" <&- >&- 2>&-"#, "sh", MPIRUN]).args(layout.split(' '));
        run(command.args(["sh", "-c", script])).output();
        let numbers = std::fs::read_to_string(scratch.path("numbers")).unwrap();
        let numbers = numbers.split_whitespace().map(|number| number.parse::<u32>().unwrap());
        assert_eq!(numbers.filter(|&number| number > 2).count(), 8);
    }
}
