//! A distributed hash table that counts keys. Any rank inserts anywhere, and no owner takes part.

use oxmpi::op::Sum;
use oxmpi::{Epoch, Result};

const SLOTS_PER_RANK: usize = 2048;
const KEYS: u64 = 1000;
const EMPTY: u64 = 0;

/// Counts `key` once. A slot is a key and its count, and a taken slot passes the key on to the next.
fn insert(table: &Epoch<'_, '_, u64>, ranks: usize, key: u64) -> Result<()> {
    let first = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
    for slot in (first..).map(|slot| slot % (ranks * SLOTS_PER_RANK)) {
        let (rank, index) = (slot / SLOTS_PER_RANK, 2 * (slot % SLOTS_PER_RANK));
        if [EMPTY, key].contains(&table.compare_and_swap(EMPTY, key, rank, index)?) {
            return table.accumulate(&[1], rank, index + 1, Sum);
        }
    }
    unreachable!("there are more slots than keys")
}

fn main() -> Result<()> {
    let universe = oxmpi::init()?;
    let world = universe.world();
    let mut table = world.allocate_window::<u64>(2 * SLOTS_PER_RANK)?;
    table.lock_all(|epoch| (1..=KEYS).try_for_each(|key| insert(epoch, world.size(), key)))?;
    world.barrier()?;

    let is_complete = |slot: &&[u64]| slot[1] == world.size() as u64;
    let here = table.local()?.chunks(2).filter(is_complete).count() as u64;
    assert_eq!(world.allreduce_value(here, Sum)?, KEYS);
    if world.rank() == 0 {
        println!("Each of {KEYS} keys was counted once by each of {} ranks", world.size());
    }
    table.free()?;
    universe.finalize()
}
