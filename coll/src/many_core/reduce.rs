//! Reduce and allreduce, for commutative operations, and barrier, which reduces nothing.
//!
//! Every rank gets the same bits: an element is either computed once and copied, or computed from
//! the same operands in the same order.

use std::iter::once;

use oxmpi_base::Result;

use super::bcast::spread;
use super::posts::Posts;
use super::site::Site;
use crate::algorithm::{allreduce, barrier, reduce};
use crate::batch::Batch;
use crate::hierarchy::Butterfly;
use crate::parts::{Offsets, Row};
use crate::reducer::Reducer;
use crate::scratch::Scratch;
use crate::team::Team;
use crate::view::View;

// The steps.
const UP: usize = 0;
const ACROSS: usize = 1;
const DOWN: usize = 2;
const FROM_NODES: usize = 3;

/// Room for what a rank posts in each step within its node. A diverted post needs it until the call's end.
type Partials<'v> = [View<'v>; 3];

/// Combines operands that may come as packed bytes.
#[derive(Clone, Copy)]
pub(super) struct Combiner<'v> {
    /// `None` in a barrier.
    reducer: Option<Reducer<'v>>,
    /// Where an operation that has no kernel is given an operand as elements.
    spare: View<'v>,
}

impl<'v> Combiner<'v> {
    const NOTHING: Self = Self { reducer: None, spare: View::EMPTY };

    /// For operands of up to as many elements as `model`.
    #[inline]
    pub(super) fn new<'a>(
        team: &Team<'a>,
        reducer: Reducer<'v>,
        scratch: &'v mut Scratch<'a>,
        model: View<'v>,
    ) -> Result<Self> {
        let spare = match reducer.kernel() {
            Some(_) => View::EMPTY,
            None => scratch.like(team.pool(), model)?,
        };
        Ok(Self { reducer: Some(reducer), spare })
    }

    #[inline]
    fn add(self, out: View<'_>, operand: View<'_>) {
        let Some(reducer) = self.reducer else { return };
        if reducer.kernel().is_some() {
            return reducer.apply(operand, out);
        }
        let elements = self.spare.slice(0..out.count());
        elements.copy_from(operand);
        reducer.apply(elements, out);
    }

    /// What leaves in `out` the combination of all the operands that it is given.
    #[inline]
    pub(super) fn summing(self, out: View<'v>) -> impl FnMut(usize, View<'_>) {
        let mut is_first = true;
        move |_, operand| match std::mem::take(&mut is_first) {
            true => out.copy_from(operand),
            false => self.add(out, operand),
        }
    }
}

pub(crate) fn barrier(site: Site<'_>) -> impl Future<Output = Result<()>> {
    to_all(site, None, View::EMPTY, View::EMPTY)
}

/// The `result` may be where the `terms` are.
pub(crate) fn allreduce<'a>(
    site: Site<'a>,
    reducer: Reducer<'a>,
    terms: View<'a>,
    result: View<'a>,
) -> impl Future<Output = Result<()>> {
    to_all(site, Some(reducer), terms, result)
}

async fn to_all(
    site: Site<'_>,
    reducer: Option<Reducer<'_>>,
    terms: View<'_>,
    result: View<'_>,
) -> Result<()> {
    let Site { team, nodes, .. } = site;
    let (mut spare, mut scratch) = (Scratch::new(), [(); 3].map(|()| Scratch::new()));
    let combiner = match reducer {
        Some(reducer) => Combiner::new(&team, reducer, &mut spare, terms)?,
        None => Combiner::NOTHING,
    };
    let [first, second, third] = scratch.each_mut().map(|it| it.like(team.pool(), terms));
    let partials = [first?, second?, third?];
    if nodes.count() > 1 {
        return Box::pin(across_nodes(&site, combiner, terms, partials, result)).await;
    }
    let mut posts = Posts::new(&site);
    within_node(&site, &mut posts, combiner, terms, partials, result).await?;
    posts.finish().await
}

async fn across_nodes(
    site: &Site<'_>,
    combiner: Combiner<'_>,
    terms: View<'_>,
    partials: Partials<'_>,
    result: View<'_>,
) -> Result<()> {
    let Site { team, nodes, .. } = *site;
    let (mut ours, mut theirs) = (Scratch::new(), Scratch::new());
    let (served, len) = (site.served(), terms.len());
    if !site.is_direct(len) {
        let mut posts = Posts::new(site);
        to_one(site, &mut posts, combiner, terms, partials[0], result, 0).await?;
        match (team.leaders(nodes), combiner.reducer) {
            (Some(leaders), Some(reducer)) => {
                allreduce::flat(&leaders, &reducer, result, result).await?;
            }
            (Some(leaders), None) => barrier::flat(&leaders).await?,
            (None, _) => {}
        }
        spread(site, &mut posts, result, 0).await?;
        return posts.finish().await;
    }
    let ours = ours.like(team.pool(), terms)?;
    let theirs = Row::new(theirs.bytes(team.pool(), served.len() * len)?, Offsets::of(len));
    let mut posts = Posts::new(site);
    within_node(site, &mut posts, combiner, terms, partials, ours).await?;

    let mut batch = Batch::new();
    for (index, node) in served.enumerate() {
        if node == nodes.node {
            theirs.part(index).copy_from(ours);
        } else {
            batch.send(&team, site.counterpart(node), ours);
            batch.recv(&team, site.counterpart(node), theirs.part(index));
        }
    }
    batch.finish().await?;

    // One rank combines the nodes' results in node order, as nodes' hierarchies may differ.
    let agents = site.agents();
    if nodes.local_rank == 0 {
        let mut sum = combiner.summing(result);
        let bytes = |agent| 0..agents.of(agent).len() * len;
        let take = |agent, all: View<'_>| {
            let results = Row::new(all, Offsets::of(len));
            (0..agents.of(agent).len()).for_each(|index| sum(agent, results.part(index)));
        };
        posts.read_each(FROM_NODES, agents.holders(), theirs.all, bytes, take).await?;
    } else if !site.served().is_empty() {
        posts.post(FROM_NODES, once(0), theirs.all).await;
    }
    spread(site, &mut posts, result, 0).await?;
    posts.finish().await
}

/// Only the root has a `result`, which may be where its `terms` are.
pub(crate) async fn reduce(
    site: Site<'_>,
    reducer: Reducer<'_>,
    terms: View<'_>,
    result: Option<View<'_>>,
    root: usize,
) -> Result<()> {
    let Site { team, nodes, .. } = site;
    let (mut spare, mut partial, mut ours) = (Scratch::new(), Scratch::new(), Scratch::new());
    let combiner = Combiner::new(&team, reducer, &mut spare, terms)?;
    let partial = partial.like(team.pool(), terms)?;
    let ours = result.map_or_else(|| ours.like(team.pool(), terms), Ok)?;
    let mut posts = Posts::new(&site);
    if nodes.count() == 1 {
        to_one(&site, &mut posts, combiner, terms, partial, ours, root).await?;
        return posts.finish().await;
    }
    let rooted = nodes.rooted(root, team.world_rank(root));
    to_one(&site, &mut posts, combiner, terms, partial, ours, rooted.leader).await?;
    if let Some(leaders) = team.rooted_leaders(&rooted) {
        Box::pin(reduce::flat(&leaders, &reducer, ours, Some(ours), rooted.root)).await?;
    }
    posts.finish().await
}

/// Gives every rank of this node the `result` of the node's terms.
async fn within_node<'a>(
    site: &Site<'_>,
    posts: &mut Posts<'a>,
    combiner: Combiner<'a>,
    terms: View<'a>,
    partials: Partials<'a>,
    result: View<'a>,
) -> Result<()> {
    let (hierarchy, partial) = (site.hierarchy, partials[0]);
    if let Some(butterfly) = &hierarchy.butterfly {
        partial.copy_from(terms);
        return by_butterfly(butterfly, posts, combiner, partials, result).await;
    }
    let top = hierarchy.top.iter().copied();
    ascend(site, posts, combiner, terms, partial, top.clone()).await?;
    match hierarchy.parent {
        Some(parent) => posts.read(DOWN, parent, result).await?,
        None => {
            posts.read_each(UP, top, partial, |_| 0..terms.len(), combiner.summing(result)).await?;
        }
    }
    posts.post(DOWN, hierarchy.children.iter().copied(), result).await;
    Ok(())
}

/// The same where caches are shared, from the terms in the first of the partials.
async fn by_butterfly<'a>(
    Butterfly { group, leaders, partners }: &Butterfly,
    posts: &mut Posts<'a>,
    combiner: Combiner<'a>,
    [terms, of_group, of_partners]: Partials<'a>,
    result: View<'a>,
) -> Result<()> {
    let [group, leaders, partners] =
        [&group[..], &group[..*leaders], partners].map(|ranks| ranks.iter().copied());
    let whole = |_| 0..terms.len();
    posts.post(UP, leaders.clone(), terms).await;
    if partners.len() > 0 {
        posts.read_each(UP, group.clone(), terms, whole, combiner.summing(of_group)).await?;
        posts.post(ACROSS, partners.clone(), of_group).await;
        posts.read_each(ACROSS, partners, of_group, whole, combiner.summing(of_partners)).await?;
        posts.post(DOWN, group, of_partners).await;
    }
    posts.read_each(DOWN, leaders, of_partners, whole, combiner.summing(result)).await
}

/// Gives this node's rank `root` the `result` of the node's terms.
async fn to_one<'a>(
    site: &Site<'_>,
    posts: &mut Posts<'a>,
    combiner: Combiner<'a>,
    terms: View<'a>,
    partial: View<'a>,
    result: View<'a>,
    root: usize,
) -> Result<()> {
    ascend(site, posts, combiner, terms, partial, once(root)).await?;
    if posts.local.rank == root {
        let top = site.hierarchy.top.iter().copied();
        posts.read_each(UP, top, partial, |_| 0..terms.len(), combiner.summing(result)).await?;
    }
    Ok(())
}

/// Posts the `partial` result of this rank and all below it: for its parent, or else for `readers`.
async fn ascend<'a>(
    site: &Site<'_>,
    posts: &mut Posts<'a>,
    combiner: Combiner<'_>,
    terms: View<'_>,
    partial: View<'a>,
    readers: impl Iterator<Item = usize> + Clone,
) -> Result<()> {
    partial.copy_from(terms);
    let children = site.hierarchy.children.iter().copied();
    let add = |_, operand: View<'_>| combiner.add(partial, operand);
    posts.read_each(UP, children, View::EMPTY, |_| 0..terms.len(), add).await?;
    match site.hierarchy.parent {
        Some(parent) => posts.post(UP, once(parent), partial).await,
        None => posts.post(UP, readers, partial).await,
    }
    Ok(())
}
