//! Solves a sparse system by the conjugate-gradient method, with its rows dealt to the ranks.
//!
//! The matrix is the five-point Laplacian of a rectangle, of which each rank holds a strip.

use oxmpi::op::{Max, Sum};
use oxmpi::{Communicator, Result};

const WIDTH: usize = 48;
const ROWS_PER_RANK: usize = 16;
const TAG: i32 = 0;

/// `product = A × vector`. The neighbours' rows travel while this rank's own are multiplied.
fn multiply(world: &Communicator, vector: &[f64], product: &mut [f64]) -> Result<()> {
    let above = world.rank().checked_sub(1);
    let below = Some(world.rank() + 1).filter(|&rank| rank < world.size());
    let last_row = vector.len() - WIDTH;
    let (mut row_above, mut row_below) = ([0.0; WIDTH], [0.0; WIDTH]);

    world.scope(|requests| {
        requests.recv(&mut row_above, above, TAG)?;
        requests.recv(&mut row_below, below, TAG)?;
        requests.send(&vector[..WIDTH], above, TAG)?;
        requests.send(&vector[last_row..], below, TAG)?;
        for (index, entry) in product.iter_mut().enumerate() {
            let neighbors = [
                (index % WIDTH > 0).then(|| index - 1),
                (index % WIDTH < WIDTH - 1).then_some(index + 1),
                index.checked_sub(WIDTH),
                (index < last_row).then_some(index + WIDTH),
            ];
            let around: f64 = neighbors.into_iter().flatten().map(|at| vector[at]).sum();
            *entry = 4.0 * vector[index] - around;
        }
        Ok(())
    })?;

    add_scaled(&mut product[..WIDTH], -1.0, &row_above);
    add_scaled(&mut product[last_row..], -1.0, &row_below);
    Ok(())
}

fn dot(world: &Communicator, left: &[f64], right: &[f64]) -> Result<f64> {
    world.allreduce_value(left.iter().zip(right).map(|(a, b)| a * b).sum::<f64>(), Sum)
}

fn add_scaled(target: &mut [f64], factor: f64, term: &[f64]) {
    target.iter_mut().zip(term).for_each(|(entry, term)| *entry += factor * term);
}

/// Returns the solution, and the number of steps that it took.
fn solve(world: &Communicator, right_side: &[f64]) -> Result<(Vec<f64>, usize)> {
    let mut solution = vec![0.0; right_side.len()];
    let (mut residual, mut direction) = (right_side.to_vec(), right_side.to_vec());
    let mut image = solution.clone();
    let mut norm = dot(world, &residual, &residual)?;
    let mut steps = 0;
    // Every rank gets the same bits from a reduction, so all stop at the same step.
    while norm.sqrt() > 1e-10 {
        multiply(world, &direction, &mut image)?;
        let length = norm / dot(world, &direction, &image)?;
        add_scaled(&mut solution, length, &direction);
        add_scaled(&mut residual, -length, &image);
        let previous = std::mem::replace(&mut norm, dot(world, &residual, &residual)?);
        for (entry, residual) in direction.iter_mut().zip(&residual) {
            *entry = residual + norm / previous * *entry;
        }
        steps += 1;
    }
    Ok((solution, steps))
}

fn main() -> Result<()> {
    let universe = oxmpi::init()?;
    let world = universe.world();

    // The right side comes from a known answer and the stencil alone, with no communication.
    let rows = 1..=ROWS_PER_RANK * world.size();
    let answer =
        |row: usize, column: usize| match rows.contains(&row) && (1..=WIDTH).contains(&column) {
            true => ((row * WIDTH + column) as f64).sin(),
            false => 0.0,
        };
    let first_row = 1 + world.rank() * ROWS_PER_RANK;
    let cells =
        (0..ROWS_PER_RANK * WIDTH).map(|index| (first_row + index / WIDTH, 1 + index % WIDTH));
    let stencil = |(i, j)| {
        4.0 * answer(i, j)
            - answer(i - 1, j)
            - answer(i + 1, j)
            - answer(i, j - 1)
            - answer(i, j + 1)
    };
    let right_side: Vec<_> = cells.clone().map(stencil).collect();

    let (solution, steps) = solve(world, &right_side)?;
    let errors = cells.zip(solution).map(|((i, j), found)| (found - answer(i, j)).abs());
    let error = world.allreduce_value(errors.max_by(f64::total_cmp).unwrap_or(0.0), Max)?;
    assert!(error < 1e-7, "the solution is off by {error}");
    if world.rank() == 0 {
        println!("converged in {steps} steps, off by {error:.1e}");
    }
    universe.finalize()
}
