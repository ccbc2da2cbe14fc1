//! How a communicator's ranks on one node lie in its caches, NUMA nodes and sockets.

use std::iter::repeat;

use oxmpi_base::Group;

use crate::board::{Board, Seats};
use crate::place::Place;

/// One rank's place in a forest over its node's ranks, which are numbered among themselves.
///
/// Ranks that share a cache form groups, the first ranks of those form groups within each NUMA node,
/// and so on outwards, until those that are left are few enough to be one group: the *top*.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Hierarchy {
    /// `None` for a rank of the top.
    pub(crate) parent: Option<usize>,
    /// The nearest first.
    pub(crate) children: Vec<usize>,
    pub(crate) top: Vec<usize>,
    /// The most ranks in an innermost group.
    pub(crate) width: usize,
    /// `None` unless there are several caches, and several ranks share each.
    pub(crate) butterfly: Option<Butterfly>,
    /// Each rank's seat at the node's board, if there is one.
    pub(crate) seats: Vec<u16>,
    /// The other ranks of this one's socket, and those of other sockets. Both are empty without a board.
    pub(crate) near: Readers,
    pub(crate) far: Readers,
}

/// One rank's part in combining the results of a node's innermost groups, and giving them to all.
///
/// The first few members of each group are its *leaders*, and all groups have as many. Leader `c` of
/// `n` fetches the results of the groups `c`, `c + n` and so on, each from another leader. So no cache
/// line is fetched by many caches, and no rank fetches many lines from afar.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Butterfly {
    /// This rank's group, in order.
    pub(crate) group: Vec<usize>,
    pub(crate) leaders: usize,
    /// Those that this rank exchanges its group's result with, in the order of their groups. Only a
    /// leader has any, and it may be among them.
    pub(crate) partners: Vec<usize>,
}

impl Butterfly {
    fn new(groups: &[&[usize]], me: usize, fan_in: usize) -> Option<Self> {
        let leaders = groups.iter().map(|group| group.len()).min()?.min(groups.len());
        if leaders < 2 || groups.len() > leaders * fan_in {
            return None;
        }
        let (index, group) = groups.iter().enumerate().find(|(_, group)| group.contains(&me))?;
        let partners = match group[..leaders].iter().position(|&rank| rank == me) {
            Some(leader) => groups[leader..].iter().step_by(leaders).collect(),
            None => Vec::new(),
        };
        let partners = partners.into_iter().map(|group| group[index % leaders]).collect();
        Some(Self { group: group.to_vec(), leaders, partners })
    }
}

/// Ranks that are posted to together. Their seats are worked out once, as they are many.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Readers {
    pub(crate) ranks: Vec<usize>,
    pub(crate) seats: Seats,
}

impl Hierarchy {
    pub(crate) fn new(local: &Group, me: usize, board: Option<&Board>, fan_in: usize) -> Self {
        let Some(board) = board else {
            return Self::of_places(&vec![Place::default(); local.size()], me, fan_in);
        };
        let seats: Vec<_> = local.iter().map(|rank| board.seat(rank) as u16).collect();
        let places: Vec<_> = seats.iter().map(|&seat| board.place(seat.into())).collect();
        let [near, far] = [true, false].map(|is_near| {
            let is_meant = |&rank: &usize| (places[rank].socket == places[me].socket) == is_near;
            let ranks = Vec::from_iter((0..places.len()).filter(|&it| it != me).filter(is_meant));
            Readers { seats: ranks.iter().map(|&rank| usize::from(seats[rank])).collect(), ranks }
        });
        Self { seats, near, far, ..Self::of_places(&places, me, fan_in) }
    }

    fn of_places(places: &[Place], me: usize, fan_in: usize) -> Self {
        let (mut parent, mut children, mut width) = (None, Vec::new(), None);
        let (mut top, mut butterfly) = (Vec::from_iter(0..places.len()), None);
        for shared_parts in [3, 2, 1].into_iter().chain(repeat(0)) {
            if top.len() <= fan_in {
                break;
            }
            let domain = |&rank: &usize| {
                let Place { socket, memory, cache } = places[rank];
                let mut parts = [socket, memory, cache];
                parts[shared_parts..].fill(0);
                parts
            };
            top.sort_by_key(domain);
            let groups: Vec<_> = top
                .chunk_by(|a, b| domain(a) == domain(b))
                .flat_map(|ranks| ranks.chunks(ranks.len().div_ceil(ranks.len().div_ceil(fan_in))))
                .collect();
            if shared_parts == 3 && places.iter().any(|&place| place != places[0]) {
                butterfly = Butterfly::new(&groups, me, fan_in);
            }
            let (mut leaders, mut widest) = (Vec::new(), 1);
            for group in groups {
                match group.iter().position(|&rank| rank == me) {
                    Some(0) => children.extend(&group[1..]),
                    Some(_) => parent = Some(group[0]),
                    None => {}
                }
                leaders.push(group[0]);
                widest = widest.max(group.len());
            }
            width = width.or(Some(widest).filter(|&widest| widest > 1));
            top = leaders;
            top.sort_unstable();
        }
        let width = width.unwrap_or(places.len().isqrt());
        let (seats, near, far) = Default::default();
        Self { parent, children, top, width, butterfly, seats, near, far }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two sockets, each of two NUMA nodes, each of two caches, each of four cores.
    fn place(core: usize) -> Place {
        let core = core as u16;
        Place { socket: core / 16, memory: core / 8, cache: core / 4 }
    }

    #[test]
    fn groups_follow_caches_and_then_numa_nodes_however_ranks_are_mapped() {
        let by_core: Vec<_> = (0..32).map(place).collect();
        let first = Hierarchy::of_places(&by_core, 0, 4);
        assert_eq!((first.children, first.top), (vec![1, 2, 3, 4], vec![0, 8, 16, 24]));
        assert_eq!(Hierarchy::of_places(&by_core, 0, 8).top, [0, 4, 8, 12, 16, 20, 24, 28]);

        let by_socket: Vec<_> = (0..32).map(|rank| place(rank % 2 * 16 + rank / 2)).collect();
        let second = Hierarchy::of_places(&by_socket, 1, 4);
        assert_eq!((second.children, second.top), (vec![3, 5, 7, 9], vec![0, 1, 16, 17]));
    }

    #[test]
    fn the_leaders_of_each_group_fetch_every_group_once_from_ranks_that_expect_them() {
        for (ranks, stride) in [(18, 1), (31, 1), (32, 1), (57, 13), (128, 1)] {
            let places: Vec<_> = (0..ranks).map(|rank| place(rank * stride % 32)).collect();
            let of = |me| Hierarchy::of_places(&places, me, 16).butterfly.unwrap();
            let all: Vec<_> = (0..ranks).map(of).collect();
            for (rank, it) in all.iter().enumerate() {
                assert!(it.partners.iter().all(|&partner| all[partner].partners.contains(&rank)));
                let fetched = it.group.iter().flat_map(|&member| &all[member].partners);
                let mut fetched = Vec::from_iter(fetched.flat_map(|&it| all[it].group.clone()));
                fetched.sort_unstable();
                assert!(fetched.into_iter().eq(0..ranks));
            }
        }
    }

    #[test]
    fn parents_and_children_agree_and_every_rank_is_under_the_top() {
        for (ranks, fan_in, stride) in [(1, 2, 1), (7, 2, 0), (32, 3, 1), (57, 4, 13), (128, 16, 0)]
        {
            let places: Vec<_> = (0..ranks).map(|rank| place(rank * stride % 32)).collect();
            let all: Vec<_> =
                (0..ranks).map(|me| Hierarchy::of_places(&places, me, fan_in)).collect();
            for (rank, it) in all.iter().enumerate() {
                assert!(
                    it.top.len() <= fan_in && (&it.top, it.width) == (&all[0].top, all[0].width)
                );
                assert_eq!(it.parent.is_none(), it.top.contains(&rank));
                assert!(it.parent.is_none_or(|up| up < rank && all[up].children.contains(&rank)));
                assert!(it.children.iter().all(|&child| all[child].parent == Some(rank)));
            }
        }
    }
}
