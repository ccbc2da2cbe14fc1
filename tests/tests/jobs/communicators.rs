//! Groups, new communicators, attributes and topologies.

use std::sync::Arc;

use oxmpi::op::Sum;
use oxmpi::{Any, Blocks, Communicator, Comparison, ErrorKind, Grid, Info, Key, Result, Root};
use oxmpi_tests::{Transport, job, run, run_everywhere};

use crate::{kind_of, ring};

/// The world ranks of a communicator's members, in its order.
fn members(comm: &Communicator, world: &Communicator) -> Result<Vec<usize>> {
    Ok(comm.allgather_vec(&world.rank())?.0)
}

#[test]
fn a_split_orders_its_ranks_by_key() {
    run_everywhere(5, |world| {
        let me = world.rank();
        let half = world.split(me % 2, -(me as i64))?;
        assert_eq!(members(&half, world)?, [vec![4, 2, 0], vec![3, 1]][me % 2]);
        let (next, previous) = ring(&half);
        assert_eq!(half.sendrecv(&0, next, 0, &mut 0, Any, 0)?.source(), Some(previous));

        let most = world.split_some((me != 2).then_some(0), 0)?;
        let most = most.map(|most| members(&most, world)).transpose()?;
        assert_eq!(most, (me != 2).then(|| vec![0, 1, 3, 4]));
        assert_eq!(kind_of(world.split(-1, 0)), ErrorKind::Argument);
        assert_eq!(kind_of(world.split(0, usize::MAX)), ErrorKind::Argument);
        Ok(())
    });
}

#[test]
fn a_split_by_node_follows_the_hosts() {
    job(5, Transport::Mixed).run(|world| {
        let expected = if world.rank() < 3 { vec![0, 1, 2] } else { vec![3, 4] };
        assert_eq!(members(&world.split_by_node()?, world)?, expected);
        Ok(())
    });
}

#[test]
fn a_duplicate_keeps_its_messages_apart() {
    run(2, |world| {
        let (next, previous) = ring(world);
        let request = world.nonblocking().dup()?;
        world.send(&1, next, 0)?;
        let duplicate = request.wait()?;
        duplicate.send(&2, next, 0)?;
        assert_eq!(
            (duplicate.recv_value(previous, 0)?.0, world.recv_value(previous, 0)?.0),
            (2, 1)
        );
        assert_eq!(duplicate.compare(world), Comparison::Congruent);

        // A request outlives its communicator.
        let sum = duplicate.nonblocking().allreduce(vec![1], vec![0], Sum)?;
        drop(duplicate);
        assert_eq!(sum.wait()?.1, [2]);
        Ok(())
    });
}

#[test]
fn groups_make_communicators() {
    run(4, |world| {
        let all = world.group();
        let (low, odd) = (all.exclude(2..4)?, all.include([3, 1])?);
        let chosen = odd.union(&low);
        assert_eq!((chosen.size(), chosen.translate(0, &all)?), (3, Some(3)));
        assert_eq!(odd.intersection(&low), all.include([1])?);
        assert_eq!(all.difference(&chosen).rank(), (world.rank() == 2).then_some(0));
        assert_eq!(all.include((0..4).rev())?.compare(&all), Comparison::Similar);
        assert_eq!(kind_of(all.include(0..)), ErrorKind::Rank);

        let made = world.create(&chosen)?;
        assert_eq!(made.as_ref().map(Communicator::rank), chosen.rank());
        if let Some(made) = made {
            let alone = world.create_group(&chosen, 5)?.expect("this rank is a member");
            assert_eq!(
                (members(&made, world)?, members(&alone, world)?),
                (vec![3, 1, 0], vec![3, 1, 0])
            );
        }
        Ok(())
    });
}

#[test]
fn attributes_names_and_hints_stay_with_their_communicator() {
    static PRIVATE: Key<Arc<()>> = Key::new();
    static INHERITED: Key<&str> = Key::inherited();
    run(1, |world| {
        let (first, witness) = (world.dup()?, Arc::new(()));
        first.set_attribute(&PRIVATE, witness.clone())?;
        first.set_attribute(&INHERITED, "plan")?;
        let second = first.dup()?;
        first.remove_attribute(&INHERITED)?;
        assert!(first.attribute(&INHERITED).is_none() && second.attribute(&PRIVATE).is_none());
        assert_eq!(second.attribute(&INHERITED).as_deref(), Some(&"plan"));
        assert_eq!(Arc::strong_count(&witness), 2);
        drop(first);
        assert_eq!(Arc::strong_count(&witness), 1);

        let mut hints = Info::new();
        hints.set("key", "value")?;
        second.set_info(&hints);
        second.set_name("solver");
        assert_eq!((second.info(), &*second.name()), (hints, "solver"));
        assert_eq!(world.name(), "MPI_COMM_WORLD");
        Ok(())
    });
}

#[test]
fn an_intercommunicator_joins_two_groups() {
    run_everywhere(5, |world| {
        let (me, is_low) = (world.rank(), world.rank() < 2);
        let (own, remote) = if is_low { (0..2, 2..5) } else { (2..5, 0..2) };
        let inter = world.split(u8::from(is_low), 0)?.create_inter(0, world, remote.start, 9)?;
        assert_eq!(inter.remote_group(), Some(world.group().include(remote.clone())?));

        assert!(inter.allgather_vec(&me)?.0.into_iter().eq(remote.clone()));
        assert_eq!(inter.allreduce_value(me, Sum)?, remote.clone().sum::<usize>());
        let mut swapped = vec![0; remote.len()];
        inter.alltoall(&vec![me; remote.len()], &mut swapped)?;
        assert!(swapped.into_iter().eq(remote.clone()));
        let mut share = vec![0; 6 / own.len()];
        inter.reduce_scatter_block(&[1; 6], &mut share, Sum)?;
        assert_eq!(share, vec![remote.len(); 6 / own.len()]);

        let root = [Root::BESIDE, Root::HERE].get(me).copied().unwrap_or(1.into());
        let (mut word, mut sum) = (vec![me], 0_usize);
        inter.broadcast_vec(&mut word, root)?;
        inter.reduce(&me, &mut sum, Sum, root)?;
        assert_eq!((word, sum), (vec![me.min(1)], if me == 1 { 9 } else { 0 }));
        let gathered = inter.gather_vec(&me, root)?.map(|(all, _)| all);
        assert_eq!(gathered, (me == 1).then(|| vec![2, 3, 4]));
        let share = inter.scatter_vec(&[2, 3, 4], &Blocks::new([1; 3]), root)?;
        assert_eq!(share, Vec::from_iter((!is_low).then_some(me)));

        assert_eq!(kind_of(inter.allreduce(oxmpi::in_place(), &mut sum, Sum)), ErrorKind::Buffer);
        assert_eq!(members(&inter.merge(is_low)?, world)?, [2, 3, 4, 0, 1]);
        Ok(())
    });
}

#[test]
fn a_grid_knows_its_neighbours() {
    run_everywhere(6, |world| {
        let me = world.rank();
        let grid = world.cartesian(&[0, 0], &[false, true])?;
        assert_eq!((grid.dims(), grid.periodic()), (&[3, 2][..], &[false, true][..]));
        assert_eq!((grid.coordinates(me)?, grid.rank_at(&[1, -1])?), (vec![me / 2, me % 2], 3));
        let (above, below) = (me.checked_sub(2), Some(me + 2).filter(|&rank| rank < 6));
        assert_eq!(grid.shift(0, 1)?, (above, below));
        assert_eq!(grid.sources(), [above, below, Some(me ^ 1), Some(me ^ 1)]);

        let mut heard = [9; 4];
        grid.neighbor_allgather(&me, &mut heard)?;
        assert_eq!(heard, [above.unwrap_or(9), below.unwrap_or(9), me ^ 1, me ^ 1]);
        let (_, sides) =
            grid.nonblocking().neighbor_alltoall(vec![0, 1, 2, 3], vec![9; 4])?.wait()?;
        assert_eq!(sides, [above.map_or(9, |_| 1), below.map_or(9, |_| 0), 3, 2]);

        assert_eq!(
            members(&*grid.slice(&[true, false])?, world)?,
            [me % 2, me % 2 + 2, me % 2 + 4]
        );
        assert_eq!(Grid::try_from(grid.dup()?)?.dims(), [3, 2]);
        assert_eq!(kind_of(Grid::try_from(world.dup()?)), ErrorKind::Topology);
        assert!(world.cartesian(&[2, 2], &[false; 2]).is_err());
        Ok(())
    });
}

#[test]
fn graphs_carry_data_along_their_edges() {
    run(3, |world| {
        let me = world.rank();
        let star = world.graph(&[vec![1, 2], vec![0], vec![0]])?;
        let mut heard = vec![9; star.sources().len()];
        star.neighbor_allgather(&me, &mut heard)?;
        assert_eq!(heard, if me == 0 { vec![1, 2] } else { vec![0] });

        // Every rank feeds those after it.
        let (before, after): (Vec<_>, Vec<_>) = ((0..me).collect(), (me + 1..3).collect());
        let edges = if me == 2 { vec![(0, 1), (0, 2), (1, 2)] } else { Vec::new() };
        for graph in [world.dist_graph_adjacent(&before, &after)?, world.dist_graph(&edges)?] {
            let sources: Vec<_> = graph.sources().iter().flatten().copied().collect();
            assert_eq!((sources.len(), graph.destinations().len()), (me, 2 - me));
            let expected: Vec<_> = sources.iter().flat_map(|&rank| vec![rank; rank + 1]).collect();
            let (mine, blocks) =
                (vec![me; me + 1], Blocks::new(sources.iter().map(|rank| rank + 1)));

            let mut heard = vec![9; blocks.reach()];
            graph.neighbor_allgatherv(&mine, &mut heard, &blocks)?;
            assert_eq!(heard, expected);
            heard.fill(9);
            let to_each = Blocks::at(after.iter().map(|_| 0..me + 1));
            graph.neighbor_alltoallv(&mine, &mut heard, &to_each, &blocks)?;
            assert_eq!(heard, expected);
        }
        Ok(())
    });
}
