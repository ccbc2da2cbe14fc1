//! A rank that fails ends the job, and leaves no other waiting.

use std::panic::{AssertUnwindSafe, catch_unwind};

use oxmpi::{Communicator, Error, ErrorKind, Result, op};
use oxmpi_tests::{Job, Transport, job};

use crate::{errors_of, with_main};

fn pair() -> Job {
    job(2, Transport::SharedMemory)
}

/// Runs `fault` on rank 1, while rank 0 waits for a message that never comes.
#[track_caller]
fn ends_the_job(status: i32, complaint: &str, fault: impl FnOnce(&Communicator) -> Result<()>) {
    let output = pair().output(|world| match world.rank() {
        0 => world.recv_value::<u8>(1, 99).map(drop),
        _ => fault(world),
    });
    let Some(output) = output else { return };
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(errors.contains(complaint) && errors.contains("rank 1"), "{errors}");
    assert_eq!(output.status.code(), Some(status), "{errors}");
}

fn refusal() -> Error {
    Error::new(ErrorKind::Other, "no such input")
}

#[test]
fn a_panic_an_error_or_an_abort_ends_the_job() {
    ends_the_job(101, "out of range", |_| panic!("out of range"));
    ends_the_job(1, "no such input", |_| Err(refusal()));
    ends_the_job(7, "gave up", |world| world.abort(7, "gave up"));
}

#[test]
fn a_scope_that_fails_with_a_send_in_progress_ends_the_job() {
    ends_the_job(
        1,
        "a scope failed with a send or collective in progress: no such input",
        |world| {
            let data = [0_u8];
            let _ = world.scope::<()>(|requests| requests.ssend(&data, 0, 0).and(Err(refusal())));
            panic!("the scope returned while its send was using the data")
        },
    );
}

#[test]
fn a_panic_in_a_reduction_ends_the_job_even_if_it_is_caught() {
    let output = pair().output(|world| {
        let broken = op::commutative(|_: u8, _| panic!("cannot combine"));
        let _ = catch_unwind(AssertUnwindSafe(|| world.allreduce_value(1, broken)));
        Ok(())
    });
    let errors = String::from_utf8(output.expect("it is the test's only job").stderr).unwrap();
    assert!(errors.contains("a reduction's closure panicked"), "{errors}");
}

#[test]
fn a_panic_that_is_caught_or_joined_does_not_end_the_job() {
    pair().run_with_threads(|world, _| {
        assert!(std::thread::spawn(|| panic!("joined")).join().is_err());
        assert!(std::thread::spawn(|| catch_unwind(|| panic!("caught")).is_err()).join().unwrap());
        assert!(
            catch_unwind(AssertUnwindSafe(|| world.scope::<()>(|_| panic!("caught")))).is_err()
        );
        world.barrier()
    });
}

#[test]
#[should_panic(expected = "deadlock: every rank is blocked")]
fn a_panic_that_leaves_ranks_waiting_ends_the_job_as_a_deadlock() {
    pair().run_with_threads(|world, threads| {
        let world = threads.share(world);
        std::thread::scope(|scope| {
            scope.spawn(|| panic!("lost"));
            scope.spawn(move || world.recv(&mut 0, 1 - world.rank(), 0));
        });
        Ok(())
    });
}

#[test]
fn a_scope_s_own_error_is_the_reason_that_the_job_ends() {
    let output = pair().try_output(|world| -> Result<(), Box<dyn std::error::Error>> {
        if world.rank() == 0 {
            return Ok(world.recv(&mut 0, 1, 99).map(drop)?);
        }
        world.try_scope(|requests| {
            requests.ssend(&[0], 0, 0)?;
            Ok(std::fs::File::open("/no/such/mesh").map(drop)?)
        })
    });
    let errors = errors_of(&output.unwrap());
    assert!(errors.contains("No such file") && !errors.contains("deadlock"), "{errors}");
}

#[test]
fn a_rank_that_returns_an_error_is_reported_by_it_with_its_call() {
    let output = with_main(pair(), || {
        let universe = oxmpi::init()?;
        let world = universe.world();
        world.ssend(&0, 1 + 6 * world.rank(), 0)?;
        universe.finalize()
    });
    let errors = errors_of(&output);
    let verdict =
        "exited with status 1: ssend on rank 1: there is no rank 7 in a communicator of 2\n";
    assert!(errors.ends_with(verdict), "{errors}");
}

#[test]
fn an_argument_error_names_its_call_and_rank_once() {
    job(1, Transport::SharedMemory).run(|world| {
        let errors = [
            ("recv", world.recv(&mut 0, 0, -5).map(drop)),
            ("recv", world.nonblocking().recv(vec![0], 0, -5).map(drop)),
            ("start", world.persistent().send(vec![0], 3, 0)?.start()),
            ("allreduce", world.allreduce(&[1, 2], &mut [0], op::Sum)),
            ("broadcast", world.nonblocking().broadcast(vec![0], 3).map(drop)),
            ("broadcast_vec", world.broadcast_vec(&mut vec![0], 3)),
            ("split", world.split(-1, 0).map(drop)),
            ("probe", world.probe(3, 0).map(drop)),
        ];
        for (call, error) in errors {
            let text = error.unwrap_err().to_string();
            let cause = text.strip_prefix(&format!("{call} on rank 0: "));
            assert!(
                cause.is_some_and(|it| !it.contains("on rank") && !it.contains("MPI_")),
                "{text}"
            );
        }
        Ok(())
    });
}

#[test]
fn a_test_s_set_up_runs_once_for_all_ranks_and_jobs() {
    let folder = oxmpi::testing::once(|| tempfile::tempdir().unwrap());
    for name in ["first", "second"] {
        pair().try_run(|world| std::fs::write(folder.join(format!("{name}{}", world.rank())), ""));
    }
    assert_eq!(folder.read_dir().unwrap().count(), 4);
}

#[test]
#[should_panic(expected = "a request that was dropped failed")]
fn the_error_of_a_dropped_request_is_reported_at_the_end() {
    job(1, Transport::SharedMemory).run(|world| {
        let too_short = world.nonblocking().recv(vec![0], 0, 0)?;
        world.ssend(&[1, 2], 0, 0)?;
        drop(too_short);
        Ok(())
    });
}

#[test]
#[should_panic(expected = "only 0 ranks")]
fn a_test_whose_ranks_never_reach_their_job_fails() {
    if std::env::var_os("OXMPI_RANK").is_some() {
        std::process::exit(0);
    }
    pair().run(|_| Ok(()));
}

#[test]
fn a_job_ends_although_another_thread_holds_stdout() {
    ends_the_job(7, "gave up", |world| {
        let (locked, is_locked) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let _held = std::io::stdout().lock();
            locked.send(()).unwrap();
            std::thread::sleep(std::time::Duration::MAX);
        });
        is_locked.recv().unwrap();
        world.abort(7, "gave up")
    });
}

#[test]
fn a_reduction_cut_differently_on_two_ranks_never_shows_its_operation_scratch_memory() {
    let output = pair().output(|world| {
        const WORDS: usize = 65_537;
        if world.rank() == 0 {
            let keep = op::commutative(|word: u64, _| word);
            return world.allreduce(&vec![u64::MAX; WORDS], &mut vec![0; WORDS], keep);
        }
        let check =
            op::commutative(|a: u8, b: u8| if a & b == 255 { a } else { panic!("scratch") });
        world.allreduce(&vec![255_u8; 8 * WORDS], &mut vec![0; 8 * WORDS], check)
    });
    let Some(output) = output else { return };
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(errors.contains("with elements of u8") && !errors.contains("scratch"), "{errors}");
}

#[test]
fn a_panic_in_a_waker_or_an_error_s_display_never_unwinds_past_a_buffer_in_use() {
    struct Broken;

    impl std::task::Wake for Broken {
        fn wake(self: std::sync::Arc<Self>) {
            panic!("cannot wake")
        }
    }

    impl std::fmt::Display for Broken {
        fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            Err(std::fmt::Error)
        }
    }

    impl From<Error> for Broken {
        fn from(_: Error) -> Self {
            Self
        }
    }

    ends_the_job(134, "cannot wake", |world| {
        let (mut receive, waker) =
            (world.nonblocking().recv(vec![0], 1, 0)?, std::sync::Arc::new(Broken).into());
        assert!(
            std::pin::Pin::new(&mut receive)
                .poll(&mut std::task::Context::from_waker(&waker))
                .is_pending()
        );
        world.send(&1, 1, 0)?;
        catch_unwind(AssertUnwindSafe(|| world.recv(&mut 0, 0, 1).map(drop))).unwrap_or(Ok(()))
    });
    ends_the_job(101, "could not be printed", |world| {
        let fail = || {
            world.try_scope(|requests| requests.ssend(&[0], 0, 0).map_or(Ok(()), |_| Err(Broken)))
        };
        assert!(catch_unwind(AssertUnwindSafe(fail)).is_ok(), "it unwound");
        Ok(())
    });
}
