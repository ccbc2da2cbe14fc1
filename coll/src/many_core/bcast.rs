//! Broadcast.

use oxmpi_base::Result;

use super::posts::Posts;
use super::site::Site;
use crate::algorithm::bcast;
use crate::batch::Batch;
use crate::view::View;

/// The steps in which one rank's data spreads over its node, which are the last of any call. Other
/// sockets get a post of their own, so that half as many caches queue for each line.
const SPREAD: usize = 4;
const SPREAD_FAR: usize = 5;

pub(crate) async fn bcast(site: Site<'_>, data: View<'_>, root: usize) -> Result<()> {
    let Site { team, nodes, .. } = site;
    let mut posts = Posts::new(&site);
    let (source, place) = nodes.locate(root);
    if nodes.count() == 1 {
        spread(&site, &mut posts, data, place).await?;
    } else if !site.is_direct(data.len()) {
        let rooted = nodes.rooted(root, team.world_rank(root));
        if let Some(leaders) = team.rooted_leaders(&rooted) {
            Box::pin(bcast::flat(&leaders, data, rooted.root)).await?;
        }
        spread(&site, &mut posts, data, rooted.leader).await?;
    } else if nodes.node == source {
        spread(&site, &mut posts, data, place).await?;
        let mut sends = Batch::new();
        for node in site.served().filter(|&node| node != source) {
            sends.send(&team, site.counterpart(node), data);
        }
        sends.finish().await?;
    } else {
        let agent = site.agents().holder(source);
        if agent == nodes.local_rank {
            team.recv(site.counterpart(source), data).await?;
        }
        spread(&site, &mut posts, data, agent).await?;
    }
    posts.finish().await
}

/// Gives every rank of this node the `data` of its rank `root`.
pub(super) async fn spread<'a>(
    site: &Site<'_>,
    posts: &mut Posts<'a>,
    data: View<'a>,
    root: usize,
) -> Result<()> {
    let (local, hierarchy) = (posts.local, site.hierarchy);
    let is_flat = posts.has_board() && data.len() <= local.tuning().many_core_flat_bytes;
    let children = hierarchy.children.iter().copied();
    match (local.rank == root, is_flat) {
        (true, true) => {
            posts.post_to(SPREAD_FAR, &hierarchy.far, data).await;
            posts.post_to(SPREAD, &hierarchy.near, data).await;
        }
        (false, true) => {
            let is_far = hierarchy.far.seats.contains(posts.seat(root));
            posts.read(if is_far { SPREAD_FAR } else { SPREAD }, root, data).await?;
        }
        (true, false) => {
            posts.post(SPREAD, hierarchy.top.iter().copied().chain(children), data).await;
        }
        (false, false) => {
            posts.read(SPREAD, hierarchy.parent.unwrap_or(root), data).await?;
            posts.post(SPREAD, children.filter(|&child| child != root), data).await;
        }
    }
    Ok(())
}
