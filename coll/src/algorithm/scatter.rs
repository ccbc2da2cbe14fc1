//! Scatter.

use oxmpi_base::Result;
use oxmpi_tuning::coll::Rooted;

use super::gather::subtree_row;
use crate::batch::Batch;
use crate::parts::{Offsets, Parts, Row};
use crate::scratch::Scratch;
use crate::table::Case;
use crate::team::Team;
use crate::tree::Tree;
use crate::view::View;

/// Only the root has a `row`. Its `own` block may be its part of that.
pub async fn run(team: Team<'_>, row: Option<Row<'_>>, own: View<'_>, root: usize) -> Result<()> {
    let case = Case::new(&team, row.map_or(own.len(), |row| row.part(root).len()));
    match (case.gather(), row) {
        (Rooted::Tree, _) => {}
        (Rooted::Direct, Some(row)) => return direct(&team, Parts::Row(row), Some(own)).await,
        (Rooted::Direct, None) => return team.for_any_block().recv(root, own).await.map(drop),
    }
    let (mut team, tree) = (team.relayed(), Tree::new(team.rank, team.size(), root, case.radix()));
    let mut scratch = Scratch::new();
    let mut row = row.map_or_else(|| subtree_row(&team, &tree, &mut scratch, own), Ok)?;
    if let Some(parent) = tree.parent {
        let (ranks, len) = (tree.subtree(), team.for_any_block().recv(parent, row.all).await?);
        if tree.is_leaf() {
            return Ok(());
        }
        // The blocks may be shorter than this rank's room.
        let block = len / ranks.len();
        row = Row::new(row.all, Offsets::of(block)).counted_from(-(ranks.start as isize));
        team = team.signed(team.signature().size(block));
    }
    send_to_children(&team, &tree, row).await?;
    own.copy_prefix(row.part(team.rank));
    Ok(())
}

/// Moves each rank's part of `row` down the tree.
pub(super) async fn spread(team: &Team<'_>, tree: &Tree, row: Row<'_>) -> Result<()> {
    if let Some(parent) = tree.parent {
        team.recv(parent, row.span(tree.subtree())).await?;
    }
    send_to_children(team, tree, row).await
}

async fn send_to_children(team: &Team<'_>, tree: &Tree, row: Row<'_>) -> Result<()> {
    let mut batch = Batch::new();
    for child in tree.farthest_first() {
        batch.send(team, child.start, row.span(child));
    }
    batch.finish().await
}

/// Sends each member's block straight to it. The caller has its `own` if it is a member.
pub(super) async fn direct(team: &Team<'_>, parts: Parts<'_>, own: Option<View<'_>>) -> Result<()> {
    let mut batch = Batch::new();
    for peer in (0..team.size()).filter(|&peer| own.is_none() || peer != team.rank) {
        if batch.len() >= team.most_peers() {
            batch.finish().await?;
        }
        batch.send_block(team, peer, parts.part(peer));
    }
    if let Some(own) = own {
        own.copy_prefix(parts.part(team.rank));
    }
    batch.finish().await
}
