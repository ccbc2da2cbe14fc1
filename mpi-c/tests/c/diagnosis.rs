//! Wrong programs get the right report, and slow ones get none.

use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Output, Stdio};
use std::sync::LazyLock;
use std::{fs, thread};

use crate::support::{PREFIX, command, compile, output, source};

static WRONG: LazyLock<PathBuf> = LazyLock::new(|| compile("wrong"));
static SLOW: LazyLock<PathBuf> = LazyLock::new(|| compile("slow"));

const DEADLOCK: &str = "deadlock: every rank is blocked, and no message is in flight";

/// A case of `wrong.c`, and what its report says at any size.
type Case = (&'static str, &'static [&'static str]);

const DEADLOCKS: &[Case] = &[
    ("ring", &["in MPI_Recv for a message from rank ", "with tag 7 on MPI_COMM_WORLD", "1 -> 0"]),
    ("any_source", &["wait in MPI_Recv for a message from any rank with any tag"]),
    ("itself", &["rank 0 waits for itself"]),
    ("probe", &["in MPI_Probe for a message", "in a cycle: 0 -> 1 -> 2 -> "]),
    ("long_sends", &["to receive 4194304 bytes with tag 1", "use sendrecv"]),
    ("synchronous_sends", &["in MPI_Ssend for rank ", "in a cycle: 0 -> 1 -> 0"]),
    ("barrier_skipped", &["call 1 on MPI_COMM_WORLD (barrier) is held up by rank 2\n"]),
    ("split_skipped", &["wait in MPI_Comm_split", "(split) is held up by rank 2\n"]),
    ("sender_finalized", &["rank 0 waits in MPI_Recv", "rank 1 has called finalize"]),
    ("wrong_tag", &["rank 1 holds an unreceived message from rank 0 with tag 8", "asks for tag 7"]),
    ("wrong_source", &["message from rank 0 with tag 7 on MPI_COMM_WORLD, but asks for rank 2"]),
    ("wrong_destination", &["rank 2 holds an unreceived", "like the one that rank 1 waits for"]),
    ("wrong_communicator", &["with tag 7 on halo, but ask"]),
    ("in_a_part", &["rank 3 waits in MPI_Recv", "rank 2 (0 in the communicator)", "(from split)"]),
    ("out_of_credit", &["(stalled for credit)", "raise OXMPI_UNEXPECTED_BUDGET"]),
    ("wait_all", &["in MPI_Waitall", "with tag 1", "a request pending", "with tag 2"]),
    ("wait_any", &["rank 0 with tag 1 on MPI_COMM_WORLD, and a message from rank 1 with tag 2"]),
    ("crossed_collectives", &["rank 0 waits in MPI_Wait for collective call 1 on other", "cycle"]),
    ("nobody_is_root", &["differs: it is bcast of 4 bytes from root 1 on rank 0, but", "root 0"]),
    ("threads_all_blocked", &["with tag 7", "with tag 9"]),
    ("threads_last_one_leaves", &["with tag 7"]),
];

const DISAGREEMENTS: &[Case] = &[
    ("other_kind", &["rank 0 called barrier", "called allreduce (MPI_SUM) of 4 bytes"]),
    ("other_operation", &["rank 0 called allreduce (MPI_MAX)", "called allreduce (MPI_SUM)"]),
    ("other_size", &["rank 0 called bcast of 4 bytes", "called bcast of 8 bytes"]),
    ("all_are_root", &["MPI_Finalize: world rank ", "called bcast of 4 bytes from root"]),
    ("other_numbers", &["4 bytes with 32-bit floats", "4 bytes with 32-bit integers"]),
];

/// With no budget for unexpected messages, credit runs out after a few.
fn job(ranks: usize, options: &[&str], program: &Path, case: &str) -> Command {
    let mut mpirun = command(PREFIX.join("bin/mpirun"));
    mpirun.args(["--timeout", "300", "--oversubscribe", "-n", &ranks.to_string()]).args(options);
    mpirun.arg(program).arg(case).env("OXMPI_UNEXPECTED_BUDGET", "0");
    mpirun
}

fn errors(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

/// The jobs mostly sleep, so many run at once.
fn together<T: Sync>(cases: &[T], check: impl Fn(&T) + Sync) {
    for batch in cases.chunks(16) {
        thread::scope(|scope| batch.iter().for_each(|case| drop(scope.spawn(|| check(case)))));
    }
}

#[track_caller]
fn assert_says(report: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(report.contains(phrase), "{phrase:?} is not in:\n{report}");
    }
}

fn wrong_programs_are_explained(ranks: usize) {
    together(&[DEADLOCKS, DISAGREEMENTS].concat(), |case @ &(name, phrases)| {
        let output = output(&mut job(ranks, &[], &WRONG, name));
        let report = errors(&output);
        assert_says(&report, phrases);
        assert_eq!(report.contains(DEADLOCK), DEADLOCKS.contains(case), "{name}: {report}");
        assert!(!output.status.success() && report.lines().count() <= 12, "{name}: {report}");
    });
}

fn slow_programs_are_left_alone(ranks: usize) {
    let text = fs::read_to_string(source("slow.c")).unwrap();
    let cases: Vec<_> = text.split("CASE(").skip(1).flat_map(|it| it.split(')').next()).collect();
    assert!(cases.len() >= 12);
    together(&cases, |name| {
        let output = output(&mut job(ranks, &[], &SLOW, name));
        assert_eq!((errors(&output).as_str(), output.status.code()), ("", Some(0)), "{name}");
    });
}

#[test]
fn each_wrong_program_gets_its_report_on_4_ranks() {
    wrong_programs_are_explained(4);
}

#[test]
fn each_wrong_program_gets_its_report_on_32_ranks() {
    wrong_programs_are_explained(32);
}

#[test]
fn slow_programs_get_no_report_on_4_ranks() {
    slow_programs_are_left_alone(4);
}

#[test]
fn slow_programs_get_no_report_on_32_ranks() {
    slow_programs_are_left_alone(32);
}

#[test]
fn a_job_that_lacks_only_credit_is_lent_more_with_one_warning_unless_it_is_strict() {
    let run = |options: &[&str]| {
        let mut job = job(2, options, &WRONG, "sends_before_receives");
        output(job.env("OXMPI_UNEXPECTED_BUDGET", "1M"))
    };
    let (lenient, strict) = (run(&[]), run(&["--strict"]));
    let warning = errors(&lenient);
    assert!(lenient.status.success() && warning.lines().count() == 1, "{warning}");
    assert_says(&warning, &["warning", "OXMPI_UNEXPECTED_BUDGET"]);
    assert!(!strict.status.success());
    assert_says(&errors(&strict), &["(stalled for credit)"]);
}

#[test]
fn under_hydra_a_stalled_rank_lends_credit_of_its_own_accord() {
    let mut hydra = command("mpiexec.hydra");
    hydra
        .args(["-launcher", "fork", "-iface", "lo", "-n", "2"])
        .arg(&*WRONG)
        .arg("sends_before_receives");
    let output = output(hydra.env("OXMPI_UNEXPECTED_BUDGET", "1M").env("MPIEXEC_TIMEOUT", "300"));
    assert!(output.status.success(), "{}", errors(&output));
    assert_says(&errors(&output), &["warning", "OXMPI_UNEXPECTED_BUDGET"]);
}

/// A job whose reports are read as they come.
struct Running {
    mpirun: Child,
    errors: Lines<BufReader<ChildStderr>>,
}

impl Running {
    fn start(mut job: Command) -> Self {
        let job = job.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut mpirun = job.spawn().unwrap();
        Self { errors: BufReader::new(mpirun.stderr.take().unwrap()).lines(), mpirun }
    }

    fn signal(&self, signal: i32) {
        // SAFETY: the child has not been waited for, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.mpirun.id() as i32, signal) }, 0);
    }

    /// The lines up to the first that has `phrase`.
    fn read_to(&mut self, phrase: &str) -> String {
        let mut text = String::new();
        while !text.contains(phrase) {
            let line = self.errors.next().unwrap_or_else(|| panic!("no {phrase:?} in:\n{text}"));
            text += &(line.unwrap() + "\n");
        }
        text
    }

    /// Ends a job that must still be running.
    fn terminate(mut self) {
        self.signal(libc::SIGTERM);
        assert!(!self.read_to("got SIGTERM").contains(DEADLOCK));
        self.mpirun.wait().unwrap();
    }
}

#[test]
fn a_deadlock_that_a_thread_might_end_is_only_reported() {
    let mut running = Running::start(job(4, &[], &WRONG, "threads_one_stays"));
    let report = running.read_to("rank 1 might yet go on: a thread that is not blocked");
    assert_says(&report, &["possible deadlock", "in a cycle: 0 -> 3 -> 2 -> 1 -> 0"]);
    running.terminate();
}

#[test]
fn with_the_check_off_a_deadlock_is_left_and_ranks_can_report_themselves() {
    let mut ring = job(4, &["--no-deadlock-check"], &WRONG, "sender_finalized");
    ring.env("OXMPI_REPORT_AFTER", "3");
    let mut running = Running::start(ring);
    let report = running.read_to("it waits in MPI_Recv for a message from rank 1 with tag 7");
    assert_says(&report, &["rank 0 on ", "blocked for "]);
    running.terminate();
}

#[test]
fn under_hydra_ranks_report_themselves() {
    let mut hydra = command("mpiexec.hydra");
    hydra.args(["-launcher", "fork", "-iface", "lo", "-n", "4"]).arg(&*SLOW).arg("reading");
    hydra.env("OXMPI_REPORT_AFTER", "1").env("MPIEXEC_TIMEOUT", "300");
    let mut running = Running::start(hydra);
    let report = running.read_to("(barrier); it needs rank ");
    assert_says(&report, &["oxmpi: rank ", "it waits in MPI_Barrier for collective call "]);
    drop(running.mpirun.stdin.take());
    assert!(running.mpirun.wait().unwrap().success());
}

#[test]
fn a_program_with_no_launcher_ends_its_own_deadlock() {
    let output = output(command(&*WRONG).arg("itself"));
    assert_says(&errors(&output), &["deadlock: the only rank waits in MPI_Recv"]);
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn quit_describes_a_job_and_does_it_no_harm() {
    let mut running = Running::start(job(4, &[], &SLOW, "reading"));
    let mut printed = BufReader::new(running.mpirun.stdout.take().unwrap()).lines();
    assert_eq!(printed.next().unwrap().unwrap(), "reading");
    running.signal(libc::SIGQUIT);
    assert_says(&running.read_to("did not answer"), &["the state of the job", "rank 0 on "]);
    drop(running.mpirun.stdin.take());
    assert_eq!(printed.next().unwrap().unwrap(), "reading ok");
    assert!(running.mpirun.wait().unwrap().success());
    let rest: String = running.errors.map(Result::unwrap).collect();
    assert_says(&rest, &["in MPI_Barrier for collective call 2", "is held up by rank 0"]);
}

#[test]
fn a_time_limit_describes_the_job_before_it_ends_it() {
    let phrases = ["rank 1 is polling", "with tag 5", "ranks 2-3 wait in MPI_Recv", "time limit"];
    let run = |limit| output(&mut job(4, &["--timeout", limit], &WRONG, "busy_elsewhere"));
    // On a loaded machine, the job may take longer than the first limit to start.
    let mut output = run("2");
    if !phrases.iter().all(|phrase| errors(&output).contains(phrase)) {
        output = run("30");
    }
    assert_says(&errors(&output), &phrases);
    assert_eq!(output.status.code(), Some(124));
}

#[test]
fn finalize_warns_once_for_the_whole_job() {
    let output = output(&mut job(32, &[], &WRONG, "leftovers"));
    let expected = "mpirun: warning: at finalize, messages had never been received or requests completed
  ranks 0-31 hold an unreceived message from rank r-1 with tag 4 on MPI_COMM_WORLD (r is each one's own rank)
  rank 1 has a request pending, for a message from rank 0 with tag 6 on MPI_COMM_WORLD\n";
    assert_eq!((errors(&output).as_str(), output.status.code()), (expected, Some(0)));
}

#[test]
fn what_mpich_lets_pass_gets_one_warning_and_is_an_error_when_strict() {
    let cases: &[Case] = &[
        ("only_root_calls", &["made no call, but world rank 0 called bcast", "call 1 on MPI_COMM"]),
        ("spare_room", &["called scatterv of 256 bytes", "called scatterv of 4 bytes"]),
    ];
    together(cases, |&(name, phrases)| {
        let [lax, strict] =
            [&[][..], &["--strict"]].map(|it| output(&mut job(4, it, &WRONG, name)));
        assert_says(&errors(&lax), &[phrases, &["warning", "--strict"]].concat());
        assert_eq!((errors(&lax).lines().count(), lax.status.code()), (1, Some(0)), "{name}");
        assert_says(&errors(&strict), phrases);
        assert!(!strict.status.success(), "{name}");
    });
}

#[test]
fn ranks_may_name_the_same_data_differently() {
    let output = output(&mut job(4, &["--strict"], &WRONG, "other_names"));
    assert_eq!((errors(&output).as_str(), output.status.code()), ("", Some(0)));
}
