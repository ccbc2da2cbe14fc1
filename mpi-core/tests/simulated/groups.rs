//! Collectives on communicators other than the world: subsets, two groups, and topologies.

use oxmpi_btl::sim::Random;
use oxmpi_core::ErrorKind;
use oxmpi_core::coll::{Blocks, Call, Datatypes, Numbers, Reduction};
use oxmpi_core::simulation::Simulation;
use oxmpi_core::{Cartesian, Comm, Neighbors};
use oxmpi_datatype::{Op, Primitive};

use crate::collectives::{SIZES, check_every_kind};
use crate::forcing::{MOST_ALGORITHMS, forcing};
use crate::support::{blocks_of, call, reduction, words};

#[test]
fn a_shuffled_subset_gives_the_serial_result() {
    for forced in (0..MOST_ALGORITHMS).map(Some).chain([None]) {
        Simulation { tuning: forcing(forced), ..Simulation::calm(14) }
            .on_nodes(|rank| rank / 5)
            .run(async |world| {
                let key = Random::new(world.rank() as u64).bits() as i32;
                let part = world
                    .split_async(Some(u32::from(world.rank() % 3 == 0)), key)
                    .await
                    .unwrap()
                    .unwrap();
                check_every_kind(&part, 3, 3, &SIZES).await;
            });
    }
}

#[test]
fn an_intercommunicator_gives_the_serial_result() {
    for (left, right) in [(1, 1), (1, 4), (3, 2), (4, 4), (5, 11)] {
        for forced in (0..MOST_ALGORITHMS).map(Some).chain([None]) {
            let simulation =
                Simulation { tuning: forcing(forced), ..Simulation::calm(left + right) };
            simulation.on_nodes(|rank| rank / 4).run(async |world| {
                let is_left = world.rank() < left;
                let side = world.split_async(Some(is_left.into()), 0).await.unwrap().unwrap();
                let bridge = Some((&*world, if is_left { left } else { 0 }));
                let inter = side.create_inter_async(0, bridge, 5).await.unwrap();
                check_every_kind(&inter, (left * 8 + forced.unwrap_or(7)) as u64, 6, &SIZES).await;

                let (op, mut all) = (Op::SUM, [0; 16]);
                let data = reduction(&[1], &mut all, &op);
                let scan = call(&inter, Call::Scan { data, count: 1 }).await;
                assert_eq!(scan.unwrap_err().kind(), ErrorKind::Communicator);
                let in_place = Call::Allreduce { data: Reduction { send: None, ..data }, count: 1 };
                assert_eq!(call(&inter, in_place).await.unwrap_err().kind(), ErrorKind::Buffer);

                // The two groups' blocks need not be of one size.
                let (sent, received) = if is_left { (0, 1) } else { (1, 0) };
                let mut own = [world.rank() as u64];
                let (send, recv) = (Some(words(&mut own[..sent])), blocks_of(received, &mut all));
                call(&inter, Call::Allgather { send, recv }).await.unwrap();
                assert!(
                    !is_left || all[..right].iter().copied().eq(left as u64..(left + right) as u64)
                );
            });
        }
    }
}

const UNTOUCHED: u64 = u64::MAX;

/// Runs the four neighbourhood collectives. `sent_as(block)` is the block in which the source of
/// this rank's `block` sends it.
async fn check_neighbours(comm: &Comm, sent_as: impl Fn(usize) -> usize) {
    let topology = comm.topology().unwrap();
    let (sources, outgoing) = (topology.sources(), topology.destinations().len());
    let word = |rank: usize, block: usize| (100 * rank + block) as u64;
    let mut send: Vec<_> = (0..outgoing.max(1)).map(|block| word(comm.rank(), block)).collect();
    let ones = vec![1; outgoing.max(sources.len())];
    let (forwards, backwards): (Vec<_>, Vec<_>) =
        ((0..outgoing).collect(), (0..sources.len()).rev().collect());
    let blocks = |all: &mut [u64], displacements| Blocks {
        base: all.as_mut_ptr().cast(),
        counts: Numbers::Usize(&ones),
        displacements: Numbers::Usize(displacements),
        datatypes: Datatypes::Same(Primitive::Uint64.datatype()),
    };
    for (personal, uneven) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut recv = vec![UNTOUCHED; sources.len()];
        let (even, reversed) = (blocks_of(1, &mut recv), blocks(&mut recv, &backwards));
        let (first, each) = (blocks_of(1, &mut send), blocks(&mut send, &forwards));
        let made = match (personal, uneven) {
            (false, false) => Call::NeighborAllgather { send: first, recv: even },
            (false, true) => Call::NeighborAllgatherv { send: first, recv: reversed },
            (true, false) => Call::NeighborAlltoall { send: first, recv: even },
            (true, true) => Call::NeighborAlltoallv { send: each, recv: reversed },
        };
        call(comm, made).await.unwrap();
        if uneven {
            recv.reverse();
        }
        for (block, source) in sources.iter().enumerate() {
            let expected =
                source.map(|source| word(source, if personal { sent_as(block) } else { 0 }));
            assert_eq!(recv[block], expected.unwrap_or(UNTOUCHED));
        }
    }
}

#[test]
fn on_a_grid_blocks_arrive_from_the_right_side_even_where_both_neighbours_are_one_rank() {
    let grids: [(&[usize], &[bool]); 4] = [
        (&[3, 2], &[false, true]),
        (&[1, 2, 1], &[true; 3]),
        (&[4], &[true]),
        (&[2, 3], &[false; 2]),
    ];
    for (seed, (dims, periods)) in (0..).zip(grids) {
        Simulation::harsh(dims.iter().product(), seed).run(async |world| {
            let grid = world
                .cart_create_async(Cartesian::new(dims, periods).unwrap())
                .await
                .unwrap()
                .unwrap();
            check_neighbours(&grid, |block| block ^ 1).await;
        });
    }
}

#[test]
fn on_a_graph_repeated_edges_keep_their_order() {
    // Each rank but the last sends twice to the next, and then to itself.
    Simulation::harsh(4, 1).run(async |world| {
        let rank = world.rank();
        let destinations = if rank < 3 { vec![rank + 1, rank + 1, rank] } else { Vec::new() };
        let mut sources = rank.checked_sub(1).map_or(Vec::new(), |previous| vec![previous; 2]);
        sources.extend((rank < 3).then_some(rank));
        let list = |ranks| Neighbors { ranks, weights: None };
        let graph = world
            .dist_graph_create_adjacent_async(list(&sources), list(&destinations))
            .await
            .unwrap();
        check_neighbours(&graph, |block| if rank == 0 { 2 } else { block }).await;
    });
}
