//! Recursive halving, and the fold that makes any number of ranks a power of two for it.

use std::ops::Range;

use oxmpi_base::Result;

use super::distances;
use crate::reducer::{Merge, Reducer};
use crate::team::Team;
use crate::view::View;

/// Seats the ranks, in order, on a power of two of seats. The first few seats take two ranks each,
/// of which the lower hands its terms to the higher and sits out.
#[derive(Clone, Copy)]
pub(super) struct Fold {
    pub(super) seats: usize,
    shared: usize,
}

impl Fold {
    #[inline]
    pub(super) fn new(size: usize) -> Self {
        let seats = 1 << size.ilog2();
        Self { seats, shared: size - seats }
    }

    #[inline]
    pub(super) fn seat_of(self, rank: usize) -> usize {
        if rank < 2 * self.shared { rank / 2 } else { rank - self.shared }
    }

    /// The first rank on `seat`, or the number of ranks for the seat after the last.
    #[inline]
    pub(super) fn first_on(self, seat: usize) -> usize {
        seat + seat.min(self.shared)
    }

    /// The rank that acts for `seat`.
    #[inline]
    pub(super) fn actor(self, seat: usize) -> usize {
        self.first_on(seat + 1) - 1
    }

    /// The rank that shares a seat with `rank`. It acts if it is the higher.
    #[inline]
    pub(super) fn mate(self, rank: usize) -> Option<usize> {
        (rank < 2 * self.shared).then_some(rank ^ 1)
    }

    /// The slice that a seat ends up with, and equally the seat that ends up with a slice.
    pub(super) fn slice_of(self, seat: usize) -> usize {
        seat.reverse_bits().unbounded_shr(usize::BITS - self.seats.ilog2())
    }

    /// The rank that ends up with `slice`.
    pub(super) fn holder(self, slice: usize) -> usize {
        self.actor(self.slice_of(slice))
    }
}

/// A vector in one slice for each seat.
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

/// Reduces `terms` so that each acting rank is left with one whole slice, and returns which.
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
    match fold.mate(team.rank) {
        Some(mate) if mate > team.rank => return team.send(mate, terms).await.map(|_| None),
        Some(mate) => {
            reducer.merge(team, Merge { from: mate, mine: terms, out: slices.work }).await?;
            partial = slices.work;
        }
        None if team.size() == 1 => slices.work.copy_from(terms),
        None => {}
    }
    let seat = fold.seat_of(team.rank);
    let mut held = 0..fold.seats;
    for distance in distances(fold.seats) {
        let middle = held.start.midpoint(held.end);
        let (low, high) = (held.start..middle, middle..held.end);
        let (kept, given) = if seat & distance == 0 { (low, high) } else { (high, low) };
        let partner = fold.actor(seat ^ distance);
        let mine = partial.slice(slices.elements(&kept));
        let merge = Merge { from: partner, mine, out: slices.span(kept.clone()) };
        reducer.exchange(team, (partner, partial.slice(slices.elements(&given))), merge).await?;
        (held, partial) = (kept, slices.work);
    }
    Ok(Some(held.start))
}
