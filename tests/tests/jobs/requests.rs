//! Scoped, owned, persistent and generalized requests.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use oxmpi::op::Sum;
use oxmpi::{Any, Error, ErrorKind, RequestSet, Result};
use oxmpi_tests::{run, run_everywhere};

use crate::{kind_of, ring};

/// So many elements that a send waits for its receive.
const LARGE: usize = 500_000;

#[test]
fn a_scope_ends_requests_whose_handles_were_dropped_or_forgotten() {
    run_everywhere(3, |world| {
        let (next, previous) = ring(world);
        let mut rows = vec![vec![0; LARGE]; 3];
        world.scope(|requests| {
            for (tag, row) in (0..).zip(&mut rows) {
                std::mem::forget(requests.recv(row, previous, tag)?);
                requests.send(vec![tag + 1; LARGE], next, tag)?;
            }
            Ok(())
        })?;
        assert!((1..).zip(rows).all(|(value, row)| row == vec![value; LARGE]));
        Ok(())
    });
}

#[test]
fn waiting_in_a_scope_hands_the_borrow_back() {
    run(2, |world| {
        let (next, previous) = ring(world);
        let other = world.dup()?;
        let (mut relay, mut result) = ([0_usize], [0_usize]);
        world.scope(|requests| {
            requests.on(&other).recv(&mut result, previous, 0)?;
            let arrival = requests.recv(&mut relay, previous, 0)?;
            world.send(&world.rank(), next, 0)?;
            let (relay, _) = arrival.wait()?;
            relay[0] += 10;
            requests.on(&other).send(relay, next, 0).map(drop)
        })?;
        assert_eq!(result, [world.rank() + 10]);
        Ok(())
    });
}

#[test]
fn a_scope_that_fails_or_panics_cancels_its_receives() {
    run(1, |world| {
        let mut untouched = [0];
        let failed: Result<()> = world.scope(|requests| {
            requests.recv(&mut untouched, Any, 0)?;
            Err(Error::new(ErrorKind::Other, "on purpose"))
        });
        assert_eq!(kind_of(failed), ErrorKind::Other);
        let panicked = catch_unwind(AssertUnwindSafe(|| {
            world.scope::<()>(|requests| {
                std::mem::forget(requests.recv(&mut untouched, Any, 0)?);
                panic!("on purpose")
            })
        }));
        assert!(panicked.is_err());

        world.send(&5, 0, 0)?;
        assert_eq!((world.recv_value(0, 0)?.0, untouched), (5, [0]));
        Ok(())
    });
}

#[test]
fn a_receive_is_cancelled_only_before_it_matches() {
    run(1, |world| {
        let (early, late) =
            (world.nonblocking().recv(vec![0], 0, 0)?, world.nonblocking().recv(vec![0], 0, 0)?);
        world.ssend(&5, 0, 0)?;
        early.cancel();
        late.cancel();
        let ((early, matched), (late, unmatched)) = (early.wait()?, late.wait()?);
        assert_eq!((early, matched.is_cancelled()), (vec![5], false));
        assert_eq!((late, unmatched.is_cancelled(), unmatched.source()), (vec![0], true, None));

        drop(world.nonblocking().recv_vec::<i32>(0, 0)?);
        world.send(&6, 0, 0)?;
        assert_eq!(world.recv_value::<i32>(0, 0)?.0, 6);
        Ok(())
    });
}

#[test]
fn a_dropped_send_keeps_its_buffer_until_it_ends_and_no_longer() {
    run_everywhere(2, |world| {
        let data: Arc<[u32]> = (0..LARGE as u32).collect();
        if world.rank() == 1 {
            world.barrier()?;
            for _ in 0..2 {
                assert!(*world.recv_vec::<u32>(0, 0)?.0 == *data);
            }
            world.send(&0_u8, 0, 1)?;
            return (0..3).try_for_each(|_| world.recv_vec::<u32>(0, 2).map(drop));
        }
        drop(world.nonblocking().ssend(data.clone(), 1, 0)?);
        assert_eq!(Arc::strong_count(&data), 2);
        world.barrier()?;
        world.ssend(&data, 1, 0)?;
        world.recv_value::<u8>(1, 1)?;
        // Later orphans sweep it away, and finalizing waits for those.
        for _ in 0..3 {
            drop(world.nonblocking().ssend(data.to_vec(), 1, 2)?);
        }
        assert_eq!(Arc::strong_count(&data), 1);
        Ok(())
    });
}

#[test]
fn a_set_reports_each_request_once_as_it_ends() {
    run(1, |world| {
        let receive =
            |tag| world.nonblocking().recv(vec![0], 0, tag).map(|it| it.map(|(data, _)| data[0]));
        let mut set: RequestSet<i32> = (0..7).map(receive).collect::<Result<_>>()?;
        let arrive = |tag: i32| world.ssend(&(tag * 10), 0, tag);
        assert!(set.test_any().is_none() && set.test_some().is_empty() && !set.is_done());

        arrive(3)?;
        assert_eq!(set.wait_any(), Some((3, Ok(30))));
        arrive(5)?;
        assert_eq!(set.test_any(), Some((5, Ok(50))));
        [6, 1].into_iter().try_for_each(arrive)?;
        assert_eq!(set.wait_some(), [(1, Ok(10)), (6, Ok(60))]);
        arrive(4)?;
        assert_eq!(set.test_some(), [(4, Ok(40))]);

        assert_eq!(set.push(world.nonblocking().barrier()?.map(|()| -1)), 7);
        [2, 0].into_iter().try_for_each(arrive)?;
        assert!(set.is_done() && set.len() == 3);
        assert_eq!(set.wait_all()?, [0, 20, -1]);
        assert!(RequestSet::<()>::new().wait_any().is_none());
        Ok(())
    });
}

#[test]
fn a_scopes_receives_can_be_handled_as_they_arrive() {
    run(4, |world| {
        if world.rank() > 0 {
            return world.send(&[world.rank(); 2], 0, 0);
        }
        let mut pairs = [[0_usize; 2]; 3];
        world.scope(|requests| {
            let posts = pairs.iter_mut().zip(1..).map(|(pair, peer)| requests.recv(pair, peer, 0));
            let mut arrivals: RequestSet<_> = posts.collect::<Result<_>>()?;
            while let Some((index, arrival)) = arrivals.wait_any() {
                arrival?.0[1] += index;
            }
            Ok(())
        })?;
        assert_eq!(pairs, [[1, 1], [2, 3], [3, 5]]);
        Ok(())
    });
}

#[test]
fn ranks_that_refuse_each_others_type_both_hear_of_it() {
    fn exchange<T: oxmpi::Element + Default>(world: &oxmpi::Communicator) -> Result<()> {
        let (peer, data) = (1 - world.rank(), || vec![T::default(); LARGE]);
        let mut set = RequestSet::new();
        set.push(world.nonblocking().send(data(), peer, 0)?);
        set.push(world.nonblocking().recv(data(), peer, 0)?.map(|(data, _)| data));
        assert_eq!(kind_of(set.wait_all()), ErrorKind::Type);
        // The dropped send is still there to be received.
        let message = world.mprobe(peer, 0)?;
        assert!(message.envelope().count::<T>().is_err());
        Ok(())
    }
    run(2, |world| if world.rank() == 0 { exchange::<u32>(world) } else { exchange::<f32>(world) });
}

#[test]
fn persistent_buffers_may_be_replaced_between_runs() {
    run_everywhere(2, |world| {
        let (next, previous) = ring(world);
        let mut send = world.persistent().send(Vec::new(), next, 0)?;
        let mut receive = world.persistent().recv(Vec::new(), previous, 0)?;
        for len in [3, LARGE, 0, 100] {
            *send.wait()? = vec![len; len];
            receive.wait()?.0 = vec![0; len];
            receive.start()?;
            send.start()?;
            assert_eq!(kind_of(receive.start()), ErrorKind::Request);
            let (data, status) = receive.wait()?;
            assert!(*data == vec![len; len] && status.count() == len);
        }
        receive.start()?;
        assert!(!receive.is_done());
        receive.cancel();
        assert!(receive.into_inner()?.1.is_cancelled());
        send.wait().map(drop)
    });
}

#[test]
fn persistent_collectives_start_in_any_order() {
    run(3, |world| {
        let sum_of = |term| world.persistent().allreduce(vec![term], vec![0], Sum);
        let mut sums = [sum_of(1)?, sum_of(100)?];
        for round in 0..4 {
            let first = (world.rank() + round) % 2;
            sums[first].start()?;
            world.barrier()?;
            sums[1 - first].start()?;
            assert_eq!((sums[0].wait()?.1[0], sums[1].wait()?.1[0]), (3, 300));
        }
        Ok(())
    });
}

#[test]
fn a_generalized_request_ends_as_its_completer_says() {
    run(1, |world| {
        let (request, completer) = world.nonblocking().generalized();
        assert!(!request.is_done() && !completer.is_cancelled());
        request.cancel();
        assert!(completer.is_cancelled());
        completer.complete(Ok("done"));
        assert_eq!(request.wait()?, "done");

        let (request, completer) = world.nonblocking().generalized::<()>();
        drop(completer);
        assert_eq!(kind_of(request.wait()), ErrorKind::Request);
        Ok(())
    });
}

#[test]
fn a_long_exchange_that_both_sides_refuse_fails_and_leaves_its_messages() {
    run_everywhere(2, |world| {
        let (peer, mine) = (1 - world.rank(), vec![world.rank() as u32; LARGE]);
        let exchange = world.nonblocking().sendrecv(mine, peer, 0, vec![0_f32; LARGE], peer, 0)?;
        assert_eq!(kind_of(exchange.wait().map(drop)), ErrorKind::Type);
        assert_eq!(world.recv_vec::<u32>(peer, 0)?.0, vec![peer as u32; LARGE]);
        Ok(())
    });
}
