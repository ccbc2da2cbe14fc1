//! Some of `compare/cases.c` on the safe API, timed in the same way, to set Rust beside C.
//!
//! Usage: `cases NAME:BYTES...`. Rank 0 prints `NAME:BYTES MICROSECONDS` for each.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use oxmpi::{Communicator, Result, op};

#[path = "../src/bench/payload.rs"]
#[allow(dead_code, reason = "only its buffers are needed")]
mod payload;

use payload::Payload;

const WINDOW: usize = 64;
const BATCHES: usize = 5;
const BATCH_SECONDS: f64 = 0.005;

/// Microseconds for each of a step's `operations`, in the median batch.
fn measure(
    world: &Communicator<'_>,
    operations: usize,
    mut step: impl FnMut() -> Result<()>,
) -> Result<f64> {
    let mut time_batch = |steps: usize| {
        world.barrier()?;
        let start = Instant::now();
        (0..steps).try_for_each(|_| step())?;
        world.allreduce_value(start.elapsed().as_secs_f64(), op::Max)
    };
    let mut steps = 1;
    time_batch(2)?;
    while time_batch(steps)? < BATCH_SECONDS {
        steps *= 2;
    }
    let mut seconds = (0..BATCHES).map(|_| time_batch(steps)).collect::<Result<Vec<_>>>()?;
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[BATCHES / 2] * 1e6 / (steps * operations) as f64)
}

fn latency(world: &Communicator<'_>, bytes: usize) -> Result<f64> {
    let (mut outgoing, mut incoming) = (Payload::<u8>::new(bytes), Payload::<u8>::new(bytes));
    let (outgoing, incoming) = (&mut *outgoing, &mut *incoming);
    measure(world, 2, || {
        (outgoing[0], outgoing[bytes - 1]) = black_box((1, 1));
        if world.rank() == 0 {
            world.send(outgoing, 1, 0)?;
            world.recv(incoming, 1, 0).map(drop)
        } else {
            world.recv(incoming, 0, 0)?;
            world.send(outgoing, 0, 0)
        }
    })
}

fn stream(world: &Communicator<'_>, bytes: usize) -> Result<f64> {
    let mut blocks = Payload::<u8>::new(WINDOW * bytes);
    measure(world, WINDOW, || {
        let blocks = blocks.chunks_mut(bytes);
        if world.rank() == 0 {
            world.scope(|requests| {
                { blocks }.try_for_each(|block| requests.send(&*block, 1, 0).map(drop))
            })?;
            world.recv(&mut [0_u8; 0], 1, 0).map(drop)
        } else {
            world.scope(|requests| {
                { blocks }.try_for_each(|block| requests.recv(block, 0, 0).map(drop))
            })?;
            world.send(&[0_u8; 0], 0, 0)
        }
    })
}

fn allreduce(world: &Communicator<'_>, bytes: usize) -> Result<f64> {
    let count = bytes / size_of::<f64>();
    let (mut terms, mut sums) = (Payload::<f64>::new(count), Payload::<f64>::new(count));
    let (terms, sums) = (&mut *terms, &mut *sums);
    measure(world, 1, || {
        terms[count - 1] += 1.0;
        world.allreduce(terms, sums, op::Sum)?;
        assert_eq!(sums[count - 1], terms[count - 1] * world.size() as f64);
        Ok(())
    })
}

fn main() -> std::result::Result<(), Box<dyn Error>> {
    let universe = oxmpi::init()?;
    let world = universe.world();
    for argument in std::env::args().skip(1) {
        let microseconds = match argument.split_once(':') {
            Some(("latency", bytes)) => latency(world, bytes.parse()?),
            Some(("stream", bytes)) => stream(world, bytes.parse()?),
            Some(("allreduce", bytes)) => allreduce(world, bytes.parse()?),
            Some(("barrier", _)) => measure(world, 1, || world.barrier()),
            _ => return Err(format!("there is no case {argument}").into()),
        }?;
        if world.rank() == 0 {
            println!("{argument} {microseconds}");
        }
    }
    Ok(universe.finalize()?)
}
