//! Scatter.

use oxmpi_base::Result;

use super::gather::subtree_row;
use crate::batch::Batch;
use crate::parts::{Parts, Row};
use crate::scratch::Scratch;
use crate::table::{Case, Rooted, WINDOW};
use crate::team::Team;
use crate::tree::Tree;
use crate::view::View;

/// Only the root has a `row`. Its `own` block may be its part of that.
pub async fn run(team: Team<'_>, row: Option<Row<'_>>, own: View<'_>, root: usize) -> Result<()> {
    let radix = match (Case::new(&team, own.len()).choose(&team), row) {
        (Rooted::Tree(radix), _) => radix,
        (Rooted::Direct, Some(row)) => return direct(&team, Parts::Row(row), Some(own)).await,
        (Rooted::Direct, None) => return team.recv(root, own).await.map(drop),
    };
    let tree = Tree::new(team.rank, team.size(), root, radix);
    let mut scratch = Scratch::new();
    let row = match row {
        Some(row) => row,
        None => subtree_row(&team, &tree, &mut scratch, own)?,
    };
    spread(&team, &tree, row).await?;
    own.copy_from(row.part(team.rank));
    Ok(())
}

/// Moves each rank's part of `row` down the tree.
pub(super) async fn spread(team: &Team<'_>, tree: &Tree, row: Row<'_>) -> Result<()> {
    if let Some(parent) = tree.parent {
        team.recv(parent, row.span(tree.subtree())).await?;
    }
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
        if batch.len() >= WINDOW {
            batch.finish().await?;
        }
        batch.send_block(team, peer, parts.part(peer));
    }
    if let Some(own) = own {
        own.copy_from(parts.part(team.rank));
    }
    batch.finish().await
}
