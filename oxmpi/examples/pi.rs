//! Computes π as the integral of 4 / (1 + x²) from 0 to 1, by the midpoint rule.

use std::f64::consts::PI;

use oxmpi::op::Sum;

const INTERVALS: usize = 1_000_000;

fn main() -> oxmpi::Result<()> {
    let universe = oxmpi::init()?;
    let world = universe.world();

    let width = 1.0 / INTERVALS as f64;
    let midpoints = (world.rank()..INTERVALS).step_by(world.size());
    let heights = midpoints.map(|index| 4.0 / (1.0 + ((index as f64 + 0.5) * width).powi(2)));
    let area = heights.sum::<f64>() * width;

    let mut pi = 0.0;
    world.reduce(&area, &mut pi, Sum, 0)?;
    if world.rank() == 0 {
        let error = (pi - PI).abs();
        assert!(error < 1e-10, "{pi} is not π");
        println!("pi is about {pi:.10}, off by {error:.1e}");
    }
    universe.finalize()
}
