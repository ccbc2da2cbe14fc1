//! A rank that fails ends the job, and leaves no other waiting.

use std::panic::{AssertUnwindSafe, catch_unwind};

use oxmpi::{Communicator, Error, ErrorKind, Result, op};
use oxmpi_tests::{Job, Transport, job};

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
#[should_panic(expected = "a thread panicked")]
fn a_panic_on_another_thread_ends_the_job() {
    pair().run_with_threads(|world, _| {
        if world.rank() == 1 {
            let _ = std::thread::spawn(|| panic!("lost")).join();
        }
        world.barrier()
    });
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
