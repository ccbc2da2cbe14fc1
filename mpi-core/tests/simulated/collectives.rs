//! Every collective, and every algorithm of each, against a serial result.

use std::sync::Arc;

use oxmpi_btl::sim::Random;
use oxmpi_core::Comm;
use oxmpi_core::simulation::Simulation;

use crate::forcing::{MOST_ALGORITHMS, forcing};
use crate::oracle::{self, Case, Form, Kind};

const RANK_COUNTS: [usize; 10] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 16];
pub const FORMS: [Form; 3] = [Form::Awaited, Form::Nonblocking, Form::Persistent];
/// Fewer words than ranks, and more than a forced segment or a harsh frame holds.
pub const SIZES: [usize; 6] = [0, 1, 2, 3, 17, 70];

/// Checks `rounds` random calls of every kind.
pub async fn check_every_kind(comm: &Arc<Comm>, seed: u64, rounds: usize, sizes: &[usize]) {
    let mut random = Random::new(seed);
    for kind in (0..rounds).flat_map(|_| Kind::ALL) {
        oracle::check(comm, Case::random(kind, &FORMS, sizes, &mut random)).await;
    }
}

#[test]
fn every_algorithm_gives_the_serial_result_at_every_rank_count() {
    for ranks in RANK_COUNTS {
        for forced in 0..MOST_ALGORITHMS {
            let simulation =
                Simulation { tuning: forcing(Some(forced)), ..Simulation::calm(ranks) };
            let seed = (ranks * MOST_ALGORITHMS + forced) as u64;
            simulation.run(async |world| check_every_kind(&world, seed, 12, &SIZES).await);
        }
    }
}

#[test]
fn every_root_works_with_every_algorithm() {
    use Kind::*;
    for (ranks, forced) in
        RANK_COUNTS.into_iter().flat_map(|ranks| (0..4).map(move |forced| (ranks, forced)))
    {
        Simulation { tuning: forcing(Some(forced)), ..Simulation::calm(ranks) }.run(
            async |world| {
                let mut random = Random::new(forced as u64);
                for kind in [Bcast, Gather, Gatherv, Scatter, Scatterv, Reduce] {
                    for root in 0..ranks {
                        oracle::check(
                            &world,
                            Case { root, ..Case::random(kind, &FORMS, &[5, 40], &mut random) },
                        )
                        .await;
                    }
                }
            },
        );
    }
}

#[test]
fn two_levels_give_the_serial_result_however_ranks_lie_across_nodes() {
    let layouts: [&[u32]; 7] = [
        &[0, 0, 1],
        &[0, 0, 1, 1, 2, 2],
        &[0, 0, 0, 1, 1, 1],
        &[0, 1, 2, 0, 1, 2, 0, 1, 2],
        &[4, 4, 4, 4, 4, 2, 7, 7],
        &[3, 1, 1, 0, 3, 3, 2, 1, 3],
        &[0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3],
    ];
    for (seed, nodes) in (0..).zip(layouts) {
        for forced in (0..MOST_ALGORITHMS).map(Some).chain([None]) {
            let simulation = Simulation {
                tuning: forcing(forced),
                nodes: nodes.into(),
                ..Simulation::calm(nodes.len())
            };
            let seed = seed * 8 + forced.unwrap_or(7) as u64;
            simulation.run(async |world| check_every_kind(&world, seed, 6, &SIZES).await);
        }
    }
}

#[test]
fn the_tables_own_choices_give_the_serial_result_from_short_to_long() {
    for (ranks, per_node, crowded) in
        [(2, 2, false), (3, 3, false), (5, 5, true), (8, 8, false), (6, 3, false)]
    {
        let simulation =
            Simulation { crowded, ..Simulation::calm(ranks) }.on_nodes(|rank| rank / per_node);
        simulation.run(async |world| {
            for words in [1, 600, 5_000, 17_000] {
                check_every_kind(&world, words as u64, 1, &[words]).await;
            }
            let mut random = Random::new(ranks as u64);
            for kind in [Kind::Bcast, Kind::Allreduce, Kind::Scan] {
                let words = if kind == Kind::Bcast { ranks << 17 } else { 70_000 };
                oracle::check(&world, Case::random(kind, &[Form::Awaited], &[words], &mut random))
                    .await;
            }
        });
    }
}

#[test]
fn more_ranks_than_a_batch_give_the_serial_result() {
    for (crowded, forced) in [(false, None), (true, None), (false, Some(1)), (false, Some(3))] {
        let simulation = Simulation { crowded, tuning: forcing(forced), ..Simulation::calm(71) };
        simulation.run(async |world| check_every_kind(&world, 71, 2, &[2, 40]).await);
    }
}

#[test]
fn a_lone_rank_runs_the_blocking_form() {
    Simulation::calm(1).run(async |world| {
        let mut random = Random::new(1);
        for kind in (0..8).flat_map(|_| Kind::ALL) {
            oracle::check(&world, Case::random(kind, &[Form::Blocking], &SIZES, &mut random)).await;
        }
    });
}
