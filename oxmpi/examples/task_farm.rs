//! A task farm on tokio. Rank 0 has a task for each worker, which hands out jobs until none is left.

use std::error::Error;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use oxmpi::{Communicator, Shared};
use tokio::task::{JoinSet, spawn_blocking};

type Ranks = Shared<Communicator<'static>>;
type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const JOB: i32 = 1;
const ANSWER: i32 = 2;

/// Gives `worker` ranges to search, and returns all that it finds.
async fn supervise(
    world: Ranks,
    worker: usize,
    jobs: Arc<Mutex<Vec<Range<u32>>>>,
) -> Result<Vec<u32>> {
    let mut found = Vec::new();
    loop {
        let job = jobs.lock().expect("no holder panics").pop();
        world.futures().serialized().send(&job, worker, JOB)?.await?;
        if job.is_none() {
            return Ok(found);
        }
        found.extend(world.futures().recv_vec::<u32>(worker, ANSWER)?.await?.0);
    }
}

async fn work(world: Ranks) -> Result<()> {
    while let (Some(job), _) =
        world.futures().serialized().recv::<Option<Range<u32>>>(0, JOB)?.await?
    {
        let primes = spawn_blocking(|| Vec::from_iter(job.filter(is_prime))).await?;
        world.futures().send(primes, 0, ANSWER)?.await?;
    }
    Ok(())
}

fn is_prime(number: &u32) -> bool {
    *number > 1 && (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
}

async fn farm(world: Ranks) -> Result<()> {
    // Rank 0 works too.
    let worker = tokio::spawn(work(world.clone()));
    if world.rank() == 0 {
        let jobs =
            Arc::new(Mutex::new(Vec::from_iter((0..100).map(|it| 1000 * it..1000 * (it + 1)))));
        let mut tasks = JoinSet::from_iter(
            (0..world.size()).map(|rank| supervise(world.clone(), rank, jobs.clone())),
        );
        let mut count = 0;
        while let Some(primes) = tasks.join_next().await {
            count += primes??.len();
        }
        assert_eq!(count, 9592);
        println!("there are {count} primes below 100000");
    }
    worker.await?
}

fn main() -> Result<()> {
    let (universe, threads) = oxmpi::init_with_threads()?;
    tokio::runtime::Runtime::new()?.block_on(farm(threads.share(universe.world().to_static())))?;
    Ok(universe.finalize()?)
}
