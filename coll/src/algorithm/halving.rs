//! Recursive halving, and the fold that makes any number of ranks a power of two for it.

use std::ops::Range;

use oxmpi_base::Result;

use super::distances;
use crate::reducer::{Merge, Reducer};
use crate::team::Team;
use crate::view::View;

/// Maps the ranks, in order, onto a power of two of virtual ranks. The first few of those stand for
/// a pair of ranks, of which the lower hands its terms to the higher, which alone is active.
#[derive(Clone, Copy)]
pub(super) struct Fold {
    /// The number of virtual ranks.
    pub(super) size: usize,
    pairs: usize,
}

impl Fold {
    #[inline]
    pub(super) fn new(ranks: usize) -> Self {
        let size = 1 << ranks.ilog2();
        Self { size, pairs: ranks - size }
    }

    #[inline]
    pub(super) fn virtual_rank(self, rank: usize) -> usize {
        if rank < 2 * self.pairs { rank / 2 } else { rank - self.pairs }
    }

    /// The first rank of a virtual rank, or the number of ranks for the one after the last.
    #[inline]
    pub(super) fn first_rank(self, virtual_rank: usize) -> usize {
        virtual_rank + virtual_rank.min(self.pairs)
    }

    /// The rank that acts for a virtual rank.
    #[inline]
    pub(super) fn active_rank(self, virtual_rank: usize) -> usize {
        self.first_rank(virtual_rank + 1) - 1
    }

    /// The other rank of `rank`'s pair, if it is in one.
    #[inline]
    pub(super) fn paired_with(self, rank: usize) -> Option<usize> {
        (rank < 2 * self.pairs).then_some(rank ^ 1)
    }

    /// The rank that ends up with `slice`. Its virtual rank is the slice's number, bits reversed.
    pub(super) fn holder(self, slice: usize) -> usize {
        self.active_rank(slice.reverse_bits().unbounded_shr(usize::BITS - self.size.ilog2()))
    }
}

/// A vector in one slice for each virtual rank.
pub(super) struct Slices<'a> {
    /// Where partial results go, which may be where the terms are.
    pub(super) work: View<'a>,
    /// The element at which a slice begins.
    pub(super) start: &'a dyn Fn(usize) -> usize,
}

impl<'a> Slices<'a> {
    fn elements(&self, slices: &Range<usize>) -> Range<usize> {
        (self.start)(slices.start)..(self.start)(slices.end)
    }

    pub(super) fn span(&self, slices: Range<usize>) -> View<'a> {
        self.work.slice(self.elements(&slices))
    }
}

/// Reduces `terms` so that each active rank is left with one whole slice, and returns which.
///
/// Neighbours pair up first. So terms are combined in rank order, and the longest messages travel
/// the shortest way.
pub(super) async fn halve(
    team: &Team<'_>,
    reducer: &Reducer<'_>,
    terms: View<'_>,
    slices: &Slices<'_>,
) -> Result<Option<usize>> {
    let fold = Fold::new(team.size());
    let mut partial = terms;
    match fold.paired_with(team.rank) {
        Some(paired) if paired > team.rank => return team.send(paired, terms).await.map(|_| None),
        Some(paired) => {
            reducer.merge(team, Merge { from: paired, mine: terms, out: slices.work }).await?;
            partial = slices.work;
        }
        None if team.size() == 1 => slices.work.copy_from(terms),
        None => {}
    }
    let virtual_rank = fold.virtual_rank(team.rank);
    let mut held = 0..fold.size;
    for distance in distances(fold.size) {
        let middle = held.start.midpoint(held.end);
        let (low, high) = (held.start..middle, middle..held.end);
        let (kept, given) = if virtual_rank & distance == 0 { (low, high) } else { (high, low) };
        let partner = fold.active_rank(virtual_rank ^ distance);
        let mine = partial.slice(slices.elements(&kept));
        let merge = Merge { from: partner, mine, out: slices.span(kept.clone()) };
        reducer.exchange(team, (partner, partial.slice(slices.elements(&given))), merge).await?;
        (held, partial) = (kept, slices.work);
    }
    Ok(Some(held.start))
}
