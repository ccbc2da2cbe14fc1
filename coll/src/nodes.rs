//! How a communicator's ranks lie across nodes.

use std::collections::HashMap;
use std::ops::Range;

use oxmpi_base::Group;
use oxmpi_btl::Rank;

use crate::parts::Offsets;
use crate::workspace::Workspace;

/// A layout with two levels: several nodes, and several ranks on at least one.
///
/// Nodes are numbered in the order of their lowest ranks, which are their leaders.
pub(crate) struct Nodes {
    /// The communicator's own ranks, node by node. It takes no memory if that is rank order.
    order: Group,
    /// Each node's first position in `order`, and then the end.
    starts: Vec<usize>,
    pub(crate) node: usize,
    pub(crate) local_rank: usize,
    /// The ranks of this node.
    pub(crate) local: Group,
    pub(crate) leaders: Group,
    /// The ranks with this one's place on each node, if all nodes have as many.
    pub(crate) same_local_rank: Option<Group>,
}

/// The two levels of a call with a root, which stands in for the leader of its node.
pub(crate) struct Rooted {
    /// The rank that leads this node, among its ranks.
    pub(crate) leader: usize,
    /// The root's node.
    pub(crate) root: usize,
    /// The ranks that lead their nodes, if this is one.
    pub(crate) leaders: Option<Group>,
    pub(crate) node: usize,
}

impl Nodes {
    /// The layout of `group`, in which this process has `own_rank`, if it has two levels.
    #[cold]
    pub(crate) fn new(group: &Group, own_rank: usize, workspace: &Workspace) -> Option<Self> {
        let host = |rank| workspace.node_of(group.world_rank(rank));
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

        let starts = Offsets::list(sizes.iter().copied());
        let (mut order, mut next) = (vec![0; group.size()], starts.clone());
        for rank in 0..group.size() {
            let position = &mut next[number(rank)];
            order[*position] = rank as u32;
            *position += 1;
        }

        let node = number(own_rank);
        let here = &order[starts[node]..starts[node + 1]];
        let local_rank = here.partition_point(|&rank| (rank as usize) < own_rank);
        let world_rank = |&rank: &u32| group.world_rank(rank as usize);
        let across = |place| {
            starts[..sizes.len()].iter().map(|start| world_rank(&order[start + place])).collect()
        };
        Some(Self {
            node,
            local_rank,
            local: here.iter().map(world_rank).collect(),
            leaders: across(0),
            same_local_rank: sizes
                .iter()
                .all(|&size| size == here.len())
                .then(|| across(local_rank)),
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

    pub(crate) fn rooted(&self, root: usize, root_in_world: Rank) -> Rooted {
        let position = self.order.rank_of(root as u32).expect("the root has been checked");
        let root_node = self.starts.partition_point(|&start| start <= position) - 1;
        let place = position - self.starts[root_node];
        let leader = if root_node == self.node { place } else { 0 };
        let leaders = (self.local_rank == leader).then(|| {
            if place == 0 {
                return self.leaders.clone();
            }
            let leaders = self.leaders.iter().enumerate();
            leaders
                .map(|(node, leader)| if node == root_node { root_in_world } else { leader })
                .collect()
        });
        Rooted { leader, root: root_node, leaders, node: self.node }
    }
}
