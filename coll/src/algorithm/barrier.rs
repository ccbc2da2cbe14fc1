//! Barrier.

use oxmpi_base::Result;

use super::{allgather, bcast, doublings};
use crate::parts::Parts;
use crate::rounds::{Round, Rounds};
use crate::table::{Barrier, Bcast, Case};
use crate::team::Team;
use crate::tree::{Radix, Tree};
use crate::view::View;

pub async fn run(team: Team<'_>) -> Result<()> {
    let Some(nodes) = team.nodes else { return flat(&team).await };
    let local = nodes.local(&team);
    let radix = radix(&local);
    arrive(&local, radix).await?;
    if let Some(leaders) = nodes.leaders(&team) {
        flat(&leaders).await?;
    }
    bcast::tree(&local, View::EMPTY, 0, radix).await
}

async fn flat(team: &Team<'_>) -> Result<()> {
    match Case::new(team, 0).choose(team) {
        Barrier::Dissemination => dissemination(*team).play(*team, None).await,
        Barrier::Direct => allgather::direct(team, View::EMPTY, Parts::Repeated(View::EMPTY)).await,
        Barrier::Tree(radix) => {
            arrive(team, radix).await?;
            bcast::tree(team, View::EMPTY, 0, radix).await
        }
    }
}

/// Each round doubles the number of ranks that each has heard from, at first hand or not.
#[inline(always)]
pub fn dissemination<'a>(team: Team<'a>) -> Rounds<impl FnMut(usize) -> Round<'a>> {
    Rounds(
        doublings(team.size()),
        #[inline(always)]
        move |round: usize| Round::signal(team.above(1 << round), team.below(1 << round)),
    )
}

/// The radix that suits messages without data.
pub(super) fn radix(team: &Team<'_>) -> Radix {
    match Case::new(team, 0).choose(team) {
        Bcast::Tree(radix) => radix,
        Bcast::ScatterAllgather | Bcast::Chain { .. } => Radix(2),
    }
}

/// Ends on rank 0 once every rank has arrived.
pub(super) async fn arrive(team: &Team<'_>, radix: Radix) -> Result<()> {
    let tree = Tree::new(team.rank, team.size(), 0, radix);
    for child in tree.nearest_first() {
        team.recv(child.start, View::EMPTY).await?;
    }
    if let Some(parent) = tree.parent {
        team.send(parent, View::EMPTY).await?;
    }
    Ok(())
}
