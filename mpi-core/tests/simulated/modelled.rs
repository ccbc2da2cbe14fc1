//! The cost model, and what it says of the algorithms for many-core nodes.
//!
//! `TEST_SCALE=4608` adds 48 nodes of 96 ranks. With `--nocapture` this prints the table of docs/scale.md.

use std::sync::Arc;

use oxmpi_core::Comm;
use oxmpi_core::coll::{Call, Place, Root};
use oxmpi_core::simulation::{Costs, Simulation};
use oxmpi_datatype::Op;
use oxmpi_tuning::coll::{Alltoall, ManyCore};

use crate::oracle::Kind;
use crate::support::{blocks_of, call, reduction, setting, words};

/// Ranks are mapped by core, on two sockets with 8 cores to a cache and 16 to a NUMA node.
fn cluster(nodes: u32, per_node: u32) -> Simulation {
    fn place<const SOCKET: usize>(core: usize) -> Place {
        Place {
            socket: (core / SOCKET) as u16,
            memory: (core / 16) as u16,
            cache: (core / 8) as u16,
        }
    }
    let place = if per_node > 96 { place::<64> } else { place::<48> };
    Simulation { place: Some(place), ..Simulation::calm((nodes * per_node) as usize) }
        .on_nodes(|rank| rank / per_node)
}

fn without_many_core(mut simulation: Simulation) -> Simulation {
    simulation.tuning.coll.many_core = Some(ManyCore::Off);
    simulation
}

/// Makes and checks a call with root 0, whose vector or block has `count` words.
async fn collective(world: Arc<Comm>, kind: Kind, count: usize) {
    use Kind::*;
    let (rank, size, root, op) = (world.rank(), world.size(), Root::Rank(0), Op::SUM);
    let len = |is_row| if is_row { count * size } else { count };
    let word = |rank: usize, index: usize| (rank << 32 | index) as u64;
    let sent = len(matches!(kind, Alltoall | ReduceScatterBlock) || kind == Scatter && rank == 0);
    let mut terms = Vec::from_iter((0..sent).map(|index| word(rank, index)));
    let mut result =
        vec![0; len(matches!(kind, Alltoall | Allgather) || kind == Gather && rank == 0)];
    let data = reduction(&terms, &mut result, &op);
    let (send, recv) = (Some(blocks_of(count, &mut terms)), blocks_of(count, &mut result));
    let made = match kind {
        Barrier => Call::Barrier,
        Bcast => Call::Bcast { data: send, root },
        Reduce => Call::Reduce { data, count, root },
        Allreduce => Call::Allreduce { data, count },
        Allgather => Call::Allgather { send, recv },
        Alltoall => Call::Alltoall { send, recv },
        Gather => Call::Gather { send, recv: Some(recv), root },
        Scatter => Call::Scatter { send, recv: Some(recv), root },
        ReduceScatterBlock => Call::ReduceScatterBlock { data, count },
        _ => unreachable!("{kind:?} has no algorithm for many-core nodes"),
    };
    call(&world, made).await.unwrap();
    let sum = |index| (0..size).map(|rank| word(rank, index)).sum();
    for (index, found) in if kind == Bcast { terms } else { result }.into_iter().enumerate() {
        let expected = match kind {
            Reduce | Gather if rank > 0 => 0,
            Bcast => word(0, index),
            Reduce | Allreduce => sum(index),
            Gather | Allgather => word(index / count, index % count),
            Scatter => word(0, rank * count + index),
            Alltoall => word(index / count, rank * count + index % count),
            _ => sum(rank * count + index),
        };
        assert_eq!(found, expected, "{kind:?} on rank {rank}");
    }
}

/// In microseconds.
fn time(simulation: &Simulation, kind: Kind, bytes: usize) -> f64 {
    simulation.model(Costs::MILAN, async |world| collective(world, kind, bytes / 8).await) / 1000.0
}

#[test]
fn a_message_takes_two_cores_time_and_the_latency_between_them() {
    let costs = Costs { copy_byte: 0.0, adapter_byte: 0.0, ..Costs::MILAN };
    let between = |to| {
        cluster(2, 96).model(costs, async |world| {
            let mut word = [0];
            let (progress, label) = (world.progress(), oxmpi_pml::Label::default());
            let buffer = words(&mut word);
            // SAFETY: the word outlives the transfers.
            let transfer = unsafe {
                match world.rank() as u32 {
                    0 => oxmpi_progress::Transfer::send(progress, to, label, buffer.source()),
                    rank if rank == to => {
                        oxmpi_progress::Transfer::receive(progress, 0, label, buffer.sink())
                    }
                    _ => return,
                }
            };
            transfer.await.unwrap();
        })
    };
    assert_eq!([7, 8, 16, 48].map(between), [23.0, 90.0, 107.0, 197.0].map(|it| it + 40.0));
    assert_eq!(between(96).round(), 1208.0);
}

#[test]
fn an_adapter_takes_its_nodes_frames_and_bytes_in_turn() {
    let mut simulation = cluster(2, 16);
    simulation.tuning.coll.alltoall = Some(Alltoall::Pairwise);
    let time = |costs, count| {
        simulation.model(costs, async |world| collective(world, Kind::Alltoall, count).await)
    };
    let slow = time(Costs { adapter_frame: 1000.0, ..Costs::MILAN }, 1) / (16.0 * 16.0 * 1000.0);
    let narrow = time(Costs { adapter_byte: 1.0, ..Costs::MILAN }, 1000) / (16.0 * 16.0 * 8000.0);
    assert!([slow, narrow].iter().all(|share| (1.0..1.1).contains(share)), "{slow} {narrow}");
}

/// Prints lines of the table, and checks that the defaults take at `most` this part of the time that
/// messages alone do.
fn compare(nodes: u32, per_node: u32, cases: &[(Kind, usize, f64)]) {
    let simulation = cluster(nodes, per_node);
    for &(kind, bytes, most) in cases {
        let [before, after] =
            [&without_many_core(simulation.clone()), &simulation].map(|it| time(it, kind, bytes));
        let ratio = after / before;
        println!(
            "| {nodes} × {per_node} | {kind:?} | {bytes} | {before:.2} | {after:.2} | {ratio:.2} |"
        );
        assert!(
            ratio <= most,
            "{kind:?} of {bytes} bytes on {nodes} × {per_node} has the ratio {ratio}"
        );
    }
}

#[test]
fn short_calls_on_one_large_node_take_less_time_than_messages_do() {
    use Kind::*;
    let short = [(Barrier, 0, 0.5), (Bcast, 8, 0.5), (Reduce, 8, 0.8), (Allreduce, 8, 0.65)];
    compare(1, 128, &short);
    compare(1, 128, &[(Allgather, 8, 0.8), (Alltoall, 8, 0.5)]);
    let longest = [
        (Bcast, 64 << 10, 0.5),
        (Allreduce, 64, 0.6),
        (Allgather, 512, 0.85),
        (Alltoall, 256, 0.5),
    ];
    compare(1, 128, &longest);
}

#[test]
fn short_calls_on_several_large_nodes_take_less_time_than_messages_do() {
    use Kind::*;
    let kinds = [Bcast, Allreduce, Alltoall, Gather, Scatter, ReduceScatterBlock];
    compare(4, 96, &kinds.map(|kind| (kind, 8, 1.0)));
    if setting("TEST_SCALE").is_some_and(|ranks| ranks >= 48 * 96) {
        compare(
            48,
            96,
            &[(Barrier, 0, 0.5), (Bcast, 8, 0.5), (Reduce, 8, 1.0), (Allreduce, 8, 0.5)],
        );
        compare(48, 96, &[(Allgather, 8, 0.5), (Alltoall, 8, 0.5), (ReduceScatterBlock, 8, 1.0)]);
    }
}
