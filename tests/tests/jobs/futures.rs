//! Requests as futures in another executor.

use std::future::poll_fn;
use std::pin::Pin;
use std::time::Duration;

use oxmpi::{Any, ErrorKind, Result, op};
use oxmpi_tests::{Transport, guest_job, job, run, run_everywhere};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{sleep, timeout};

use crate::{errors_of, kind_of, ring};

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
}

#[test]
fn a_late_message_wakes_its_task_which_is_not_polled_meanwhile() {
    run_everywhere(2, |world| {
        block_on(async {
            if world.rank() == 1 {
                sleep(Duration::from_millis(100)).await;
                return world.nonblocking().send(vec![7_u8; 3 << 20], 0, 0)?.await.map(drop);
            }
            let (mut receive, mut polls) = (world.nonblocking().recv_vec::<u8>(1, 0)?, 0);
            let counted = poll_fn(|context| {
                polls += 1;
                Pin::new(&mut receive).poll(context)
            });
            assert!(counted.await?.0 == vec![7; 3 << 20]);
            assert!(polls <= 2, "it was polled {polls} times");
            assert_eq!(kind_of(receive.await), ErrorKind::Request);
            Ok(())
        })
    });
}

#[test]
fn a_timeout_loses_no_message_and_a_dropped_receive_takes_none() {
    run_everywhere(2, |world| {
        block_on(async {
            let (peer, soon) = (1 - world.rank(), Duration::from_millis(5));
            assert!(timeout(soon, world.nonblocking().recv(vec![0], peer, 0)?).await.is_err());
            let mut kept = world.nonblocking().recv(vec![0], peer, 0)?;
            assert!(timeout(soon, &mut kept).await.is_err());
            world.nonblocking().barrier()?.await?;
            world.send(&5, peer, 0)?;
            assert_eq!(kept.await?.0, [5]);
            Ok(())
        })
    });
}

#[test]
fn a_reduction_whose_closure_must_run_on_the_main_thread_is_awaited() {
    run_everywhere(4, |world| {
        block_on(async {
            let main = std::thread::current().id();
            let add = op::commutative(move |a: u64, b| {
                a + b + u64::from(std::thread::current().id() != main)
            });
            let mut sum = world.persistent().allreduce(vec![1; 50_000], vec![0; 50_000], add)?;
            for _ in 0..3 {
                sleep(Duration::from_millis(world.rank() as u64)).await;
                sum.start()?;
                (&mut sum).await?;
                assert!(sum.wait()?.1.iter().all(|&it| it == 4));
            }
            Ok(())
        })
    });
}

#[test]
fn many_tasks_on_many_threads_pass_messages_round() {
    let off = job(3, Transport::SharedMemory).env("OXMPI_BACKGROUND_PROGRESS", "off");
    for job in [job(3, Transport::Mixed), guest_job(3, Transport::Mixed), off] {
        job.run_with_threads(|world, threads| {
            let ((next, previous), executor) = (ring(world), Runtime::new().unwrap());
            let tasks = (0..16).map(|tag| {
                let world = threads.share(world.to_static());
                executor.spawn(async move {
                    for round in 0..20 {
                        let (data, room) = (vec![round; 1 << tag], vec![0; 1 << tag]);
                        let (sent, got, _) =
                            world.futures().sendrecv(data, next, tag, room, previous, tag)?.await?;
                        assert!(sent == got);
                    }
                    Result::<()>::Ok(())
                })
            });
            Vec::from_iter(tasks).into_iter().try_for_each(|task| executor.block_on(task).unwrap())
        });
    }
}

#[test]
fn a_scope_s_requests_are_futures_too() {
    run(1, |world| {
        let mut room = [0];
        world.scope(|requests| {
            let receive = requests.recv(&mut room, Any, Any)?;
            requests.ssend(&[3], 0, 1)?;
            block_on(async { receive.await.map(|(room, _)| room[0] += 1) })
        })?;
        assert_eq!(room, [4]);
        Ok(())
    });
}

#[test]
fn a_report_says_what_a_task_awaits() {
    let output = job(2, Transport::SharedMemory).timeout(Duration::from_secs(3)).output(|world| {
        block_on(async { world.nonblocking().recv(vec![0], 1 - world.rank(), 9)?.await.map(drop) })
    });
    let errors = errors_of(&output.unwrap());
    assert!(
        errors.contains("in MPI_Wait (by await) for a message from rank")
            && errors.contains("tag 9"),
        "{errors}"
    );
}
