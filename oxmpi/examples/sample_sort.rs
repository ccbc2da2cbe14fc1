//! Sorts records that are spread over the ranks, so that each rank ends with one range of keys.

use oxmpi::op::{Max, Sum};
use oxmpi::{Blocks, Communicator, Element, Result};

const RECORDS_PER_RANK: usize = 50_000;
const SAMPLES_PER_RANK: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Element)]
#[repr(C)]
struct Record {
    key: u32,
    /// Its place before the sort.
    origin: u32,
}

impl Record {
    fn new(origin: u32) -> Self {
        let scrambled = origin.wrapping_mul(0x9e37_79b9);
        Self { key: (scrambled ^ scrambled >> 15).wrapping_mul(0x85eb_ca6b) >> 8, origin }
    }
}

fn sort(world: &Communicator, mut records: Vec<Record>) -> Result<Vec<Record>> {
    records.sort_unstable();

    // All ranks choose the same splitters, from everyone's evenly spaced samples.
    let spacing = records.len().div_ceil(SAMPLES_PER_RANK).max(1);
    let mine: Vec<_> = records.iter().copied().step_by(spacing).collect();
    let (mut samples, _) = world.allgather_vec(&mine)?;
    samples.sort_unstable();
    let start_of = |rank: usize| match samples.get(rank * samples.len() / world.size()) {
        Some(splitter) => records.partition_point(|record| record < splitter),
        None => records.len(),
    };

    let blocks = Blocks::at((0..world.size()).map(|rank| start_of(rank)..start_of(rank + 1)));
    let (mut arrivals, _) = world.alltoall_vec(&records, &blocks)?;
    arrivals.sort();
    Ok(arrivals)
}

fn main() -> Result<()> {
    let universe = oxmpi::init()?;
    let world = universe.world();

    let origins = world.rank() * RECORDS_PER_RANK..(world.rank() + 1) * RECORDS_PER_RANK;
    let sorted = sort(world, origins.map(|origin| Record::new(origin as u32)).collect())?;

    // Every record is intact and unlike the others, and there are as many as before.
    assert!(sorted.iter().all(|&record| record == Record::new(record.origin)));
    assert!(sorted.is_sorted_by(|first, second| first < second));
    let mut ends: Vec<_> = sorted.first().into_iter().chain(sorted.last()).copied().collect();
    ends.dedup();
    let (ends, _) = world.allgather_vec(&ends)?;
    assert!(ends.is_sorted_by(|first, second| first < second));
    let total = world.allreduce_value(sorted.len(), Sum)?;
    assert_eq!(total, world.size() * RECORDS_PER_RANK);

    let most = world.allreduce_value(sorted.len(), Max)?;
    if world.rank() == 0 {
        println!("sorted {total} records, with at most {most} on one rank");
    }
    universe.finalize()
}
