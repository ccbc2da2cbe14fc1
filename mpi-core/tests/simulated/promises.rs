//! What collectives promise beyond their results.

use std::cell::Cell;

use oxmpi_btl::sim::Random;
use oxmpi_core::Buffer;
use oxmpi_core::coll::{Blocks, Call, Datatypes, Numbers, Reduction, Root};
use oxmpi_core::simulation::{Simulation, completion, pause};
use oxmpi_datatype::{Datatype, Op, Primitive};

use crate::forcing::{MOST_ALGORITHMS, forcing};
use crate::schedules;
use crate::support::{blocks_of, call, reduction, setting, words};

#[test]
fn no_rank_leaves_a_barrier_before_the_last_has_entered() {
    for seed in 0..60 {
        let entered = Cell::new(0);
        schedules::job(seed).run(async |world| {
            pause(if world.rank() == seed as usize % world.size() { 2000 } else { 0 }).await;
            entered.set(entered.get() + 1);
            call(&world, Call::Barrier).await.unwrap();
            assert_eq!(entered.get(), world.size());
        });
    }
}

#[test]
fn a_sum_of_reals_has_the_same_bits_on_every_rank_and_in_every_run() {
    for (ranks, per_node) in [(3, 3), (7, 7), (8, 8), (9, 3), (7, 3)] {
        for forced in (0..MOST_ALGORITHMS).map(Some).chain([None]) {
            let sums = (0..3).flat_map(|seed| {
                let simulation =
                    Simulation { tuning: forcing(forced), ..Simulation::harsh(ranks, seed) };
                simulation.on_nodes(|rank| rank / per_node).run(async |world| {
                    // Magnitudes far apart make the rounding depend on the order of additions.
                    let mut random = Random::new(world.rank() as u64);
                    let terms = [(); 90].map(|()| {
                        (random.bits() as i64 as f64 / 1.7_f64.powi(random.below(40) as i32))
                            .to_bits()
                    });
                    let (mut sums, op) = ([0; 90], Op::SUM);
                    let data = Reduction {
                        datatype: Primitive::Double.datatype(),
                        ..reduction(&terms, &mut sums, &op)
                    };
                    call(&world, Call::Allreduce { data, count: 90 }).await.unwrap();
                    sums
                })
            });
            let sums: Vec<_> = sums.collect();
            assert!(sums[0] != [0; 90] && sums.iter().all(|other| *other == sums[0]));
        }
    }
}

#[test]
fn minloc_finds_the_lowest_rank_with_the_least_value() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(C)]
    struct Located(f64, i32);

    for forced in 0..MOST_ALGORITHMS {
        Simulation { tuning: forcing(Some(forced)), ..Simulation::calm(6) }.run(async |world| {
            let rank = world.rank() as i32;
            let mut pairs = [0, 1, 2].map(|index| Located(f64::from((rank + index) % 3), rank));
            let (recv, datatype) = (pairs.as_mut_ptr().cast(), Primitive::DoubleInt.datatype());
            let data = Reduction { send: None, recv, datatype, op: &Op::MINLOC };
            call(&world, Call::Allreduce { data, count: 3 }).await.unwrap();
            assert_eq!(pairs, [0, 2, 1].map(|rank| Located(0.0, rank)));
        });
    }
}

#[test]
fn overlapping_and_persistent_calls_keep_apart_in_whatever_order_they_start_and_end() {
    for seed in 0..40 {
        schedules::job(seed).run(async |world| {
            let (op, size) = (Op::SUM, world.size() as u64);
            let terms: Vec<_> = (0..8).map(|call| [call; 40]).collect();
            let mut sums = [[0; 40]; 8];
            let mut requests: Vec<_> = (0..8)
                .map(|index| {
                    let call = Call::Allreduce {
                        data: reduction(&terms[index], &mut sums[index], &op),
                        count: 40,
                    };
                    // SAFETY: the buffers outlive the requests.
                    let request = unsafe {
                        if index < 4 {
                            world.persistent_collective(call)
                        } else {
                            world.start_collective(call)
                        }
                    };
                    request.unwrap()
                })
                .collect();
            requests[..4].rotate_left(world.rank() % 4);
            let persistent = requests[..4].to_vec();
            persistent.iter().for_each(|&request| world.runtime().start_request(request).unwrap());
            requests.rotate_right(world.rank() % 8);
            for request in requests {
                assert_eq!(completion(&world, request).await.error, None);
            }
            persistent.into_iter().for_each(|request| world.runtime().free(request).unwrap());
            assert!((0..).zip(sums).all(|(call, sum)| sum == [call * size; 40]));
        });
    }
}

#[test]
fn a_started_call_outlives_its_datatype_and_arrays() {
    Simulation::calm(3).run(async |world| {
        let (mut own, mut all) = ([world.rank() as u64; 2], [9_u64; 6]);
        let request = {
            let pair = Datatype::of(Primitive::Uint64).contiguous(2).unwrap();
            let (mut counts, mut displacements) = (vec![1; 3], vec![2, 1, 0]);
            let recv = Blocks {
                base: all.as_mut_ptr().cast(),
                counts: Numbers::I32(&counts),
                displacements: Numbers::I32(&displacements),
                datatypes: Datatypes::Same(&pair),
            };
            // SAFETY: the buffers outlive the request.
            let request = unsafe {
                world.start_collective(Call::Allgatherv { send: Some(words(&mut own)), recv })
            };
            counts.fill(0);
            displacements.fill(0);
            request.unwrap()
        };
        assert_eq!(completion(&world, request).await.error, None);
        assert_eq!(all, [2, 2, 1, 1, 0, 0]);
    });
}

/// A network that holds little of a long message at a time.
fn roomy(ranks: usize) -> Simulation {
    let mut simulation = Simulation::calm(ranks);
    (simulation.network.limits.max_frame, simulation.network.queue) = (64 << 10, 2);
    simulation.network.limits.put_from = Some(1 << 20);
    simulation
}

#[test]
fn totals_over_2_gib_work() {
    const PIECE: usize = 1 << 13;
    const BLOCK: usize = (700 << 20) / 8;
    let word = |rank: usize, index: usize| (rank << 32 | (index % PIECE)) as u64;
    roomy(3).run(async |world| {
        // A type with no extent repeats one piece, which spares the senders' memory.
        let repeated =
            Datatype::of(Primitive::Uint64).contiguous(PIECE).unwrap().resized(0, 0).unwrap();
        let mut piece: Vec<_> = (0..PIECE).map(|index| word(world.rank(), index)).collect();
        let send = Some(Buffer { count: BLOCK / PIECE, datatype: &repeated, ..words(&mut piece) });
        let mut all = vec![0; if world.rank() == 1 { 3 * BLOCK } else { 0 }];
        call(
            &world,
            Call::Gather { send, recv: Some(blocks_of(BLOCK, &mut all)), root: Root::Rank(1) },
        )
        .await
        .unwrap();
        for (rank, block) in all.chunks(BLOCK).enumerate() {
            let expected: Vec<_> = (0..PIECE).map(|index| word(rank, index)).collect();
            assert!(block.chunks(PIECE).all(|piece| piece == expected));
        }
    });

    // Each of these needs 4 to 9 GiB.
    if setting("TEST_HUGE").is_none() {
        return;
    }
    const HALF: usize = (1100 << 20) / 8;
    roomy(2).run(async |world| {
        let (rank, op) = (world.rank(), Op::SUM);
        let mut all: Vec<_> = (0..2 * HALF).map(|index| (index + rank) as u64).collect();
        let holds = |all: &[u64], word: &dyn Fn(usize) -> usize| {
            all.iter().enumerate().all(|(index, &it)| it == word(index) as u64)
        };

        let data = Reduction { send: None, ..reduction(&[], &mut all, &op) };
        call(&world, Call::Allreduce { data, count: 2 * HALF }).await.unwrap();
        assert!(holds(&all, &|index| 2 * index + 1));
        call(&world, Call::Alltoall { send: None, recv: blocks_of(HALF, &mut all) }).await.unwrap();
        assert!(holds(&all, &|index| 2 * (index % HALF + rank * HALF) + 1));
        call(&world, Call::Allgather { send: None, recv: blocks_of(HALF, &mut all) })
            .await
            .unwrap();
        assert!(holds(&all, &|index| 2 * index + 1));
        let data = Reduction { send: None, ..reduction(&[], &mut all, &op) };
        call(&world, Call::Scan { data, count: 2 * HALF }).await.unwrap();
        call(&world, Call::Bcast { data: Some(words(&mut all)), root: Root::Rank(1) })
            .await
            .unwrap();
        assert!(holds(&all, &|index| 4 * index + 2));
    });
}
