//! How a communicator's ranks lie across nodes.

use std::collections::HashMap;
use std::ops::Range;

use oxmpi_base::Group;

use crate::communicator::Communicator;
use crate::parts::Cuts;
use crate::team::Team;

/// A layout with two levels: several nodes, and several ranks on at least one.
///
/// Nodes are numbered in the order of their lowest ranks, which are their leaders.
pub(crate) struct Nodes {
    /// The communicator's own ranks, node by node. It takes no memory if that is rank order.
    order: Group,
    /// Each node's first position in `order`, and then the end.
    starts: Vec<usize>,
    node: usize,
    local_rank: usize,
    neighbours: Group,
    leaders: Group,
    /// The ranks with this one's place on each node, if all nodes have as many.
    rail: Option<Group>,
}

/// The two levels of a call with a root, which stands in for the leader of its node.
pub(crate) struct Rooted {
    /// The rank that leads this node, among its ranks.
    pub(crate) head: usize,
    /// The root's node.
    pub(crate) root: usize,
    heads: Option<Group>,
    node: usize,
}

impl Nodes {
    #[inline]
    pub(crate) fn of(comm: &Communicator) -> Option<&Self> {
        if comm.peers().size() <= 2 || comm.is_inter() {
            return None;
        }
        comm.nodes.get_or_init(|| Self::survey(comm).map(Box::new)).as_deref()
    }

    #[cold]
    fn survey(comm: &Communicator) -> Option<Self> {
        let group = comm.group();
        let host = |rank| comm.workspace().node_of(group.world_rank(rank));
        if (1..group.size()).all(|rank| host(rank) == host(0)) {
            return None;
        }
        let mut numbers = HashMap::new();
        let mut sizes = Vec::new();
        let mut previous = None;
        let mut number = |rank| {
            let (host, next) = (host(rank), numbers.len());
            let known = previous.filter(|&(last, _)| last == host);
            let node = known.map_or_else(|| *numbers.entry(host).or_insert(next), |(_, node)| node);
            previous = Some((host, node));
            node
        };
        for rank in 0..group.size() {
            let node = number(rank);
            sizes.resize(sizes.len().max(node + 1), 0);
            sizes[node] += 1;
        }
        if sizes.len() == group.size() {
            return None;
        }

        let starts = Cuts::list(sizes.iter().copied());
        let (mut order, mut next) = (vec![0; group.size()], starts.clone());
        for rank in 0..group.size() {
            let position = &mut next[number(rank)];
            order[*position] = rank as u32;
            *position += 1;
        }

        let node = number(comm.rank());
        let here = &order[starts[node]..starts[node + 1]];
        let local_rank = here.partition_point(|&rank| (rank as usize) < comm.rank());
        let world_rank = |&rank: &u32| group.world_rank(rank as usize);
        let across = |place| {
            starts[..sizes.len()].iter().map(|start| world_rank(&order[start + place])).collect()
        };
        Some(Self {
            node,
            local_rank,
            neighbours: here.iter().map(world_rank).collect(),
            leaders: across(0),
            rail: sizes.iter().all(|&size| size == here.len()).then(|| across(local_rank)),
            order: order.into_iter().collect(),
            starts,
        })
    }

    /// Whether each node holds a range of ranks, so that reducing by node keeps rank order.
    pub(crate) fn is_consecutive(&self) -> bool {
        self.order == Group::consecutive(0, self.order.size() as u32)
    }

    /// The communicator's ranks, node by node.
    pub(crate) fn order(&self) -> &Group {
        &self.order
    }

    /// This rank's position in [`order`](Self::order).
    pub(crate) fn position(&self) -> usize {
        self.here().start + self.local_rank
    }

    /// The positions of this node's ranks.
    pub(crate) fn here(&self) -> Range<usize> {
        self.starts[self.node]..self.starts[self.node + 1]
    }

    /// Each node's first position, and then the end.
    pub(crate) fn starts(&self) -> &[usize] {
        &self.starts
    }

    /// The ranks of this node.
    pub(crate) fn local<'a>(&'a self, team: &Team<'a>) -> Team<'a> {
        team.among(&self.neighbours, self.local_rank)
    }

    /// The leaders, if this rank is one.
    pub(crate) fn leaders<'a>(&'a self, team: &Team<'a>) -> Option<Team<'a>> {
        (self.local_rank == 0).then(|| team.among(&self.leaders, self.node))
    }

    /// The ranks with this one's place on each node, if all nodes have as many.
    pub(crate) fn rail<'a>(&'a self, team: &Team<'a>) -> Option<Team<'a>> {
        self.rail.as_ref().map(|rail| team.among(rail, self.node))
    }

    pub(crate) fn rooted(&self, team: &Team<'_>, root: usize) -> Rooted {
        let position = self.order.rank_of(root as u32).expect("the root has been checked");
        let root_node = self.starts.partition_point(|&start| start <= position) - 1;
        let place = position - self.starts[root_node];
        let head = if root_node == self.node { place } else { 0 };
        let heads = (self.local_rank == head).then(|| {
            if place == 0 {
                return self.leaders.clone();
            }
            let leaders = self.leaders.iter().enumerate();
            leaders
                .map(
                    |(node, leader)| if node == root_node { team.world_rank(root) } else { leader },
                )
                .collect()
        });
        Rooted { head, root: root_node, heads, node: self.node }
    }
}

impl Rooted {
    /// The ranks that lead their nodes, if this is one.
    pub(crate) fn heads<'a>(&'a self, team: &Team<'a>) -> Option<Team<'a>> {
        self.heads.as_ref().map(|heads| team.among(heads, self.node))
    }
}
