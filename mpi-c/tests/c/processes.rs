//! Jobs that spawn others, or meet them at ports.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use crate::jobs::passes;
use crate::support::{PREFIX, command, compile, mpirun, output, scratch, source};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| compile("processes"));

/// The program under `mpirun`, or with no ranks alone.
fn job(ranks: usize) -> Command {
    let mut job = if ranks == 0 { command(&*PROGRAM) } else { mpirun(&PREFIX, ranks, &PROGRAM) };
    job.env("OXMPI_TCP_IF", "lo");
    job
}

/// The exit status, and all that was printed.
fn ending(job: &mut Command) -> (Option<i32>, String) {
    let ended = output(job);
    (ended.status.code(), String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into())
}

#[test]
fn jobs_spawn_connect_and_join_under_mpirun_and_alone() {
    for ranks in [0, 2] {
        assert_eq!(passes(&source("processes.c"), &mut job(ranks)).1, "");
    }
}

#[test]
fn a_child_that_fails_ends_every_job_with_its_status_and_output() {
    for ranks in [0, 1] {
        let (status, said) = ending(job(ranks).args(["parent", "failing"]));
        // A program that was started alone may be ended by a signal.
        assert!(status == Some(42) || (ranks, status) == (0, None), "{status:?}: {said}");
        assert!(said.starts_with("last words\n"), "{said}");
        assert!(said.contains("rank 3 (1 of the spawned") && said.contains("status 42"), "{said}");
    }
}

#[test]
fn a_deadlock_between_jobs_is_reported_whole() {
    for ranks in [0, 1] {
        let (status, said) = ending(job(ranks).args(["parent", "stuck"]));
        assert_ne!(status, Some(0));
        for phrase in ["mpirun: deadlock", "a cycle: 0 -> 3 -> 0", "is ranks 2-3 here"] {
            assert!(said.replace("mpiexec", "mpirun").contains(phrase), "{said}");
        }
    }
}

#[test]
fn a_freed_receive_that_no_other_job_will_match_is_named_by_a_report() {
    let (status, said) = ending(job(1).arg("expecting"));
    assert_ne!(status, Some(0));
    assert!(["deadlock", "MPI_Finalize", "tag 5"].iter().all(|it| said.contains(it)), "{said}");
}

/// Runs a server and a client, each under its own launcher, and gives how the server ended.
fn serve(folder: &str, client_arguments: &[&str]) -> (Option<i32>, String) {
    let names = scratch(folder);
    fs::create_dir(&names).unwrap();
    let mut client = job(3);
    client.args(client_arguments).env("OXMPI_NAME_DIRECTORY", &names).stderr(Stdio::null());
    let mut client = client.spawn().unwrap();
    let server = ending(job(2).arg("server").env("OXMPI_NAME_DIRECTORY", &names));
    assert_eq!(client.wait().unwrap().success(), server.0 == Some(0), "{}", server.1);
    server
}

#[test]
fn jobs_that_were_started_apart_meet_by_a_name_that_goes_with_its_publisher() {
    assert_eq!(serve("names", &["client"]), (Some(0), String::new()));
    assert_eq!(fs::read_dir(scratch("names")).unwrap().count(), 0);
}

#[test]
fn a_job_ends_and_says_why_when_one_that_it_is_connected_to_dies() {
    let (status, said) = serve("names-of-the-dead", &["client", "dying"]);
    assert!(status == Some(1) && said.contains("of another job"), "{said}");
}
