//! Serde values, `ndarray` views and complex numbers.

use std::collections::BTreeMap;

use ndarray::{Array, Array2, ShapeBuilder, array, s};
use num_complex::Complex;
use oxmpi::{Any, ErrorKind, op};
use oxmpi_tests::{run, run_everywhere};
use serde::{Deserialize, Serialize};

use crate::{kind_of, ring};

/// Some formats cannot read back an untagged enum or a skipped field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Tree {
    Leaf(char),
    Branch {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        label: Option<String>,
        children: Vec<Tree>,
    },
}

fn tree(size: usize) -> Tree {
    let label = (size % 2 == 1).then(|| size.to_string());
    Tree::Branch { label, children: vec![Tree::Leaf('é'); size * 10_000] }
}

#[test]
fn serde_values_cross_in_messages_and_collectives() {
    run_everywhere(3, |world| {
        let ((next, previous), me, calls) = (ring(world), world.rank(), world.serialized());
        let map = |rank: usize| BTreeMap::from([((rank, true), u128::MAX)]);
        calls.send(&map(me), next, 2)?;
        let (received, status) = calls.recv::<BTreeMap<_, _>>(Any, Any)?;
        assert_eq!((received, status.source()), (map(previous), Some(previous)));

        let options = [Some(None), Some(Some(())), None];
        assert_eq!(calls.allgather(&options[me])?, options);

        let (mut value, all) = (tree(me), [0, 1, 2].map(tree));
        assert!(calls.allgather(&value)? == all);
        assert!(calls.gather(&value, 1)? == (me == 1).then(|| all.to_vec()));
        assert!(calls.scatter(&all, 2)? == value);
        assert!(calls.alltoall(&all)? == vec![value.clone(); 3]);
        calls.broadcast(&mut value, 1)?;
        assert!(value == all[1]);
        Ok(())
    });
}

#[test]
fn a_serde_value_of_the_wrong_type_names_both() {
    run(1, |world| {
        world.serialized().send("text", 0, 0)?;
        let error = world.recv_vec::<u8>(0, 0).unwrap_err().to_string();
        assert!(
            error.ends_with("holds a serialized value, but the receiver asked for u8"),
            "{error}"
        );
        let error = world.serialized().recv::<u32>(0, 0).unwrap_err().to_string();
        assert!(error.contains("a value sent as str cannot be read as u32"), "{error}");
        Ok(())
    });
}

#[test]
fn a_value_that_cannot_be_serialized_leaves_no_rank_waiting() {
    #[derive(Debug, Serialize, Deserialize)]
    enum Job {
        Fine,
        #[serde(skip)]
        Local,
    }

    run(2, |world| {
        let mut job = if world.rank() == 0 { Job::Local } else { Job::Fine };
        assert_eq!(kind_of(world.serialized().allgather(&job)), ErrorKind::Encoding);
        assert_eq!(kind_of(world.serialized().broadcast(&mut job, 0)), ErrorKind::Encoding);
        Ok(())
    });
}

#[test]
fn ndarray_views_travel_in_row_major_order_whatever_their_strides() {
    run(2, |world| {
        let (next, previous) = ring(world);
        let cube = Array::from_shape_fn((20, 30, 40), |(i, j, k)| i * 10_000 + j * 100 + k);
        let line = cube.slice(s![..1, ..1, ..]);
        for view in [
            cube.view(),
            cube.t(),
            cube.slice(s![..;-1, 3..;2, ..;-3]),
            cube.slice(s![.., 4..5, ..]),
            cube.slice(s![..;2, 0..0, ..]),
            line.broadcast((3, 2, 40)).unwrap(),
        ] {
            let mut flat = vec![0; view.len()];
            world.sendrecv(&view, next, 0, &mut flat, previous, 0)?;
            assert!(view.iter().eq(&flat));
            let mut fortran = Array::<usize, _>::zeros(view.raw_dim().f());
            world.sendrecv(&flat, next, 0, &mut fortran, previous, 0)?;
            assert!(fortran == view);
        }
        let endless = line.broadcast((1 << 28, 1 << 28, 40)).unwrap();
        assert_eq!(kind_of(world.send(&endless, next, 0)), ErrorKind::Buffer);
        Ok(())
    });
}

#[test]
fn ndarray_views_take_part_in_scopes_and_collectives() {
    run(2, |world| {
        let ((next, previous), me) = (ring(world), world.rank());
        let mut tile = Array2::from_elem((2, 3), me);
        world.scope(|requests| {
            let (halo, edge) = tile.multi_slice_mut((s![.., 0], s![.., 2]));
            requests.recv(halo, previous, 0)?;
            requests.send(edge, next, 0).map(drop)
        })?;
        assert_eq!(tile, array![[previous, me, me], [previous, me, me]]);

        let mut columns = Array2::zeros((3, 2));
        world.allgather(&[me, me + 2, me + 4], &mut columns.view_mut().reversed_axes())?;
        assert_eq!(columns, array![[0, 1], [2, 3], [4, 5]]);

        // Writing to a shared array leaves its other owners' data alone.
        let (original, mut doubled) = (columns.to_shared(), columns.to_shared());
        doubled.clone_from(&original);
        world.allreduce(oxmpi::in_place(), &mut doubled, op::Sum)?;
        assert!(doubled == &columns * 2 && original == columns);
        Ok(())
    });
}

#[test]
fn complex_numbers_are_added_and_multiplied() {
    run(2, |world| {
        let mine = Complex::new(1.0, 1.0 + world.rank() as f64);
        assert_eq!(world.allreduce_value(mine, op::Sum)?, Complex::new(2.0, 3.0));
        assert_eq!(world.allreduce_value(mine, op::Product)?, Complex::new(-1.0, 3.0));
        Ok(())
    });
}

#[test]
fn ranks_answer_each_other_with_large_values_in_every_form() {
    run_everywhere(2, |world| {
        let (peer, calls) = (1 - world.rank(), world.serialized());
        let (ours, theirs) = (tree(20 + world.rank()), tree(20 + peer));
        assert!(calls.sendrecv::<_, Tree>(&ours, peer, 0, peer, 0)?.0 == theirs);

        calls.bsend(&ours, peer, 1)?;
        assert!(calls.mrecv::<Tree>(world.mprobe(Any, 1)?)?.0 == theirs);

        let receive = world.nonblocking().serialized().recv::<Tree>(peer, 2)?;
        calls.ssend(&ours, peer, 2)?;
        assert!(receive.wait()?.0 == theirs);

        let (received, status) = world.scope(|requests| {
            requests.serialized().send(&ours, peer, 3)?;
            requests.serialized().recv::<Tree>(peer, Any)?.wait()
        })?;
        assert!(received == theirs && status.tag() == 3);
        Ok(())
    });
}

#[test]
fn reductions_take_any_layouts_even_if_ranks_differ() {
    run_everywhere(3, |world| {
        let terms = |scale| Array2::from_shape_fn((30, 200), |(i, j)| scale * (1000 * i + j));
        let (mut fortran, mut wide) = (Array2::zeros((30, 200).f()), Array2::zeros((30, 400)));
        fortran.assign(&terms(1));
        let own = if world.rank() == 0 { terms(1) } else { fortran.clone() };
        world.allreduce(&own, &mut wide.slice_mut(s![.., ..;2]), op::Sum)?;
        assert!(wide.slice(s![.., ..;2]) == terms(3) && wide.slice(s![.., 1..;2]).sum() == 0);

        let add = op::commutative(|a, b| a + b);
        let mut scan = world.persistent().exscan(oxmpi::in_place(), fortran.clone(), add)?;
        scan.start()?;
        assert!(scan.wait()?.1 == terms(world.rank().max(1)));

        let (_, total) = world.nonblocking().reduce(own, fortran, op::Sum, 1)?.wait()?;
        assert!(total == terms(if world.rank() == 1 { 3 } else { 1 }));
        Ok(())
    });
}

#[test]
fn single_values_are_reduced_and_scanned() {
    fn check<T: op::Real + From<u8>>(world: &oxmpi::Communicator) -> oxmpi::Result<()> {
        let (me, number) = (world.rank(), |it: usize| T::from(it as u8));
        assert_eq!(world.reduce_value(number(me), op::Max, 1)?, (me == 1).then(|| number(2)));
        assert_eq!(world.scan_value(number(2), op::Sum)?, number(2 * me + 2));
        assert_eq!(world.exscan_value(number(2), op::Sum)?, (me > 0).then(|| number(2 * me)));
        Ok(())
    }
    run(3, |world| check::<f32>(world).and(check::<u64>(world)));
}

#[test]
fn a_graph_s_weights_reach_both_ends_of_their_edges() {
    run(3, |world| {
        let ((next, previous), me) = (ring(world), world.rank());
        let (into, out_of) = (previous as u32 + 10, me as u32 + 10);
        let anywhere = world.weighted_dist_graph(&[(previous, me, into)])?;
        let adjacent =
            world.weighted_dist_graph_adjacent(&[(previous, into)], &[(next, out_of)])?;
        for graph in [anywhere, adjacent] {
            assert_eq!(graph.weights(), Some((&[into][..], &[out_of][..])));
        }
        assert_eq!(world.dist_graph(&[(me, next)])?.weights(), None);
        Ok(())
    });
}
