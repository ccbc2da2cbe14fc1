//! Messages that are filled and used in parts.

use oxmpi::ErrorKind;
use oxmpi_tests::{run, run_everywhere};

use crate::{kind_of, ring};

#[test]
fn a_partition_that_a_thread_has_filled_arrives_before_the_others_are() {
    run_everywhere(3, |world| {
        let ((next, previous), me) = (ring(world), world.rank());
        let mut send = world.partitioned_send(vec![0; 600_000], 6, next, 1)?;
        let mut receive = world.partitioned_recv(vec![0; 600_000], 4, previous, 1)?;
        for run in 1..4 {
            receive.start()?;
            let mut partitions = send.start()?;
            std::thread::scope(|threads| {
                for mut partition in partitions.drain(..2) {
                    threads.spawn(move || partition.fill(run + me));
                }
            });
            while receive.arrived(0)?.is_none() {}
            assert!(
                receive.arrived(0)? == Some(&[run + previous; 150_000])
                    && receive.arrived(1)?.is_none()
            );
            world.barrier()?;
            partitions.into_iter().for_each(|mut partition| partition.fill(run + me));
            assert!(receive.wait()?.iter().all(|&it| it == run + previous));
            send.wait()?;
        }
        Ok(())
    });
}

#[test]
fn a_partitioned_message_of_another_type_or_length_is_refused_and_its_send_ends() {
    run(1, |world| {
        assert_eq!(kind_of(world.partitioned_send(vec![0; 5], 2, 0, 0)), ErrorKind::Count);
        let mut wrong_type = world.partitioned_recv(vec![0.5_f32; 4], 1, 0, 0)?;
        let mut too_short = world.partitioned_recv(vec![0_u32; 3], 1, 0, 0)?;
        let mut too_long = world.partitioned_recv(vec![0_u32; 5], 1, 0, 0)?;
        wrong_type.start().and(too_short.start()).and(too_long.start())?;
        for _ in 0..3 {
            let mut send = world.partitioned_send(vec![1_u32; 4], 2, 0, 0)?;
            send.start().map(drop).and(send.wait())?;
        }
        assert_eq!(
            [kind_of(wrong_type.wait()), kind_of(too_short.wait()), kind_of(too_long.wait())],
            [ErrorKind::Type, ErrorKind::Truncated, ErrorKind::Count]
        );
        assert_eq!(wrong_type.wait()?, [0.5; 4]);
        Ok(())
    });
}

#[test]
fn ranks_that_wait_for_each_other_s_slow_threads_are_not_deadlocked() {
    run(2, |world| {
        let mut send = world.partitioned_send(vec![0], 1, 1 - world.rank(), 0)?;
        let mut receive = world.partitioned_recv(vec![0], 1, 1 - world.rank(), 0)?;
        let mut partition = send.start()?.remove(0);
        receive.start()?;
        std::thread::scope(|threads| {
            threads.spawn(move || {
                std::thread::sleep(std::time::Duration::from_millis(2500));
                partition.fill(1);
            });
            receive.wait().map(|received| assert_eq!(received, [1]))
        })?;
        send.wait().map(drop)
    });
}
