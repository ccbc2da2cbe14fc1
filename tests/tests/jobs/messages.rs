//! Blocking sends, receives and probes.

use oxmpi::{Any, Communicator, Element, ErrorKind, Result};
use oxmpi_tests::{run, run_everywhere};

use crate::{kind_of, ring};

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Temperature(f64);

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct AtmosphericPressure(f64);

/// Lengths on both sides of each protocol's limit.
const LENGTHS: [usize; 7] = [0, 1, 5, 1000, 4097, 70_000, 600_001];

fn pattern(len: usize, seed: usize) -> Vec<u32> {
    (0..len).map(|index| (index * 31 + seed) as u32).collect()
}

#[test]
fn every_mode_of_send_delivers_every_length() {
    type Send = fn(&Communicator, &[u32]) -> Result<()>;
    let sends: [Send; 3] = [
        |world, data| world.send(data, 1, 3),
        |world, data| world.ssend(data, 1, 3),
        |world, data| world.bsend(data, 1, 3),
    ];
    run_everywhere(2, |world| {
        for (seed, send) in sends.into_iter().enumerate() {
            for data in LENGTHS.map(|len| pattern(len, seed)) {
                if world.rank() == 0 {
                    send(world, &data)?;
                    continue;
                }
                let mut buffer = vec![7; data.len() + 1];
                let status = world.recv(&mut buffer, Any, Any)?;
                assert_eq!(
                    (status.source(), status.tag(), status.count()),
                    (Some(0), 3, data.len())
                );
                assert!(buffer.pop() == Some(7) && buffer == data);
            }
        }
        Ok(())
    });
}

#[test]
fn a_ready_send_reaches_a_posted_receive() {
    run(2, |world| {
        let (next, previous) = ring(world);
        let receive = world.nonblocking().recv(vec![0], previous, 0)?;
        world.barrier()?;
        world.rsend(&world.rank(), next, 0)?;
        assert_eq!(receive.wait()?.0, [previous]);
        Ok(())
    });
}

#[test]
fn a_synchronous_send_waits_for_its_receive_and_a_buffered_one_does_not() {
    run(1, |world| {
        let synchronous = world.nonblocking().ssend(vec![1_u8], 0, 0)?;
        world.bsend(&pattern(1 << 20, 0), 0, 1)?;
        assert!(!synchronous.is_done());
        world.recv_value::<u8>(0, 0)?;
        synchronous.wait()?;
        assert!(world.recv_vec::<u32>(0, 1)?.0 == pattern(1 << 20, 0));
        Ok(())
    });
}

#[test]
fn a_buffered_send_is_delivered_after_its_sender_has_begun_to_finalize() {
    run(2, |world| {
        if world.rank() == 0 {
            world.bsend(&pattern(1 << 20, 0), 1, 0)?;
            return world.send(&0_u8, 1, 1);
        }
        world.recv_value::<u8>(0, 1)?;
        assert!(world.recv_vec::<u32>(0, 0)?.0 == pattern(1 << 20, 0));
        Ok(())
    });
}

#[test]
fn a_vec_takes_the_length_of_its_message() {
    run_everywhere(3, |world| {
        let (next, previous) = ring(world);
        for len in LENGTHS {
            let early = world.nonblocking().recv_vec::<u32>(previous, 0)?;
            world.barrier()?;
            world.bsend(&pattern(len, 1), next, 0)?;
            world.bsend(&pattern(len + 1, 2), next, 0)?;
            assert!(world.recv_vec::<u32>(previous, 0)?.0 == pattern(len + 1, 2));
            let (first, status) = early.wait()?;
            assert!(first == pattern(len, 1) && status.source() == Some(previous));
        }
        Ok(())
    });
}

#[test]
fn data_goes_round_a_ring_without_deadlock() {
    run_everywhere(3, |world| {
        let (next, previous) = ring(world);
        for len in LENGTHS {
            let (mine, mut theirs) = (pattern(len, world.rank()), vec![0; len]);
            world.sendrecv(&mine, next, 0, &mut theirs, previous, 0)?;
            assert!(theirs == pattern(len, previous));
            world.sendrecv_replace(&mut theirs, previous, 1, next, 1)?;
            assert!(theirs == mine);

            let request = world.nonblocking().sendrecv(mine, next, 0, theirs, previous, 0)?;
            let (mine, theirs, status) = request.wait()?;
            assert!(theirs == pattern(len, previous) && status.count() == len);
            let request = world.nonblocking().sendrecv_replace(theirs, previous, 1, next, 1)?;
            assert!(request.wait()?.0 == mine);
        }
        Ok(())
    });
}

#[test]
fn nothing_goes_to_or_comes_from_none() {
    run(1, |world| {
        let mut kept = [5];
        world.send(&kept, None, 0)?;
        let status = world.recv(&mut kept, None, 0)?;
        assert_eq!((kept, status.source(), status.count()), ([5], None, 0));
        assert!(world.recv_vec::<i32>(None, Any)?.0.is_empty());
        assert_eq!(world.nonblocking().recv(vec![5], None, 0)?.wait()?.0, [5]);
        assert_eq!(world.probe(None, 0)?.source(), None);
        assert!(world.mprobe(None, 0)?.recv_vec::<u8>()?.0.is_empty());
        assert_eq!(kind_of(world.recv_value::<i32>(None, 0)), ErrorKind::Count);
        assert_eq!(world.try_probe(Any, Any)?, None);
        Ok(())
    });
}

#[test]
fn bad_ranks_and_tags_are_refused() {
    run(1, |world| {
        assert_eq!(kind_of(world.send(&0, 1, 0)), ErrorKind::Rank);
        assert_eq!(kind_of(world.recv(&mut 0, usize::MAX, 0)), ErrorKind::Rank);
        assert_eq!(kind_of(world.send(&0, 0, -1)), ErrorKind::Tag);
        assert_eq!(kind_of(world.recv(&mut 0, 0, -1)), ErrorKind::Tag);
        assert_eq!(kind_of(world.send(oxmpi::in_place::<u8>(), 0, 0)), ErrorKind::Buffer);
        assert_eq!(kind_of(oxmpi::init()), ErrorKind::Startup);
        Ok(())
    });
}

#[test]
fn truncation_gives_both_sizes_and_writes_nothing_past_the_buffer() {
    run_everywhere(2, |world| {
        for len in [10, 300_000] {
            if world.rank() == 0 {
                world.send(&pattern(len, 0), 1, 0)?;
                continue;
            }
            let mut buffer = vec![7_u32; len];
            let error = world.recv(&mut buffer[..len / 2], 0, 0).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Truncated);
            assert!(
                [4 * len, 2 * len].iter().all(|size| error.to_string().contains(&size.to_string()))
            );
            assert!(buffer[len / 2..].iter().all(|&word| word == 7));
        }
        Ok(())
    });
}

#[test]
fn the_wrong_type_is_an_error_that_names_both_and_loses_nothing() {
    run_everywhere(2, |world| {
        for len in [1, 100_000] {
            if world.rank() == 0 {
                world.send(&vec![Temperature(20.0); len], 1, 4)?;
                continue;
            }
            let mut wrong = vec![AtmosphericPressure(1.0); len];
            let errors = [
                world.recv(&mut wrong, 0, 4).unwrap_err(),
                world.recv_vec::<AtmosphericPressure>(Any, Any).unwrap_err(),
                world.nonblocking().recv(wrong.clone(), 0, 4)?.wait().unwrap_err(),
                world.scope(|requests| requests.recv(&mut wrong, 0, 4).map(drop)).unwrap_err(),
                world.probe(0, 4)?.count::<AtmosphericPressure>().unwrap_err(),
            ];
            for error in errors {
                let expected = "the message from rank 0 with tag 4 holds Temperature, but the \
                                receiver asked for AtmosphericPressure";
                assert!(
                    error.kind() == ErrorKind::Type && error.to_string().ends_with(expected),
                    "{error}"
                );
            }
            assert!(wrong.iter().all(|pressure| pressure.0 == 1.0));
            assert!(world.recv_vec::<Temperature>(0, 4)?.0 == vec![Temperature(20.0); len]);
        }
        Ok(())
    });
}

#[test]
fn types_of_one_name_differ_by_their_fields() {
    #[derive(Clone, Copy, Debug, Element)]
    struct Pair<T>(T, T);

    run(1, |world| {
        world.send(&Pair(1_u32, 2), 0, 0)?;
        let error = world.recv_value::<Pair<f32>>(0, 0).unwrap_err();
        assert!(error.to_string().contains("holds a Pair with other fields"), "{error}");
        assert_eq!(world.recv_value::<Pair<u32>>(0, 0)?.0.1, 2);
        Ok(())
    });
}

#[test]
fn arrays_match_their_items_but_only_whole() {
    run(1, |world| {
        world.send(&[[1, 2, 3], [4, 5, 6]], 0, 0)?;
        assert_eq!(world.recv_vec::<[i32; 2]>(0, 0)?.0, [[1, 2], [3, 4], [5, 6]]);
        world.send(&[1, 2, 3], 0, 0)?;
        assert_eq!(kind_of(world.recv_vec::<[i32; 2]>(0, 0)), ErrorKind::Type);
        Ok(())
    });
}

#[test]
fn a_claimed_message_is_no_longer_there_for_others() {
    run(2, |world| {
        if world.rank() == 0 {
            return (0..4).try_for_each(|tag| world.send(&pattern(100_000, tag as usize), 1, tag));
        }
        let envelope = world.probe(Any, Any)?;
        assert_eq!(
            (envelope.source(), envelope.tag(), envelope.count::<u32>()?),
            (Some(0), 0, 100_000)
        );
        let message = world.try_mprobe(Any, Any)?.expect("it has just been probed");
        assert_eq!(world.try_probe(Any, 0)?, None);
        assert!(message.start_recv(vec![0; 100_000])?.wait()?.0 == pattern(100_000, 0));

        // Neither of these leaves the sender waiting.
        drop(world.mprobe(0, 1)?);
        assert_eq!(kind_of(world.mprobe(0, 2)?.recv(&mut [0_u8; 4])), ErrorKind::Type);
        assert!(world.mprobe(0, Any)?.recv_vec::<u32>()?.0 == pattern(100_000, 3));
        Ok(())
    });
}

#[test]
fn the_librarys_memory_carries_messages_and_may_be_dropped_anywhere() {
    run_everywhere(2, |world| {
        let (next, previous) = ring(world);
        let (mut mine, theirs) = (world.allocate::<u32>(100_000)?, world.allocate::<u32>(100_000)?);
        assert!(mine.iter().all(|&word| word == 0));
        mine.copy_from_slice(&pattern(100_000, world.rank()));
        let (mine, theirs, _) =
            world.nonblocking().sendrecv(mine, next, 0, theirs, previous, 0)?.wait()?;
        assert!(*theirs == pattern(100_000, previous));
        std::thread::spawn(|| drop(mine)).join().unwrap();
        assert!(world.allocate::<u8>(0)?.is_empty());
        assert_eq!(kind_of(world.allocate::<u64>(usize::MAX / 4)), ErrorKind::NoMemory);
        Ok(())
    });
}
