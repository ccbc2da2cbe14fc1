//! Handles that do not borrow the universe, and what they do once it has gone.

use std::sync::mpsc;
use std::time::Duration;

use oxmpi::{Any, Communicator, Persistent, RequestSet, Result, Shared, op};
use oxmpi_tests::{Job, Transport, guest_job, job};

use crate::{errors_of, with_main};

struct Solver {
    ranks: Shared<Communicator<'static>>,
    norm: Shared<Persistent<'static, (Vec<u32>, Vec<u32>)>>,
}

fn outlive_the_universe() -> Result<()> {
    let (universe, threads) = oxmpi::init_with_threads()?;
    let ranks = threads.share(universe.world().dup()?.to_static());
    let norm = threads.share(ranks.persistent().allreduce(vec![1], vec![0], op::Sum)?);
    let mut solver = Solver { ranks: ranks.clone(), norm };
    let worker = std::thread::spawn(move || {
        solver.norm.start().unwrap();
        assert_eq!(solver.norm.wait().unwrap().1, [2]);
        solver
    });
    let mut solver = worker.join().unwrap();

    let [pending, awaited, forgotten] =
        [1, 2, 3].map(|tag| ranks.futures().recv(vec![0], Any, tag).unwrap());
    let awaited = std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(awaited));
    let mut set = RequestSet::from_iter([pending.into_inner()]);
    ranks.send(&0, ranks.rank(), 4)?;
    let (message, mut window) = (ranks.mprobe(Any, 4)?, ranks.create_window(vec![0_u8; 8])?);
    let (memory, completer) =
        (ranks.allocate::<u8>(1 << 20)?, ranks.nonblocking().generalized::<()>());
    let mut on_one_rank = Some(ranks.allocate_window::<u8>(8)?).filter(|_| ranks.rank() == 0);
    let local = on_one_rank.as_mut().map(|window| window.local()).transpose()?;
    let (_, kept_completer) = ranks.nonblocking().generalized::<()>();
    // A thread that was still in its first poll would end the job.
    std::thread::sleep(Duration::from_millis(500));
    universe.finalize()?;

    let refusals = [
        solver.ranks.barrier(),
        solver.norm.start(),
        ranks.send(&1, 0, 0),
        ranks.scope(|requests| requests.recv(vec![0], 0, 0).map(drop)),
        awaited.join().unwrap().map(drop),
        set.wait_any().unwrap().1.map(drop),
        window.lock(0, |_| Ok(())),
    ];
    for refusal in refusals {
        assert!(refusal.unwrap_err().to_string().ends_with("MPI has been finalized"));
    }
    drop((message, window, memory, completer, local, kept_completer));
    std::thread::spawn(move || drop((solver, forgotten))).join().unwrap();
    Ok(())
}

fn succeeds(job: Job, main: fn() -> Result<()>) {
    let output = with_main(job, main);
    assert!(output.status.success(), "{}", errors_of(&output));
}

#[test]
fn after_finalize_every_kind_of_handle_refuses_calls_and_drops_quietly() {
    succeeds(job(2, Transport::SharedMemory), outlive_the_universe);
}

#[test]
fn a_guest_s_handles_outlive_the_universe_too() {
    succeeds(guest_job(2, Transport::Tcp), outlive_the_universe);
}

#[test]
fn finalizing_while_another_thread_is_in_a_call_ends_the_job() {
    let output = with_main(job(1, Transport::SharedMemory), || {
        let (universe, threads) = oxmpi::init_with_threads()?;
        let (world, (ready, is_ready)) =
            (threads.share(universe.world().to_static()), mpsc::channel());
        let waiting = std::thread::spawn(move || ready.send(()).map(|()| world.recv(&mut 0, 0, 0)));
        is_ready.recv().unwrap();
        std::thread::sleep(Duration::from_millis(300));
        universe.finalize()?;
        waiting.join().unwrap().unwrap().map(drop)
    });
    let errors = errors_of(&output);
    assert!(errors.contains("during or after finalize") && !output.status.success(), "{errors}");
}
