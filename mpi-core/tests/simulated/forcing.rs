//! Forces each algorithm in turn, as a user would with `OXMPI_TUNE`.

use oxmpi_tuning::Tuning;
use oxmpi_tuning::coll::*;

/// No collective has more algorithms than this.
pub const MOST_ALGORITHMS: usize = 6;

/// Has each collective use its algorithm of this number, counting round and round, with radixes,
/// segments and batches that are small enough to matter in a small test.
pub fn forcing(number: Option<usize>) -> Tuning {
    fn nth<T: Copy>(all: &[T], number: usize) -> Option<T> {
        assert!(all.len() <= MOST_ALGORITHMS);
        Some(all[number % all.len()])
    }
    let Some(number) = number else { return Tuning::default() };
    let (radix, peers, relayed) =
        if number < MOST_ALGORITHMS / 2 { (2, 1, 24) } else { (4, 4, 256) };
    let coll = Collectives {
        barrier: nth(Barrier::ALL, number),
        bcast: nth(Bcast::ALL, number),
        gather: nth(Rooted::ALL, number),
        gatherv: nth(Rooted::ALL, number),
        allgather: nth(Allgather::ALL, number),
        alltoall: nth(Alltoall::ALL, number),
        reduce: nth(Reduce::ALL, number),
        allreduce: nth(Allreduce::ALL, number),
        allreduce_leaders: nth(Leaders::ALL, number),
        reduce_scatter: nth(ReduceScatter::ALL, number),
        scan: nth(Scan::ALL, number),
        radix,
        long_radix: radix,
        peers,
        gatherv_tree_block: relayed,
        bcast_chain_segment: 200,
        scan_chain_segment: 200,
        ..Collectives::DEFAULT
    };
    Tuning { coll, ..Tuning::default() }
}
