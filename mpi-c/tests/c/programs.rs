//! The programs in `tests/programs`, which check themselves.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{PREFIX, compile, mpirun, output, source, succeed};

/// Runs the job, and checks that every case in its source reports success.
fn passes(name: &str, job: &mut Command) -> String {
    let text = fs::read_to_string(source(&format!("{name}.c"))).unwrap();
    let printed = succeed(job);
    let passed = printed.lines().filter(|line| line.ends_with(" ok")).count();
    assert_eq!(passed, text.matches("CASE(").count(), "{printed}");
    printed
}

fn passes_at_each_size(name: &str) -> String {
    let program = compile(name);
    [1, 2, 3].map(|ranks| passes(name, &mut mpirun(&PREFIX, ranks, &program))).concat()
}

#[test]
fn messages_and_requests_behave_as_the_standard_says() {
    passes_at_each_size("messages");
}

#[test]
fn collectives_take_their_arguments_in_every_form() {
    passes_at_each_size("collectives");
}

#[test]
fn objects_are_made_described_and_freed() {
    assert_eq!(passes_at_each_size("objects").matches("cleaned up").count(), 3);
}

#[test]
fn datatypes_are_built_decoded_packed_and_reduced() {
    passes_at_each_size("datatypes");
}

#[test]
fn mistakes_reach_the_right_handler_with_the_right_class() {
    passes_at_each_size("errors");
}

#[test]
fn threads_share_the_handle_tables() {
    passes_at_each_size("threads");
}

#[test]
fn a_profiler_wraps_the_library() {
    passes_at_each_size("profiler");
}

#[test]
fn hazards_pass_over_shared_memory_and_tcp() {
    let program = compile("hazards");
    for transport in ["shm", "tcp"] {
        let mut job = mpirun(&PREFIX, 3, &program);
        passes("hazards", job.env("OXMPI_BTL", transport).env("OXMPI_TCP_IF", "lo"));
    }
}

fn ends(program: &Path, way: &str, status: i32, phrases: &[&str]) {
    let ended = output(mpirun(&PREFIX, 2, program).arg(way));
    let said = String::from_utf8_lossy(&ended.stderr);
    assert_eq!(ended.status.code(), Some(status), "{way}: {said}");
    assert!(phrases.iter().all(|phrase| said.contains(phrase)), "{way}: {said}");
    assert!(ended.stdout.starts_with(b"not flushed yet"), "{way} lost the program's output");
}

#[test]
fn a_fatal_error_ends_the_job_and_names_its_cause() {
    let program = compile("fatal");
    ends(&program, "rank", 6, &["MPI_Send", "rank 99", "MPI_ERR_RANK"]);
    ends(&program, "abort", 42, &["MPI_Abort"]);
    ends(&program, "missing", 44, &["MPI_File_open", "MPI_ERR_UNSUPPORTED_OPERATION"]);
    ends(&program, "disorder", 35, &["barrier", "allreduce", "MPI_ERR_NOT_SAME"]);
    ends(&program, "early", 15, &["MPI_Barrier", "before MPI_Init"]);
    ends(&program, "late", 15, &["MPI_Barrier", "after MPI_Finalize"]);
}
