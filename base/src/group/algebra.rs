//! Groups made from groups, and comparisons between them.

use super::Group;
use crate::{Error, ErrorKind, Result};

/// How alike two groups or two communicators are, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Comparison {
    /// The same communicator, or groups with the same members in the same order.
    Identical,
    /// Different communicators with the same members in the same order.
    Congruent,
    /// The same members in another order.
    Similar,
    /// Different members.
    Unequal,
}

/// The ranks `first`, `first + stride` and so on, up to and including `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RankRange {
    /// The first rank.
    pub first: i64,
    /// The bound, which need not be a rank itself.
    pub last: i64,
    /// The step: not zero, and leading from `first` toward `last`.
    pub stride: i64,
}

impl Group {
    /// `MPI_Group_compare`.
    pub fn compare(&self, other: &Self) -> Comparison {
        if self == other {
            Comparison::Identical
        } else if self.size == other.size && self.is_subset_of(other) {
            Comparison::Similar
        } else {
            Comparison::Unequal
        }
    }

    /// Whether every member is also in `other`.
    pub fn is_subset_of(&self, other: &Self) -> bool {
        self == other || self.iter().all(|member| other.contains(member))
    }

    /// `MPI_Group_translate_ranks`: the rank in `other` of this group's member `rank`.
    pub fn translate(&self, rank: usize, other: &Self) -> Result<Option<usize>> {
        Ok(other.rank_of(self.get(rank).ok_or_else(|| self.no_such_rank(rank))?))
    }

    /// `MPI_Group_union`: these members, then the rest of `other`'s.
    pub fn union(&self, other: &Self) -> Self {
        self.iter().chain(other.iter().filter(|&member| !self.contains(member))).collect()
    }

    /// `MPI_Group_intersection`, in this group's order.
    pub fn intersection(&self, other: &Self) -> Self {
        self.iter().filter(|&member| other.contains(member)).collect()
    }

    /// `MPI_Group_difference`, in this group's order.
    pub fn difference(&self, other: &Self) -> Self {
        self.iter().filter(|&member| !other.contains(member)).collect()
    }

    /// `MPI_Group_incl`: the members `ranks`, in that order.
    pub fn include(&self, ranks: &[usize]) -> Result<Self> {
        self.mark(ranks)?;
        Ok(ranks.iter().map(|&rank| self.world_rank(rank)).collect())
    }

    /// `MPI_Group_excl`: all members but `ranks`.
    pub fn exclude(&self, ranks: &[usize]) -> Result<Self> {
        let named = self.mark(ranks)?;
        Ok(self
            .iter()
            .zip(named)
            .filter_map(|(member, named)| (!named).then_some(member))
            .collect())
    }

    /// `MPI_Group_range_incl`.
    pub fn include_ranges(&self, ranges: &[RankRange]) -> Result<Self> {
        self.include(&self.expand(ranges)?)
    }

    /// `MPI_Group_range_excl`.
    pub fn exclude_ranges(&self, ranges: &[RankRange]) -> Result<Self> {
        self.exclude(&self.expand(ranges)?)
    }

    /// For each member, whether `ranks` names it. They must be distinct members.
    fn mark(&self, ranks: &[usize]) -> Result<Vec<bool>> {
        let mut named = vec![false; self.size()];
        for &rank in ranks {
            let seen = named.get_mut(rank).ok_or_else(|| self.no_such_rank(rank))?;
            if std::mem::replace(seen, true) {
                let message = format!("rank {rank} is named twice: the ranks must be distinct");
                return Err(Error::new(ErrorKind::Rank, message));
            }
        }
        Ok(named)
    }

    fn expand(&self, ranges: &[RankRange]) -> Result<Vec<usize>> {
        let mut ranks = Vec::new();
        for &RankRange { first, last, stride } in ranges {
            let (span, step) = (i128::from(last) - i128::from(first), i128::from(stride));
            if step == 0 || span.signum() == -step.signum() {
                let message = format!("a stride of {stride} never leads from {first} to {last}");
                return Err(Error::new(ErrorKind::Argument, message));
            }
            for steps in 0..=span / step {
                let rank = i128::from(first) + steps * step;
                let member = usize::try_from(rank).ok().filter(|&rank| rank < self.size());
                ranks.push(member.ok_or_else(|| self.no_such_rank(rank))?);
            }
            // Some rank has been repeated by now, which the caller reports.
            if ranks.len() > self.size() {
                break;
            }
        }
        Ok(ranks)
    }

    fn no_such_rank(&self, rank: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Rank, format!("rank {rank} is not in a group of {}", self.size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(group: Result<Group>) -> Vec<u32> {
        group.unwrap().iter().collect()
    }

    /// Every ordered choice of up to four of six scattered world ranks.
    fn lists() -> Vec<Vec<u32>> {
        let mut lists = vec![vec![]];
        for next in 0.. {
            let Some(list) = lists.get(next).filter(|list| list.len() < 4).cloned() else { break };
            let unused = [0, 1, 2, 4, 6, i32::MAX as u32].into_iter().filter(|r| !list.contains(r));
            lists.extend(unused.map(|rank| [&list[..], &[rank]].concat()));
        }
        lists
    }

    #[test]
    fn groups_behave_as_their_lists_do() {
        let lists = lists();
        for (a, b) in lists.iter().flat_map(|a| lists.iter().step_by(7).map(move |b| (a, b))) {
            let [x, y] = [a, b].map(|list| list.iter().copied().collect::<Group>());
            let (both, only_a): (Vec<u32>, Vec<u32>) = a.iter().partition(|r| b.contains(r));
            let only_b: Vec<_> = b.iter().copied().filter(|r| !a.contains(r)).collect();
            assert_eq!(members(Ok(x.intersection(&y))), both);
            assert_eq!(members(Ok(x.difference(&y))), only_a);
            assert_eq!(members(Ok(x.union(&y))), [&a[..], &only_b].concat());
            let expected = match (a == b, only_a.len() + only_b.len()) {
                (true, _) => Comparison::Identical,
                (false, 0) => Comparison::Similar,
                (false, _) => Comparison::Unequal,
            };
            assert_eq!(x.compare(&y), expected);
            for (rank, member) in a.iter().enumerate() {
                assert_eq!(x.translate(rank, &y), Ok(b.iter().position(|r| r == member)));
            }
        }
    }

    #[test]
    fn ranges_run_either_way_and_need_not_reach_their_bound() {
        let group = Group::consecutive(10, 8);
        let range = |first, last, stride| RankRange { first, last, stride };
        let ranges = [range(7, 2, -3), range(0, 3, 2), range(5, 5, -9)];
        assert_eq!(members(group.include_ranges(&ranges)), [17, 14, 10, 12, 15]);
        assert_eq!(members(group.exclude_ranges(&ranges)), [11, 13, 16]);
        for (bad, kind) in [
            (range(0, 3, 0), ErrorKind::Argument),
            (range(3, 0, 1), ErrorKind::Argument),
            (range(0, i64::MAX, 1), ErrorKind::Rank),
            (range(7, 7, 1), ErrorKind::Rank),
        ] {
            assert_eq!(group.include_ranges(&[ranges[0], bad]).unwrap_err().kind(), kind);
        }
    }
}
