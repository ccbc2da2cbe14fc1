//! Inclusive and exclusive scans. The `result` may be where the `terms` are.

use oxmpi_base::Result;
use oxmpi_tuning::coll::Scan;

use super::{distances, doublings, segments};
use crate::batch;
use crate::reducer::{DoubleBuffer, Merge, Reducer};
use crate::scratch::Scratch;
use crate::table::Case;
use crate::team::Team;
use crate::view::View;

/// Scans the ranks from `first` on, of which this is one.
pub async fn inclusive(
    team: Team<'_>,
    reducer: Reducer<'_>,
    terms: View<'_>,
    result: View<'_>,
    first: usize,
) -> Result<()> {
    match Case::new(&team, terms.len()).scan() {
        Scan::Doubling => doubling(&team, &reducer, terms, result, first).await,
        Scan::Chain => chain(&team, &reducer, terms, result, first).await,
    }
}

/// Moves the terms up one rank, and scans them there. Rank 0 has no result.
pub async fn exclusive(
    team: Team<'_>,
    reducer: Reducer<'_>,
    terms: View<'_>,
    result: Option<View<'_>>,
) -> Result<()> {
    let outgoing = higher(&team, 1).map(|to| (to, terms));
    let Some(result) = result else { return batch::step(&team, outgoing, None).await };
    let mut scratch = Scratch::new();
    let moved = if result.is(terms) { scratch.like(team.pool(), terms)? } else { result };
    batch::step(&team, outgoing, Some((team.rank - 1, moved))).await?;
    inclusive(team, reducer, moved, result, 1).await
}

fn higher(team: &Team<'_>, distance: usize) -> Option<usize> {
    Some(team.rank + distance).filter(|&rank| rank < team.size())
}

/// Hillis and Steele's: each round doubles the number of ranks that a partial result covers.
async fn doubling(
    team: &Team<'_>,
    reducer: &Reducer<'_>,
    terms: View<'_>,
    result: View<'_>,
    first: usize,
) -> Result<()> {
    let before = team.rank - first;
    let mut scratch = Scratch::new();
    let mut partials =
        DoubleBuffer::new(team, &mut scratch, terms, result, doublings(before + 1) as u32)?;
    for distance in distances(team.size() - first) {
        let partial = partials.current;
        let merge = (distance <= before).then(|| partials.advance(team.rank - distance));
        step(team, reducer, higher(team, distance), partial, merge).await?;
    }
    Ok(())
}

/// A pipeline: each rank passes one segment on while it combines the next.
async fn chain(
    team: &Team<'_>,
    reducer: &Reducer<'_>,
    terms: View<'_>,
    result: View<'_>,
    first: usize,
) -> Result<()> {
    let elements = (team.tuning().scan_chain_segment / terms.datatype().size().max(1)).max(1);
    let (mut to, mut held) = (None, View::EMPTY);
    for range in segments(terms.count(), elements) {
        let (mine, out) = (terms.slice(range.clone()), result.slice(range));
        let merge = (team.rank > first).then(|| Merge { from: team.rank - 1, mine, out });
        if merge.is_none() {
            out.copy_from(mine);
        }
        step(team, reducer, to, held, merge).await?;
        (to, held) = (higher(team, 1), out);
    }
    step(team, reducer, to, held, None).await
}

/// Sends `partial` if there is a rank to send it to, and merges if there is anything to merge.
async fn step(
    team: &Team<'_>,
    reducer: &Reducer<'_>,
    to: Option<usize>,
    partial: View<'_>,
    merge: Option<Merge<'_>>,
) -> Result<()> {
    match (to, merge) {
        (Some(to), Some(merge)) => reducer.exchange(team, (to, partial), merge).await,
        (Some(to), None) => team.send(to, partial).await.map(drop),
        (None, Some(merge)) => reducer.merge(team, merge).await,
        (None, None) => Ok(()),
    }
}
