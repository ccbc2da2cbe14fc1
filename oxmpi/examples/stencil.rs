//! Heat in a periodic cube, by a seven-point stencil. Each step computes the core of a rank's array
//! while that array's own faces travel, and the shell afterwards.

use std::f64::consts::TAU;

use ndarray::{Array3, ArrayView3, ArrayViewMut3, Slice, azip, s};
use oxmpi::op;

/// The cells that a rank owns along each axis.
const SIDE: usize = 24;
const STEPS: i32 = 50;
const RATE: f64 = 0.1;

/// `old` has one more cell than `new` on every side.
fn step(old: ArrayView3<f64>, new: ArrayViewMut3<f64>) {
    azip!((new in new, near in old.windows((3, 3, 3))) {
        let around = near[[0, 1, 1]] + near[[2, 1, 1]] + near[[1, 0, 1]] + near[[1, 2, 1]] + near[[1, 1, 0]] + near[[1, 1, 2]];
        *new = near[[1, 1, 1]] + RATE * (around - 6.0 * near[[1, 1, 1]]);
    });
}

fn main() -> oxmpi::Result<()> {
    let universe = oxmpi::init()?;
    let grid = universe.world().cartesian(&[0; 3], &[true; 3])?;
    let shape = [SIDE + 2; 3];
    let mut halo = grid.halo(shape, 1)?;

    // One wave along each axis only fades, and at a known rate.
    let (here, turn) =
        (grid.coordinates(grid.rank())?, |axis: usize| TAU / (SIDE * grid.dims()[axis]) as f64);
    let wave = |axis: usize, index: usize| (turn(axis) * (SIDE * here[axis] + index) as f64).sin();
    let start = Array3::from_shape_fn([SIDE; 3], |(i, j, k)| wave(0, i) * wave(1, j) * wave(2, k));
    let fading = 1.0 + RATE * (0..3).map(|axis| 2.0 * turn(axis).cos() - 2.0).sum::<f64>();

    let (owned, core) = (s![1..=SIDE, 1..=SIDE, 1..=SIDE], s![2..SIDE, 2..SIDE, 2..SIDE]);
    let (mut old, mut new) = (Array3::zeros(shape), Array3::zeros(shape));
    old.slice_mut(owned).assign(&start);
    for _ in 0..STEPS {
        halo.exchange_while(&mut old, |old| step(old.view(), new.slice_mut(core)))?;
        for (axis, at) in (0..3).flat_map(|axis| [(axis, 1), (axis, SIDE)]) {
            let face = |margin: usize| {
                move |it: ndarray::AxisDescription| match it.axis.index() == axis {
                    true => Slice::from(at - margin..=at + margin),
                    false => Slice::from(1 - margin..=SIDE + margin),
                }
            };
            step(old.slice_each_axis(face(1)), new.slice_each_axis_mut(face(0)));
        }
        std::mem::swap(&mut old, &mut new);
    }

    let errors = &old.slice(owned) - start * fading.powi(STEPS);
    let worst = errors.fold(0.0, |worst, error| error.abs().max(worst));
    if let Some(worst) = grid.reduce_value(worst, op::Max, 0)? {
        assert!(worst < 1e-12, "a cell is wrong by {worst}");
        println!("the wave faded as it should on a grid of {:?}", grid.dims());
    }
    universe.finalize()
}
