//! Ghost cells, against each cell's place in the whole array.

use ndarray::{Array3, ArrayViewMut3, ShapeBuilder, s};
use oxmpi::{ErrorKind, Grid, Result};
use oxmpi_tests::{run, run_everywhere};

use crate::kind_of;

const WIDTH: usize = 2;
const SHAPE: [usize; 3] = [6, 9, 70];
const UNSET: i64 = -1;

/// What a cell holds once so many axes' worth of neighbours have sent theirs.
fn expected(grid: &Grid, index: [usize; 3], most_steps: usize) -> i64 {
    let here = grid.coordinates(grid.rank()).unwrap();
    let (mut value, mut steps) = (0, 0);
    for (axis, (len, at)) in SHAPE.into_iter().zip(index).enumerate() {
        let mut place = at as i64;
        if axis < here.len() {
            let owned = (len - 2 * WIDTH) as i64;
            let whole = owned * grid.dims()[axis] as i64;
            steps += usize::from(!(WIDTH..len - WIDTH).contains(&at));
            place += owned * here[axis] as i64 - WIDTH as i64;
            if !grid.periodic()[axis] && !(0..whole).contains(&place) {
                return UNSET;
            }
            place = place.rem_euclid(whole);
        }
        value = 1000 * value + place;
    }
    if steps <= most_steps { value } else { UNSET }
}

fn whole(grid: &Grid, most_steps: usize) -> Array3<i64> {
    Array3::from_shape_fn(SHAPE, |index| expected(grid, index.into(), most_steps))
}

fn check(grid: &Grid, most_steps: usize) -> Result<()> {
    let mut halo = if most_steps == 1 {
        grid.halo(SHAPE, WIDTH)
    } else {
        grid.halo_with_corners(SHAPE, WIDTH)
    }?;
    let (before, after) = (whole(grid, 0), whole(grid, most_steps));
    let mut cells = Vec::from_iter(before.clone());
    halo.exchange(&mut cells[..])?;
    assert!(after.iter().eq(&cells));

    let (mut fortran, mut larger) = (Array3::zeros(SHAPE.f()), Array3::zeros([12, 9, 70]));
    let layouts: [ArrayViewMut3<_>; 2] =
        [fortran.view_mut(), larger.slice_mut(s![..;-2, .., ..;-1])];
    for mut array in layouts {
        array.assign(&before);
        let [x, y, z] = halo.owned();
        halo.exchange_while(&mut array, |mut interior| {
            assert_eq!(
                interior[[x.start, y.end - 1, z.start]],
                before[[x.start, y.end - 1, z.start]]
            );
            assert_eq!(interior.view(), before.slice(s![x, y, z]));
            let [x, y, z] = interior.core();
            assert_eq!(interior.view_mut(), before.slice(s![x, y, z]));
        })?;
        assert_eq!(array, after);
    }

    let mut exchange = halo.persistent(before.clone())?;
    for _ in 0..2 {
        exchange.start()?;
        assert_eq!(std::mem::replace(exchange.wait()?, before.clone()), after);
    }
    Ok(())
}

#[test]
fn every_ghost_cell_gets_its_neighbour_s_value_in_any_layout() {
    for ranks in [1, 4] {
        run_everywhere(ranks, |world| {
            for periodic in
                [&[true, true, true][..], &[false, true, false], &[true, false], &[true]]
            {
                let grid = world.cartesian(&vec![0; periodic.len()], periodic)?;
                check(&grid, 1).and(check(&grid, 3))?;
            }
            Ok(())
        });
    }
}

#[test]
fn a_wrong_shape_is_refused_and_a_cell_in_transit_cannot_be_touched() {
    run(1, |world| {
        let grid = world.cartesian(&[1, 1], &[true; 2])?;
        assert_eq!(kind_of(grid.halo::<u8, 1>([9], 1)), ErrorKind::Dimensions);
        assert_eq!(kind_of(grid.halo::<u8, 2>([9, 5], 2)), ErrorKind::Dimensions);
        assert_eq!(kind_of(grid.halo::<u8, 2>([usize::MAX, 5], 1)), ErrorKind::Dimensions);
        let mut halo = grid.halo([5, 6], 1)?;
        assert_eq!(kind_of(halo.exchange(&mut [0_u8; 29])), ErrorKind::Buffer);
        assert_eq!(kind_of(halo.exchange(&mut ndarray::Array2::zeros([6, 5]))), ErrorKind::Buffer);
        for (index, writes) in [([0, 2], false), ([2, 5], false), ([9, 2], false), ([1, 2], true)] {
            let touch = std::panic::AssertUnwindSafe(|| {
                halo.exchange_while(&mut [0; 30], |mut it| {
                    if writes { it[index] = 1 } else { _ = std::hint::black_box(it[index]) }
                })
            });
            assert!(std::panic::catch_unwind(touch).is_err());
        }
        Ok(())
    });
}
