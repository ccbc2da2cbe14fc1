//! A rank as a process: its descriptors, its children and its wrapper.

use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use oxmpi::op::Sum;
use oxmpi_tests::{Transport, job, run, stdout_of};

const PROBE: &str = env!("CARGO_BIN_EXE_probe");

#[test]
fn what_is_written_to_closed_standard_descriptors_reaches_no_peer() {
    if std::env::var_os("OXMPI_RANK").is_some() {
        // SAFETY: nothing owns them, and the standard library tolerates their being closed.
        (0..=2).for_each(|fd| _ = unsafe { libc::close(fd) });
    }
    let output = job(3, Transport::Tcp).output(|world| {
        for round in 0..200_usize {
            for fd in [std::io::stdout().as_fd(), std::io::stderr().as_fd()] {
                let _ = rustix::io::write(fd, b"a line of output\n");
            }
            assert_eq!(world.allreduce_value(round, Sum)?, 3 * round);
        }
        Ok(())
    });
    let output = output.expect("it is the test's only job");
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_child_of_a_rank_runs_alone_even_in_the_background() {
    // The subshell goes on once its parent has gone.
    let orphaned = r#"(while kill -0 $$ 2>&-; do sleep 0.01; done; eval "$1"; exec "$0" pairs) &"#;
    let cases = [
        (r#"eval "$1"; "$0" pairs"#, "exec {PMI_FD}>&-"),
        (r#"eval "$1"; "$0" pairs"#, ":"),
        (orphaned, "exec {PMI_FD}>&-"),
        (orphaned, ":"),
    ];
    run(2, |world| {
        for (script, preparation) in cases {
            let mut child = Command::new("bash");
            child.args(["-c", script, PROBE, preparation]).stdout(std::process::Stdio::piped());
            let mut child = child.spawn().unwrap();
            let printed = child.stdout.take().unwrap();
            assert!(child.wait().unwrap().success());
            assert_eq!(std::io::read_to_string(printed).unwrap(), "ok 1\n", "{script}");
        }
        world.barrier()
    });
}

#[test]
fn a_child_of_a_rank_takes_no_other_socket_for_the_launcher_s() {
    run(2, |world| {
        let number: i32 = std::env::var("PMI_FD").unwrap().parse().unwrap();
        for is_made_by_child in [false, true] {
            let (from_rank, _) = UnixStream::pair().unwrap();
            let install = move || {
                let own = is_made_by_child.then(UnixStream::pair).transpose()?;
                let socket = own.as_ref().map_or(&from_rank, |(socket, _)| socket);
                // SAFETY: nothing in the child uses that number.
                unsafe { libc::dup2(socket.as_raw_fd(), number) };
                Ok(())
            };
            let mut child = Command::new(PROBE);
            // SAFETY: the closure only makes system calls.
            assert_eq!(stdout_of(unsafe { child.arg("pairs").pre_exec(install) }), "ok 1\n");
        }
        world.barrier()
    });
}

/// What a job of two ranks that run `script` prints as errors. It must fail before its time limit.
fn failure_of(script: &str) -> String {
    let mut mpirun = job(2, Transport::SharedMemory).command("bash");
    let output = mpirun.args(["-c", script, PROBE]).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn ranks_whose_wrapper_closes_descriptors_do_not_run_alone() {
    let errors = failure_of(r#"exec {PMI_FD}>&-; "$0" pairs"#);
    assert!(errors.contains("must keep inherited descriptors open"), "{errors}");
}

#[test]
fn a_rank_that_dies_inside_a_wrapper_ends_the_job() {
    let errors = failure_of(
        r#"exec 9< <(exec "$0" endless); read -r <&9; test $OXMPI_RANK = 1 && kill $!; sleep 1000"#,
    );
    assert!(errors.contains("rank 1") && errors.contains("MPI process ended"), "{errors}");
}

#[test]
fn a_rank_that_replaces_its_program_does_not_run_alone() {
    let output = job(2, Transport::SharedMemory)
        .output(|_| panic!("{}", Command::new(PROBE).arg("pairs").exec()));
    let output = output.expect("it is the test's only job");
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(!output.status.success() && !printed.contains("ok 1"), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("before an exec"), "{output:?}");
}

#[test]
fn the_manual_has_every_flag_of_the_launcher_s_help() {
    let manual = include_str!("../../../docs/mpirun.md");
    let help = oxmpi_tests::stdout_of(
        Command::new(oxmpi_tests::mpirun().with_file_name("mpiexec")).arg("--help"),
    );
    let flags =
        Vec::from_iter(help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()));
    assert!(flags.len() > 20 && help.contains("Usage: mpiexec"));
    flags.iter().for_each(|flag| assert!(manual.contains(&format!("`{flag}")), "{flag}"));
}
