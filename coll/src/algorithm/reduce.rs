//! Reduce.
//!
//! The root has a `result`, which may be where its `terms` are. Other ranks may offer one as room
//! to work in.

use oxmpi_base::Result;

use super::halving::{Fold, Slices, halve};
use crate::batch::Batch;
use crate::parts::Cuts;
use crate::reducer::{Merge, Reducer};
use crate::scratch::Scratch;
use crate::table::{Case, Reduce, WINDOW};
use crate::team::Team;
use crate::tree::{Radix, Tree};
use crate::view::View;

pub async fn run(
    team: Team<'_>,
    reducer: Reducer<'_>,
    terms: View<'_>,
    result: Option<View<'_>>,
    root: usize,
) -> Result<()> {
    let Some(nodes) = team.nodes.filter(|nodes| reducer.is_commutative() || nodes.is_consecutive())
    else {
        return flat(&team, &reducer, terms, result, root).await;
    };
    let (local, rooted) = (nodes.local(&team), nodes.rooted(&team, root));
    let Some(heads) = rooted.heads(&team) else {
        return flat(&local, &reducer, terms, result, rooted.head).await;
    };
    let mut scratch = Scratch::new();
    let partial = result.map_or_else(|| scratch.like(team.pool(), terms), Ok)?;
    flat(&local, &reducer, terms, Some(partial), rooted.head).await?;
    flat(&heads, &reducer, partial, Some(partial), rooted.root).await
}

pub(super) async fn flat(
    team: &Team<'_>,
    reducer: &Reducer<'_>,
    terms: View<'_>,
    result: Option<View<'_>>,
    root: usize,
) -> Result<()> {
    match Case::new(team, terms.len()).choose(team) {
        Reduce::Tree(radix) => tree(team, reducer, terms, result, root, radix).await,
        Reduce::Rabenseifner => rabenseifner(team, reducer, terms, result, root).await,
    }
}

pub async fn tree(
    team: &Team<'_>,
    reducer: &Reducer<'_>,
    terms: View<'_>,
    result: Option<View<'_>>,
    root: usize,
    radix: Radix,
) -> Result<()> {
    let tree = Tree::new(team.rank, team.size(), root, radix);
    if let (Some(parent), true) = (tree.parent, tree.is_leaf()) {
        return team.send(parent, terms).await.map(drop);
    }
    let mut scratch = Scratch::new();
    let out = result.map_or_else(|| scratch.like(team.pool(), terms), Ok)?;
    let mut mine = terms;
    for child in tree.nearest_first() {
        reducer.merge(team, Merge { from: child.start, mine, out }).await?;
        mine = out;
    }
    match tree.parent {
        Some(parent) => drop(team.send(parent, out).await?),
        None => out.copy_from(mine),
    }
    Ok(())
}

/// All ranks share the arithmetic by recursive halving, and send their slices to the root.
async fn rabenseifner(
    team: &Team<'_>,
    reducer: &Reducer<'_>,
    terms: View<'_>,
    result: Option<View<'_>>,
    root: usize,
) -> Result<()> {
    let fold = Fold::new(team.size());
    let cuts = Cuts::dividing(terms.count(), fold.seats);
    let mut scratch = Scratch::new();
    let work = result.map_or_else(|| scratch.like(team.pool(), terms), Ok)?;
    let slices = Slices { work, start: &|slice| cuts.at(slice) };
    let held = halve(team, reducer, terms, &slices).await?;

    let mut batch = Batch::new();
    if team.rank == root {
        for slice in (0..fold.seats).filter(|&slice| Some(slice) != held) {
            if batch.len() >= WINDOW {
                batch.finish().await?;
            }
            batch.recv(team, fold.holder(slice), slices.span(slice..slice + 1));
        }
    } else if let Some(slice) = held {
        batch.send(team, root, slices.span(slice..slice + 1));
    }
    batch.finish().await
}
