//! Calls from several threads at once.

use std::thread;

use oxmpi::op::Sum;
use oxmpi::{Any, ErrorKind, Result};
use oxmpi_tests::{Transport, job};

use crate::ring;

#[test]
fn threads_run_collectives_at_once_on_their_own_communicators() {
    for transport in Transport::ALL {
        job(3, transport).run_with_threads(|world, threads| {
            thread::scope(|scope| {
                for term in 1..=3 {
                    let own = threads.share(world.dup()?);
                    scope.spawn(move || {
                        for round in 0..30 {
                            let mut sums = vec![term; 1 << (round % 16)];
                            own.allreduce(oxmpi::in_place(), &mut sums, Sum).unwrap();
                            assert!(sums.iter().all(|&sum| sum == 3 * term));
                        }
                        assert_eq!(own.split(0, 0).unwrap().size(), 3);
                    });
                }
                Ok(())
            })
        });
    }
}

#[test]
fn threads_on_one_communicator_each_get_whole_messages() {
    const EACH: usize = 100;
    job(2, Transport::SharedMemory).run_with_threads(|world, threads| {
        let ((next, _), world) = (ring(world), threads.share(world));
        let work = |worker: usize| -> Result<Vec<usize>> {
            let exchange = |number: usize| {
                let send = world.nonblocking().send(vec![number; 1 + number * 50], next, 0)?;
                let (data, _) = world.mprobe(Any, Any)?.recv_vec::<usize>()?;
                assert!(data == vec![data[0]; 1 + data[0] * 50]);
                send.wait().map(|_| data[0])
            };
            (worker * EACH..(worker + 1) * EACH).map(exchange).collect()
        };
        let mut received = thread::scope(|scope| {
            let workers = [0, 1, 2].map(|worker| scope.spawn(move || work(worker).unwrap()));
            workers.map(|worker| worker.join().unwrap()).concat()
        });
        received.sort_unstable();
        assert!(received.into_iter().eq(0..3 * EACH));
        Ok(())
    });
}

#[test]
fn a_scopes_request_can_be_waited_for_on_another_thread() {
    job(1, Transport::SharedMemory).run_with_threads(|world, threads| {
        let mut slots = [0; 4];
        world.scope(|requests| {
            thread::scope(|scope| {
                for (tag, slot) in (0..).zip(&mut slots) {
                    let request = threads.share(oxmpi::Request::from(requests.recv(slot, 0, tag)?));
                    scope.spawn(|| *request.into_inner().wait().unwrap().0 += 10);
                }
                (0..4).try_for_each(|tag| world.send(&tag, 0, tag))
            })
        })?;
        assert_eq!(slots, [10, 11, 12, 13]);
        Ok(())
    });
}

#[test]
fn two_collectives_at_once_on_one_communicator_are_refused() {
    job(2, Transport::SharedMemory).run_with_threads(|world, threads| {
        if world.rank() == 1 {
            world.recv_value::<u8>(0, 0)?;
            return world.barrier();
        }
        // The first barrier cannot end until the second has been refused.
        let world = threads.share(world);
        let attempt = move || {
            let outcome = world.barrier().map_err(|error| error.kind());
            outcome.inspect_err(|_| world.send(&0_u8, 1, 0).unwrap())
        };
        let outcomes = thread::scope(|scope| {
            [scope.spawn(attempt), scope.spawn(attempt)].map(|it| it.join().unwrap())
        });
        assert!(outcomes.contains(&Ok(())) && outcomes.contains(&Err(ErrorKind::Communicator)));
        Ok(())
    });
}
