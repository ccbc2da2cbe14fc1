//! Alltoall, with equal or unequal blocks.

use oxmpi_base::Result;
use oxmpi_tuning::coll::Alltoall;

use super::distances;
use crate::batch::Batch;
use crate::parts::{Offsets, Parts, Row};
use crate::round::Round;
use crate::schedule::Schedule;
use crate::scratch::Scratch;
use crate::table::Case;
use crate::team::Team;

/// Equal blocks. Without `send`, they are in `recv`.
pub async fn run(team: Team<'_>, send: Option<Row<'_>>, recv: Row<'_>) -> Result<()> {
    let case = Case::new(&team, send.unwrap_or(recv).part(0).len());
    match case.alltoall() {
        Alltoall::Bruck => bruck(&team.relayed(), send.unwrap_or(recv), recv).await,
        Alltoall::Pairwise => {
            within(&team, send.map(Parts::Row), Parts::Row(recv), case.alltoall_peers()).await
        }
    }
}

/// The pairwise exchange of equal blocks, one partner at a time.
#[inline(always)]
pub fn one_by_one<'v>(
    team: &Team<'_>,
    send: Row<'v>,
    recv: Row<'v>,
) -> Schedule<impl FnMut(usize) -> Round<'v> + use<'v>> {
    let (rank, size, own_step) = (team.rank, team.size(), team.above(team.rank));
    Schedule(
        size - 1,
        #[inline(always)]
        move |round: usize| {
            let partner = partner(rank, size, round + usize::from(round >= own_step));
            Round::new((partner, send.part(partner)), (partner, recv.part(partner)))
        },
    )
}

/// Unequal blocks. Without `send`, they are in `recv`.
pub async fn uneven(team: Team<'_>, send: Option<Parts<'_>>, recv: Parts<'_>) -> Result<()> {
    within(&team, send, recv, team.most_peers()).await
}

async fn within(
    team: &Team<'_>,
    send: Option<Parts<'_>>,
    recv: Parts<'_>,
    at_once: usize,
) -> Result<()> {
    let partners = partners(team.rank, team.size()).filter(|&partner| partner != team.rank);
    match send {
        Some(send) => pairwise(team, partners, send, recv, at_once, true).await,
        None => swap(team, partners, recv, at_once).await,
    }
}

/// Between the groups of an intercommunicator, of which this one has `local_size` ranks.
pub async fn between_groups(
    team: Team<'_>,
    local_size: usize,
    send: Parts<'_>,
    recv: Parts<'_>,
) -> Result<()> {
    let partners = partners(team.rank, team.size().max(local_size));
    pairwise(
        &team,
        partners.filter(|&partner| partner < team.size()),
        send,
        recv,
        team.most_peers(),
        false,
    )
    .await
}

/// A round-robin tournament: in each step, two ranks name each other. All ranks take the steps in
/// order, so none waits on another that waits on it, however each batches them.
fn partners(rank: usize, size: usize) -> impl Iterator<Item = usize> + Clone {
    (0..size).map(move |step| partner(rank, size, step))
}

#[inline(always)]
fn partner(rank: usize, size: usize, step: usize) -> usize {
    if step < rank { step + size - rank } else { step - rank }
}

/// Whether a block needs a message. Sparse patterns are the common use of unequal blocks, and
/// their empty ones would cost a connection between every two ranks.
fn needs_message(team: &Team<'_>, len: usize) -> bool {
    len > 0 || team.signature().has_size()
}

async fn pairwise(
    team: &Team<'_>,
    partners: impl Iterator<Item = usize>,
    send: Parts<'_>,
    recv: Parts<'_>,
    at_once: usize,
    has_own_block: bool,
) -> Result<()> {
    let mut batch = Batch::new();
    for partner in partners {
        if batch.len() >= 2 * at_once {
            batch.finish().await?;
        }
        let (outgoing, incoming) = (send.part(partner), recv.part(partner));
        if needs_message(team, outgoing.len()) {
            batch.send_block(team, partner, outgoing);
        }
        if needs_message(team, incoming.len()) {
            batch.recv_block(team, partner, incoming);
        }
    }
    if has_own_block {
        recv.part(team.rank).copy_prefix(send.part(team.rank));
    }
    batch.finish().await
}

/// The pairwise exchange in place. Outgoing blocks are copied aside, a batch at a time.
async fn swap(
    team: &Team<'_>,
    partners: impl Iterator<Item = usize> + Clone,
    blocks: Parts<'_>,
    at_once: usize,
) -> Result<()> {
    let mut partners = partners.filter(|&partner| needs_message(team, blocks.part(partner).len()));
    let mut scratch = Scratch::new();
    loop {
        let (mut count, mut len) = (0, 0);
        for partner in partners.clone().take(at_once) {
            (count, len) = (count + 1, len + blocks.part(partner).len());
            if len >= team.tuning().alltoall_in_place_bytes {
                break;
            }
        }
        if count == 0 {
            return Ok(());
        }
        let (aside, mut at) = (scratch.bytes(team.pool(), len)?, 0);
        let mut batch = Batch::new();
        for partner in partners.by_ref().take(count) {
            let block = blocks.part(partner);
            let outgoing = aside.slice(at..at + block.len());
            at += block.len();
            outgoing.copy_from(block);
            batch.send_block(team, partner, outgoing);
            batch.recv_block(team, partner, block);
        }
        batch.finish().await?;
    }
}

/// Bruck's: a block hops once for each bit that is set in the distance that it has to go.
async fn bruck(team: &Team<'_>, send: Row<'_>, recv: Row<'_>) -> Result<()> {
    let (size, block) = (team.size(), send.part(0).len());
    let mut scratch = Scratch::new();
    // At most half of the blocks move in a round.
    let all =
        Row::new(scratch.bytes(team.pool(), (size + size / 2 * 2) * block)?, Offsets::of(block));
    let (outgoing, incoming) =
        (all.counted_from(size as isize), all.counted_from((size + size / 2) as isize));

    all.span(0..size - team.rank).copy_from(send.span(team.rank..size));
    all.span(size - team.rank..size).copy_from(send.span(0..team.rank));
    for distance in distances(size) {
        // Each run of moving blocks, and its place in the message.
        let runs = (distance..size).step_by(2 * distance).enumerate().map(|(index, start)| {
            let len = distance.min(size - start);
            (start..start + len, index * distance..index * distance + len)
        });
        let mut moving = 0;
        for (run, place) in runs.clone() {
            moving = place.end;
            outgoing.span(place).copy_from(all.span(run));
        }
        let (to, from) = (team.above(distance), team.below(distance));
        team.exchange((to, outgoing.span(0..moving)), (from, incoming.span(0..moving))).await?;
        runs.for_each(|(run, place)| all.span(run).copy_from(incoming.span(place)));
    }
    (0..size).for_each(|distance| recv.part(team.below(distance)).copy_prefix(all.part(distance)));
    Ok(())
}
