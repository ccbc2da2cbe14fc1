//! Timing and validating one benchmark at one size.

use std::time::{Duration, Instant};

use oxmpi::{Communicator, Result, op};

use crate::collective::{Allgather, Allreduce, Barrier, Broadcast, Split};
use crate::options::{Benchmark, Options};
use crate::pair::{PingPong, Stream};
use crate::report::Row;

/// The most rounds of validation at each size.
const CHECKED_ROUNDS: u32 = 16;

/// A rank's place in its job.
#[derive(Clone, Copy)]
pub struct Seat {
    pub rank: usize,
    pub ranks: usize,
}

/// One rank's part in an operation that is repeated.
pub trait Case {
    /// Does it once.
    fn step(&mut self, world: &Communicator<'_>) -> Result<()>;

    /// Sets what the next step sends to the pattern of `round`.
    fn prepare(&mut self, round: usize);

    /// How many received values are not what a step of `round` should have left.
    fn count_wrong(&self, round: usize) -> usize;
}

pub fn measure(options: &Options, world: &Communicator<'_>, size: usize) -> Result<Row> {
    let seat = Seat { rank: world.rank(), ranks: world.size() };
    let window = options.window.into();
    match options.benchmark {
        Benchmark::Latency => run(PingPong::new(seat, size), options, world, size),
        Benchmark::Bw | Benchmark::Rate => {
            run(Stream::one_way(seat, size, window), options, world, size)
        }
        Benchmark::Bibw => run(Stream::both_ways(seat, size, window), options, world, size),
        Benchmark::Barrier => run(Barrier, options, world, size),
        Benchmark::Bcast => run(Broadcast::new(seat, size), options, world, size),
        Benchmark::Allreduce => run(Allreduce::new(seat, size), options, world, size),
        Benchmark::Allgather => run(Allgather::new(seat, size), options, world, size),
        Benchmark::Split => run(Split::new(seat), options, world, size),
    }
}

fn run(
    mut case: impl Case,
    options: &Options,
    world: &Communicator<'_>,
    size: usize,
) -> Result<Row> {
    let (warmup, iterations) = options.iterations(size);
    let time = if options.benchmark.is_collective() { time_each } else { time_all };
    world.barrier()?;
    time(&mut case, world, warmup)?;
    let mine = time(&mut case, world, iterations)?.as_secs_f64() / f64::from(iterations);

    let mut wrong = 0;
    for round in 0..if options.validate { iterations.min(CHECKED_ROUNDS) as usize } else { 0 } {
        case.prepare(round);
        case.step(world)?;
        wrong += case.count_wrong(round) as u64;
    }
    // Between pairs, only a sender's clock covers the whole exchange.
    let timekeepers =
        if options.benchmark.is_collective() { world.size() } else { world.size() / 2 };
    let times = &world.allgather_vec(&[mine])?.0[..timekeepers];
    Ok(Row {
        size,
        iterations,
        mean: times.iter().sum::<f64>() / timekeepers as f64,
        least: times.iter().copied().fold(f64::INFINITY, f64::min),
        most: times.iter().copied().fold(0.0, f64::max),
        wrong: options.validate.then_some(world.allreduce_value(wrong, op::Sum)?),
    })
}

fn time_all(case: &mut impl Case, world: &Communicator<'_>, iterations: u32) -> Result<Duration> {
    let start = Instant::now();
    (0..iterations).try_for_each(|_| case.step(world))?;
    Ok(start.elapsed())
}

/// Puts an untimed barrier after each step, so that steps cannot overlap.
fn time_each(case: &mut impl Case, world: &Communicator<'_>, iterations: u32) -> Result<Duration> {
    let mut total = Duration::ZERO;
    for _ in 0..iterations {
        let start = Instant::now();
        case.step(world)?;
        total += start.elapsed();
        world.barrier()?;
    }
    Ok(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn validation_notices_a_step_that_did_nothing() {
        let seat = Seat { rank: 1, ranks: 2 };
        let cases: [Box<dyn Case>; 7] = [
            Box::new(PingPong::new(seat, 4)),
            Box::new(Stream::one_way(seat, 4, 2)),
            Box::new(Stream::both_ways(seat, 4, 2)),
            Box::new(Broadcast::new(seat, 4)),
            Box::new(Allreduce::new(seat, 4)),
            Box::new(Allgather::new(seat, 4)),
            Box::new(Split::new(seat)),
        ];
        for (number, mut case) in cases.into_iter().enumerate() {
            case.prepare(0);
            assert_ne!(case.count_wrong(0), 0, "case {number}");
        }
    }
}
