//! The one place that chooses algorithms.
//!
//! A choice depends only on what all ranks of a correct call agree on. Across nodes it is made
//! again for each level.

#[cfg(feature = "simulation")]
pub(crate) mod forcing;

#[cfg(not(feature = "simulation"))]
use std::marker::Copy as Forced;

#[cfg(feature = "simulation")]
use self::forcing::Forced;
use super::team::Team;
use super::tree::Radix;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The most peers that a rank has transfers posted for, where it has one for every rank.
pub(super) const WINDOW: usize = 32;

/// Where ranks outnumber cores, each round that waits on another costs every rank a context switch,
/// which is dearer than many messages. So trees are flat.
const FLAT: Radix = Radix(64);

/// What a choice is made from.
#[derive(Clone, Copy)]
pub(super) struct Case {
    ranks: usize,
    /// The size of a broadcast or a reduction's terms, and otherwise of an average block.
    bytes: usize,
    crowded: bool,
    commutative: bool,
}

impl Case {
    #[inline]
    pub(super) fn new(team: &Team<'_>, bytes: usize) -> Self {
        Self { ranks: team.size(), bytes, crowded: team.workspace.is_crowded, commutative: true }
    }

    #[inline]
    pub(super) fn commutative(self, commutative: bool) -> Self {
        Self { commutative, ..self }
    }

    /// The algorithm for this case.
    #[inline(always)]
    pub(super) fn choose<A: Algorithm>(self, team: &Team<'_>) -> A {
        #[cfg(feature = "simulation")]
        if let Some(forced) = team.workspace.forcing.choose(self) {
            return forced;
        }
        let _ = team;
        A::best(self)
    }

    /// The bytes that fall to each rank when a vector is divided.
    fn share(self) -> usize {
        self.bytes / self.ranks
    }

    /// The bytes in all ranks' blocks.
    fn total(self) -> usize {
        self.bytes.saturating_mul(self.ranks)
    }
}

/// The algorithms of one collective.
pub(super) trait Algorithm: Forced {
    fn best(case: Case) -> Self;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Barrier {
    Dissemination,
    Direct,
    Tree(Radix),
}

impl Algorithm for Barrier {
    #[inline]
    fn best(case: Case) -> Self {
        match case {
            // Rank 0 leaves first, so what it sends next is waiting when the others get a core.
            _ if case.crowded && case.ranks > 2 => Self::Tree(FLAT),
            _ if case.ranks == 3 => Self::Direct,
            _ => Self::Dissemination,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bcast {
    Tree(Radix),
    ScatterAllgather,
    Chain { segment: usize },
}

impl Algorithm for Bcast {
    #[inline]
    fn best(case: Case) -> Self {
        match case {
            _ if case.crowded => Self::Tree(FLAT),
            _ if case.ranks <= 2 || case.bytes <= 8 * KIB => Self::Tree(Radix(4)),
            // The chain takes a segment's time for each rank to fill, and then runs at full speed.
            _ if case.share() >= MIB => Self::Chain { segment: 256 * KIB },
            _ if case.ranks >= 8 && case.bytes >= 128 * KIB => Self::ScatterAllgather,
            _ => Self::Tree(Radix(2)),
        }
    }
}

/// For gather and scatter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rooted {
    Tree(Radix),
    Direct,
}

impl Algorithm for Rooted {
    fn best(case: Case) -> Self {
        match case {
            _ if case.crowded || case.ranks <= 8 || case.bytes > 4 * KIB => Self::Direct,
            _ => Self::Tree(Radix(4)),
        }
    }
}

/// For gatherv and scatterv, where only the root knows the sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Uneven {
    /// Blocks of up to `relayed` bytes take the tree, and longer ones go direct.
    Tree {
        radix: Radix,
        relayed: usize,
    },
    Direct,
}

impl Algorithm for Uneven {
    fn best(case: Case) -> Self {
        match case {
            _ if case.crowded || case.ranks <= WINDOW => Self::Direct,
            _ => Self::Tree { radix: Radix(4), relayed: 256 },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Allgather {
    /// For a power of two of ranks.
    Doubling,
    Bruck,
    Ring,
    Direct,
    Tree(Radix),
}

impl Algorithm for Allgather {
    #[inline]
    fn best(case: Case) -> Self {
        match case {
            _ if case.ranks <= 2 => Self::Doubling,
            _ if case.crowded && case.ranks > 4 && case.total() <= 4 * KIB => Self::Tree(FLAT),
            _ if case.ranks <= 4 || (case.crowded && case.ranks <= WINDOW) => Self::Direct,
            _ if case.bytes >= 32 * KIB => Self::Ring,
            _ if case.ranks.is_power_of_two() => Self::Doubling,
            _ => Self::Bruck,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Alltoall {
    Bruck,
    Pairwise { window: usize },
}

impl Algorithm for Alltoall {
    fn best(case: Case) -> Self {
        match case {
            _ if case.ranks <= 2 => Self::Pairwise { window: 1 },
            _ if case.ranks > 16
                && case.bytes <= 256
                && !(case.crowded && case.ranks <= WINDOW) =>
            {
                Self::Bruck
            }
            _ if case.crowded || case.bytes <= 32 * KIB => Self::Pairwise { window: WINDOW },
            _ => Self::Pairwise { window: 4 },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reduce {
    Tree(Radix),
    Rabenseifner,
}

impl Algorithm for Reduce {
    #[inline]
    fn best(case: Case) -> Self {
        match case {
            _ if case.crowded => Self::Tree(FLAT),
            _ if case.bytes <= KIB => Self::Tree(Radix(4)),
            _ if case.ranks >= 4 && case.share() >= 8 * KIB => Self::Rabenseifner,
            _ => Self::Tree(Radix(2)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Allreduce {
    Doubling,
    Direct,
    Tree(Radix),
    Rabenseifner,
    /// For commutative operations.
    Ring,
    /// A pairwise reduce-scatter, and an allgather.
    Pairwise,
}

impl Algorithm for Allreduce {
    #[inline]
    fn best(case: Case) -> Self {
        match case {
            // Two ranks move the same bytes either way, but halving writes fewer to memory.
            _ if case.ranks <= 2 && case.bytes <= 512 * KIB => Self::Doubling,
            _ if case.ranks <= 2 => Self::Rabenseifner,
            // One round, where doubling takes three.
            _ if case.ranks == 3 && case.bytes <= 4 * KIB => Self::Direct,
            // Its root takes the children in turn, and long terms make each wait for its core.
            _ if case.crowded && (case.bytes <= 32 * KIB || case.share() <= 4 * KIB) => {
                Self::Tree(FLAT)
            }
            _ if case.crowded && case.ranks <= WINDOW => Self::Pairwise,
            _ if case.bytes <= 8 * KIB => Self::Doubling,
            _ if case.ranks.is_power_of_two() || case.share() < 32 * KIB => Self::Rabenseifner,
            _ if case.commutative => Self::Ring,
            _ => Self::Rabenseifner,
        }
    }
}

/// Who reduces across nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Crossing {
    /// One rank of each node.
    Leaders,
    /// Every rank, for its share of the vector, if all nodes have as many.
    Rails,
}

impl Algorithm for Crossing {
    /// The case is that of one node's ranks.
    fn best(case: Case) -> Self {
        if !case.crowded && case.share() >= 8 * KIB { Self::Rails } else { Self::Leaders }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ReduceScatter {
    Tree(Radix),
    Halving,
    Pairwise,
}

impl Algorithm for ReduceScatter {
    fn best(case: Case) -> Self {
        match case {
            _ if case.ranks <= 4 || case.share() >= 32 * KIB => Self::Pairwise,
            _ if case.crowded && case.bytes <= 4 * KIB => Self::Tree(FLAT),
            _ if case.crowded && case.ranks <= WINDOW => Self::Pairwise,
            _ => Self::Halving,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scan {
    Doubling,
    Chain { segment: usize },
}

impl Algorithm for Scan {
    fn best(case: Case) -> Self {
        match case {
            _ if case.ranks > 2 && case.share() >= 64 * KIB => Self::Chain { segment: 128 * KIB },
            _ => Self::Doubling,
        }
    }
}
