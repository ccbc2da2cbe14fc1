//! Groups of processes.

use std::fmt;

use oxmpi_btl::Rank;

use crate::{Comparison, Result, raw};

/// An ordered set of processes, from which a communicator can be made. No operation on it
/// communicates.
///
/// ```
/// # let universe = oxmpi::init()?;
/// # let world = universe.world();
/// let evens = world.group().include((0..world.size()).step_by(2))?;
/// if let Some(team) = world.create(&evens)? {
///     assert_eq!(team.rank(), world.rank() / 2);
/// }
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Group {
    pub(crate) members: raw::Group,
    /// This process's world rank.
    pub(crate) me: Rank,
}

impl Group {
    /// The number of members.
    pub fn size(&self) -> usize {
        self.members.size()
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Option<usize> {
        self.members.rank_of(self.me)
    }

    /// The rank in `other` of this group's member `rank`, if it is a member there too.
    pub fn translate(&self, rank: usize, other: &Self) -> Result<Option<usize>> {
        self.members.translate(rank, &other.members)
    }

    /// How alike two groups are.
    pub fn compare(&self, other: &Self) -> Comparison {
        self.members.compare(&other.members)
    }

    /// These members, and then the rest of `other`'s.
    pub fn union(&self, other: &Self) -> Self {
        self.with(self.members.union(&other.members))
    }

    /// Those of these members that are in `other`.
    pub fn intersection(&self, other: &Self) -> Self {
        self.with(self.members.intersection(&other.members))
    }

    /// Those of these members that are not in `other`.
    pub fn difference(&self, other: &Self) -> Self {
        self.with(self.members.difference(&other.members))
    }

    /// The members `ranks`, in that order. They must be distinct.
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        Ok(self.with(self.members.include(&self.listed(ranks))?))
    }

    /// All members but `ranks`, which must be distinct.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        Ok(self.with(self.members.exclude(&self.listed(ranks))?))
    }

    /// One rank too many is enough to show that a list is wrong, even an endless one.
    fn listed(&self, ranks: impl IntoIterator<Item = usize>) -> Vec<usize> {
        ranks.into_iter().take(self.size() + 1).collect()
    }

    fn with(&self, members: raw::Group) -> Self {
        Self { members, me: self.me }
    }
}

/// Lists the members' ranks in the world.
impl fmt::Debug for Group {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.members.fmt(out)
    }
}
