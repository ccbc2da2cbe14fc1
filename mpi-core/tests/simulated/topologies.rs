//! Creating communicators with topologies.

use oxmpi_btl::sim::Random;
use oxmpi_core::ErrorKind;
use oxmpi_core::simulation::Simulation;
use oxmpi_core::{Cartesian, Graph, Neighbors, dims_create};

use crate::communicators::{assert_peers, jobs};

#[test]
fn a_grid_leaves_out_spare_ranks_and_divides_into_rows_columns_and_points() {
    for job in jobs() {
        job.run(async |world| {
            let (size, mut dims) = (world.size() - 1, [0; 2]);
            dims_create(size, &mut dims).unwrap();
            let grid = Cartesian::new(&dims, &[true, false]).unwrap();
            if let Some(comm) = world.cart_create_async(grid.clone()).await.unwrap() {
                assert_peers(&comm, 0..size).await;
                assert_eq!(comm.dup_async(0).await.unwrap().cartesian(), Ok(&grid));
                let (rank, width) = (comm.rank(), dims[1]);
                let row = comm.cart_sub_async(&[false, true]).await.unwrap();
                assert_peers(&row, (0..size).filter(|r| r / width == rank / width)).await;
                let column = comm.cart_sub_async(&[true, false]).await.unwrap();
                assert_peers(&column, (rank % width..size).step_by(width)).await;
                assert_eq!(column.cartesian(), Ok(&Cartesian::new(&dims[..1], &[true]).unwrap()));
                assert_peers(&row.cart_sub_async(&[false]).await.unwrap(), [rank]).await;
                let split = comm.split_async(Some(0), 0).await.unwrap().unwrap();
                assert_eq!(split.cartesian().unwrap_err().kind(), ErrorKind::Topology);
            } else {
                assert_eq!(world.rank(), size);
            }
            assert_peers(&world, 0..=size).await;
        });
    }
}

#[test]
fn a_grid_must_fit_and_be_the_same_on_all_ranks() {
    let kinds = Simulation::calm(2).run(async |world| {
        let too_big = world.cart_create_async(Cartesian::new(&[3], &[true]).unwrap()).await;
        let own = Cartesian::new(&[2], &[world.rank() == 0]).unwrap();
        [too_big, world.cart_create_async(own).await].map(|it| it.err().map(|error| error.kind()))
    });
    assert_eq!(kinds[1], [Some(ErrorKind::Argument), Some(ErrorKind::Mismatch)]);
}

#[test]
fn a_graph_gives_each_rank_its_neighbours() {
    let neighbours = Simulation::harsh(4, 2).run(async |world| {
        let empty = Graph::new(&[], &[]).unwrap();
        assert!(world.graph_create_async(empty).await.unwrap().is_none());
        let star = Graph::new(&[2, 3, 4], &[2, 1, 0, 0]).unwrap();
        let comm = world.graph_create_async(star).await.unwrap()?;
        assert_peers(&comm, 0..3).await;
        Some(Vec::from_iter(comm.topology()?.sources().iter().flatten().copied()))
    });
    assert_eq!(neighbours, [Some(vec![2, 1]), Some(vec![0]), Some(vec![0]), None]);
}

#[test]
fn edges_that_any_rank_gives_reach_both_their_ends_in_one_order() {
    for (seed, job) in (0..).zip(jobs()) {
        let (size, mut random) = (job.nodes.len(), Random::new(seed));
        // Who gives it, its source, its destination and its weight.
        let mut edges: Vec<_> = (0..2 * size)
            .map(|weight| [random.below(size), random.below(size), random.below(size), weight])
            .collect();
        edges.sort_by_key(|edge| edge[0]);
        let column = |of: usize, rank: usize, at: usize| -> Vec<usize> {
            edges.iter().filter(|edge| edge[of] == rank).map(|edge| edge[at]).collect()
        };
        let weights = |of, rank| {
            (seed % 2 == 0)
                .then(|| Vec::from_iter(column(of, rank, 3).into_iter().map(|w| w as u32)))
        };
        job.run(async |world| {
            let rank = world.rank();
            let (sources, ranks, given) =
                (column(0, rank, 1), column(0, rank, 2), weights(0, rank));
            let (degrees, destinations) =
                (vec![1; sources.len()], Neighbors { ranks: &ranks, weights: given.as_deref() });
            let comm =
                world.dist_graph_create_async(&sources, &degrees, destinations).await.unwrap();
            let graph = comm.dist_graph().unwrap();
            for (found, near, far) in [(graph.sources(), 2, 1), (graph.destinations(), 1, 2)] {
                assert_eq!(found.ranks, column(near, rank, far));
                assert_eq!(found.weights, weights(near, rank).as_deref());
            }
            assert_peers(&comm, 0..size).await;
        });
    }
}
