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
        assert!(error.starts_with("a value sent as str cannot be read as u32"), "{error}");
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
