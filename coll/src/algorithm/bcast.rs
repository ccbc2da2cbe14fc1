//! Broadcast.

use oxmpi_base::Result;

use super::{allgather, scatter, segments};
use crate::batch::Batch;
use crate::parts::Row;
use crate::scratch::Scratch;
use crate::table::{Bcast, Case};
use crate::team::Team;
use crate::tree::{Radix, Tree};
use crate::view::View;

pub async fn run(team: Team<'_>, data: View<'_>, root: usize) -> Result<()> {
    let Some(nodes) = team.nodes else { return flat(&team, data, root).await };
    let rooted = nodes.rooted(&team, root);
    if let Some(heads) = rooted.heads(&team) {
        flat(&heads, data, rooted.root).await?;
    }
    flat(&nodes.local(&team), data, rooted.head).await
}

pub(super) async fn flat(team: &Team<'_>, data: View<'_>, root: usize) -> Result<()> {
    let segment = match Case::new(team, data.len()).choose(team) {
        Bcast::Tree(radix) => return tree(team, data, root, radix).await,
        Bcast::ScatterAllgather => None,
        Bcast::Chain { segment } => Some(segment),
    };
    // Ranks may give different datatypes, so the data can be cut only as bytes.
    let mut scratch = Scratch::new();
    let packed = match data.as_bytes() {
        Some(bytes) => bytes,
        None => scratch.bytes(team.pool(), data.len())?,
    };
    if team.rank == root {
        packed.copy_from(data);
    }
    match segment {
        Some(segment) => chain(team, packed, root, segment).await?,
        None => scatter_allgather(team, packed, root).await?,
    }
    if team.rank != root {
        data.copy_from(packed);
    }
    Ok(())
}

pub async fn tree(team: &Team<'_>, data: View<'_>, root: usize, radix: Radix) -> Result<()> {
    let tree = Tree::new(team.rank, team.size(), root, radix);
    if let Some(parent) = tree.parent {
        team.recv(parent, data).await?;
    }
    if tree.is_leaf() {
        return Ok(());
    }
    let mut batch = Batch::new();
    for child in tree.farthest_first() {
        batch.send(team, child.start, data);
    }
    batch.finish().await
}

/// Van de Geijn's: no rank sends the data more than twice, however many there are.
async fn scatter_allgather(team: &Team<'_>, bytes: View<'_>, root: usize) -> Result<()> {
    let row = Row::dividing(bytes, team.size());
    scatter::spread(team, &Tree::new(team.rank, team.size(), root, Radix(2)), row).await?;
    allgather::bruck(team, row, Some(root)).await
}

/// A pipeline: each rank passes one segment on while it receives the next.
async fn chain(team: &Team<'_>, bytes: View<'_>, root: usize, segment: usize) -> Result<()> {
    let from = (team.rank != root).then(|| team.below(1));
    let to = Some(team.above(1)).filter(|&next| next != root);
    let mut held = None;
    for range in segments(bytes.count(), segment) {
        let segment = bytes.slice(range);
        team.step(to.zip(held), from.zip(Some(segment))).await?;
        held = Some(segment);
    }
    team.step(to.zip(held), None).await
}
