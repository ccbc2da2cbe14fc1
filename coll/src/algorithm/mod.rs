//! The algorithms, each written once for the blocking, nonblocking and persistent forms.
//!
//! In each module `run` is the whole collective, and `flat` is one level of it.

pub(super) mod allgather;
pub(super) mod allreduce;
pub(super) mod alltoall;
pub(super) mod barrier;
pub(super) mod bcast;
mod bruck;
pub(super) mod gather;
mod halving;
pub(super) mod inter;
pub(super) mod neighbor;
pub(super) mod reduce;
pub(super) mod reduce_scatter;
pub(super) mod scan;
pub(super) mod scatter;
pub(super) mod uneven;

use std::ops::Range;

/// Offsets `count` elements into ranges of `each`. There is always one, if only an empty one.
fn segments(count: usize, each: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count.max(1)).step_by(each).map(move |start| start..(start + each).min(count))
}

/// The doublings that take 1 to `size` or beyond.
#[inline(always)]
fn doublings(size: usize) -> usize {
    ((2 * size - 1) | 1).ilog2() as usize
}

/// 1, 2, 4 and so on, while that is less than `size`.
fn distances(size: usize) -> impl Iterator<Item = usize> {
    (0..doublings(size)).map(|round| 1 << round)
}
