//! Allreduce. The `result` may be where the `terms` are.
//!
//! Every rank gets the same bits: an element is either computed once and copied, or computed from
//! the same operands in the same order.

use oxmpi_base::Result;
use oxmpi_btl::Combine;
use oxmpi_tuning::coll::{Allreduce, Leaders};

use super::halving::{Fold, Slices, halve};
use super::{allgather, bcast, distances, reduce, reduce_scatter};
use crate::batch::Batch;
use crate::parts::{Offsets, Row};
use crate::reducer::{DoubleBuffer, Merge, Reducer};
use crate::schedule::Schedule;
use crate::scratch::Scratch;
use crate::table::Case;
use crate::team::Team;
use crate::view::View;

pub async fn run(
    team: Team<'_>,
    reducer: Reducer<'_>,
    terms: View<'_>,
    result: View<'_>,
) -> Result<()> {
    let Some(nodes) = team.nodes.filter(|nodes| reducer.is_commutative() || nodes.is_consecutive())
    else {
        return flat(&team, &reducer, terms, result).await;
    };
    let local = team.on_node(nodes);
    if let Some(across) = team.same_local_rank(nodes)
        && Case::new(&local, terms.len()).allreduce_leaders() == Leaders::All
    {
        let row = Row::dividing(result, local.size());
        let share = row.part(local.rank);
        reduce_scatter::pairwise(&local, &reducer, Row::dividing(terms, local.size()), share)
            .await?;
        flat(&across, &reducer, share, share).await?;
        return allgather::flat(&local, row).await;
    }
    reduce::flat(&local, &reducer, terms, Some(result), 0).await?;
    if let Some(leaders) = team.leaders(nodes) {
        flat(&leaders, &reducer, result, result).await?;
    }
    bcast::flat(&local, result, 0).await
}

pub async fn flat(
    team: &Team<'_>,
    reducer: &Reducer<'_>,
    terms: View<'_>,
    result: View<'_>,
) -> Result<()> {
    let case = Case::new(team, terms.len());
    match case.allreduce(reducer.is_commutative()) {
        Allreduce::Doubling => doubling(*team, *reducer, terms, result).await,
        Allreduce::Direct => direct(team, reducer, terms, result).await,
        Allreduce::Tree => {
            let radix = case.radix();
            reduce::tree(team, reducer, terms, Some(result), 0, radix).await?;
            bcast::tree(team, result, 0, radix).await
        }
        Allreduce::Rabenseifner => rabenseifner(team, reducer, terms, result).await,
        Allreduce::Ring => ring(team, reducer, terms, result).await,
        Allreduce::Pairwise => {
            let (terms, row) =
                (Row::dividing(terms, team.size()), Row::dividing(result, team.size()));
            reduce_scatter::pairwise(team, reducer, terms, row.part(team.rank)).await?;
            allgather::flat(team, row).await
        }
    }
}

/// In one round: every rank gets all the terms, and combines them from the last to the first.
async fn direct(
    team: &Team<'_>,
    reducer: &Reducer<'_>,
    terms: View<'_>,
    result: View<'_>,
) -> Result<()> {
    let (mut aside, mut scratch) = (Scratch::new(), Scratch::new());
    let mine = if terms.is(result) { aside.like(team.pool(), terms)? } else { terms };
    mine.copy_from(terms);
    let theirs = scratch.like(team.pool(), terms)?;
    let mut sends = Batch::new();
    (1..team.size()).for_each(|distance| sends.send(team, team.above(distance), mine));
    for from in (0..team.size()).rev() {
        let operand = if from == team.rank { mine } else { theirs };
        if from != team.rank {
            team.recv(from, theirs).await?;
        }
        if from == team.size() - 1 {
            result.copy_from(operand);
        } else {
            reducer.apply(operand, result);
        }
    }
    sends.finish().await
}

/// Recursive doubling: partners swap their whole partial results.
pub async fn doubling(
    team: Team<'_>,
    reducer: Reducer<'_>,
    terms: View<'_>,
    result: View<'_>,
) -> Result<()> {
    let fold = Fold::new(team.size());
    let paired = fold.paired_with(team.rank);
    if let Some(active) = paired.filter(|&paired| paired > team.rank) {
        team.send(active, terms).await?;
        return team.recv(active, result).await.map(drop);
    }
    let merges = fold.size.ilog2() + u32::from(paired.is_some());
    let mut scratch = Scratch::new();
    let mut partials = DoubleBuffer::new(&team, &mut scratch, terms, result, merges)?;
    if let Some(paired) = paired {
        reducer.merge(&team, partials.advance(paired)).await?;
    }
    for distance in distances(fold.size) {
        let merge = partials.advance(fold.active_rank(fold.virtual_rank(team.rank) ^ distance));
        reducer.exchange(&team, (merge.from, merge.mine), merge).await?;
    }
    if let Some(paired) = paired {
        team.send(paired, result).await?;
    }
    Ok(())
}

/// [`doubling`] with a kernel on a power of two of ranks. Its future is small enough for the allocator
/// to keep at hand. A short first send is made now, and travels while the future is being stored.
#[inline(always)]
pub fn doubling_evenly(
    team: Team<'_>,
    kernel: Combine,
    terms: View<'_>,
    result: View<'_>,
) -> impl Future<Output = Result<()>> {
    let has_sent = team.size() > 1 && team.try_send(team.rank ^ 1, terms);
    async move {
        let mut scratch = Scratch::new();
        let merges = team.size().ilog2();
        let mut partials = DoubleBuffer::new(&team, &mut scratch, terms, result, merges)?;
        for distance in distances(team.size()) {
            let merge = partials.advance(team.rank ^ distance);
            team.resume(merge.mutual(&team, kernel), has_sent && distance == 1).await?;
        }
        Ok(())
    }
}

/// The same as a plain loop, for a blocking call.
#[inline(always)]
pub fn doubling_blocking(
    call: &'static str,
    team: &Team<'_>,
    kernel: Combine,
    terms: View<'_>,
    result: View<'_>,
) -> Result<()> {
    let mut scratch = Scratch::new();
    let count = team.size().trailing_zeros();
    let mut partials = DoubleBuffer::new(team, &mut scratch, terms, result, count)?;
    let schedule = Schedule(
        count as usize,
        #[inline(always)]
        |round: usize| partials.advance(team.rank ^ (1 << round)).mutual(team, kernel),
    );
    schedule.run_blocking(call, team, None)
}

/// Rabenseifner's: recursive halving, and the same steps backwards to spread the slices.
async fn rabenseifner(
    team: &Team<'_>,
    reducer: &Reducer<'_>,
    terms: View<'_>,
    result: View<'_>,
) -> Result<()> {
    let fold = Fold::new(team.size());
    let offsets = Offsets::dividing(terms.count(), fold.size);
    let slices = Slices { work: result, start: &|slice| offsets.at(slice) };
    let Some(mut first) = halve(team, reducer, terms, &slices).await? else {
        return team.recv(team.rank + 1, result).await.map(drop);
    };
    for held in distances(fold.size) {
        let distance = fold.size / (2 * held);
        let partner = fold.active_rank(fold.virtual_rank(team.rank) ^ distance);
        let span = |first| slices.span(first..first + held);
        team.exchange((partner, span(first)), (partner, span(first ^ held))).await?;
        first &= !held;
    }
    if let Some(paired) = fold.paired_with(team.rank) {
        team.send(paired, result).await?;
    }
    Ok(())
}

/// Each slice goes round the ring twice: once to collect terms, and once to be copied.
async fn ring(
    team: &Team<'_>,
    reducer: &Reducer<'_>,
    terms: View<'_>,
    result: View<'_>,
) -> Result<()> {
    let (terms, row) = (Row::dividing(terms, team.size()), Row::dividing(result, team.size()));
    let mut held = terms.part(team.below(1));
    for step in 2..=team.size() {
        let slice = team.below(step);
        let merge = Merge { from: team.below(1), mine: terms.part(slice), out: row.part(slice) };
        reducer.exchange(team, (team.above(1), held), merge).await?;
        held = merge.out;
    }
    row.part(team.rank).copy_from(held);
    allgather::ring_of(team, row).await
}
