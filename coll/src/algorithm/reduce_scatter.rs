//! Reduce-scatter, with equal or unequal blocks.

use oxmpi_base::Result;
use oxmpi_tuning::coll::ReduceScatter;

use super::halving::{Fold, Slices, halve};
use super::{reduce, scatter};
use crate::batch::Batch;
use crate::parts::Row;
use crate::reducer::{Merge, Reducer};
use crate::scratch::Scratch;
use crate::table::Case;
use crate::team::Team;
use crate::tree::Tree;
use crate::view::View;

/// The `result` may be the first elements of the `terms`.
pub async fn run(
    team: Team<'_>,
    reducer: Reducer<'_>,
    terms: Row<'_>,
    result: View<'_>,
) -> Result<()> {
    let mut scratch = Scratch::new();
    let case = Case::new(&team, terms.all.len());
    match case.reduce_scatter() {
        ReduceScatter::Tree => {
            let radix = case.radix();
            let work = terms.over(scratch.like(team.pool(), terms.all)?);
            reduce::tree(&team, &reducer, terms.all, Some(work.all), 0, radix).await?;
            scatter::spread(&team, &Tree::new(team.rank, team.size(), 0, radix), work).await?;
            result.copy_from(work.part(team.rank));
        }
        ReduceScatter::Halving => {
            let work = terms.over(scratch.like(team.pool(), terms.all)?);
            halving(&team, &reducer, terms.all, work, result).await?;
        }
        ReduceScatter::Pairwise => {
            // In place, the result would overwrite terms that are still being sent.
            let out =
                if result.is(terms.all) { scratch.like(team.pool(), result)? } else { result };
            pairwise(&team, &reducer, terms, out).await?;
            result.copy_from(out);
        }
    }
    Ok(())
}

/// Recursive halving, and one more step that takes each block to its owner.
async fn halving(
    team: &Team<'_>,
    reducer: &Reducer<'_>,
    terms: View<'_>,
    work: Row<'_>,
    result: View<'_>,
) -> Result<()> {
    let fold = Fold::new(team.size());
    let slices = Slices { work: work.all, start: &|slice| work.start(fold.first_rank(slice)) };
    let held = halve(team, reducer, terms, &slices).await?;

    let mut batch = Batch::new();
    let owners = held.map_or(0..0, |slice| fold.first_rank(slice)..fold.first_rank(slice + 1));
    for owner in owners.filter(|&owner| owner != team.rank) {
        batch.send(team, owner, work.part(owner));
    }
    match fold.holder(fold.virtual_rank(team.rank)) {
        holder if holder == team.rank => result.copy_from(work.part(team.rank)),
        holder => batch.recv(team, holder, result),
    }
    batch.finish().await
}

/// Each rank sends every other its terms, so each byte moves once. Of the terms, `out` may overlap
/// only this rank's own part, and then is that part.
pub(super) async fn pairwise(
    team: &Team<'_>,
    reducer: &Reducer<'_>,
    terms: Row<'_>,
    out: View<'_>,
) -> Result<()> {
    let mut sends = Batch::new();
    for distance in 1..team.size() {
        sends.send(team, team.above(distance), terms.part(team.above(distance)));
    }
    let mut mine = terms.part(team.rank);
    for distance in 1..team.size() {
        // Going round the ring spreads the load. To keep rank order, turn back at rank 0.
        let round = distance <= team.rank || reducer.is_commutative();
        let from = if round { team.below(distance) } else { distance };
        reducer.merge(team, Merge { from, mine, out }).await?;
        mine = out;
    }
    out.copy_from(mine);
    sends.finish().await
}
