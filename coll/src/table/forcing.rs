//! Overrides the table, so that tests reach every algorithm with few ranks and little data.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::{
    Allgather, Allreduce, Alltoall, Barrier, Bcast, Case, Crossing, Radix, Reduce, ReduceScatter,
    Rooted, Scan, Uneven,
};

/// No collective has more algorithms than this.
pub const MOST_ALGORITHMS: usize = 6;

/// Which algorithms one rank is made to use, and which it has used.
#[derive(Default)]
pub struct Forcing {
    index: OnceLock<usize>,
    used: Mutex<BTreeSet<(&'static str, usize)>>,
}

impl Forcing {
    /// From now on, each collective uses its algorithm of this number, counting round and round,
    /// wherever that can work. Every rank must be given the same.
    ///
    /// # Panics
    /// If it is called twice.
    pub fn force(&self, index: usize) {
        self.index.set(index).expect("algorithms are forced once");
    }

    /// The algorithms that were forced, as [`algorithm_names`] has them.
    pub fn used(&self) -> BTreeSet<(&'static str, usize)> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn choose<A: Forced>(&self, case: Case) -> Option<A> {
        let index = self.index.get()? % A::ALL.len();
        let algorithm = Some(A::ALL[index]).filter(|algorithm| algorithm.suits(case))?;
        self.used.lock().unwrap_or_else(PoisonError::into_inner).insert((A::NAME, index));
        Some(algorithm)
    }
}

/// The algorithms of a collective, with parameters small enough to matter in a small test.
pub trait Forced: Copy + Debug + 'static {
    const NAME: &'static str;
    const ALL: &'static [Self];

    fn suits(self, _: Case) -> bool {
        true
    }
}

macro_rules! forced {
    ($($name:ident: [$($algorithm:expr),*] $(unless $unsuited:pat, $case:ident if $condition:expr)?;)*) => {
        $(impl Forced for $name {
            const NAME: &'static str = stringify!($name);
            const ALL: &'static [Self] = {
                use $name::*;
                &[$($algorithm),*]
            };
            $(fn suits(self, $case: Case) -> bool {
                !(matches!(self, $unsuited) && $condition)
            })?
        }
        const _: () = assert!($name::ALL.len() <= MOST_ALGORITHMS);)*

        /// Every algorithm, as its collective's name and its number.
        pub fn algorithm_names() -> BTreeSet<(&'static str, usize)> {
            let counts = [$(($name::NAME, $name::ALL.len())),*];
            counts.into_iter().flat_map(|(name, count)| (0..count).map(move |index| (name, index))).collect()
        }
    };
}

forced! {
    Barrier: [Dissemination, Tree(Radix(4)), Direct];
    Bcast: [Tree(Radix(2)), ScatterAllgather, Chain { segment: 200 }, Tree(Radix(4))];
    Rooted: [Tree(Radix(2)), Direct, Tree(Radix(4))];
    Uneven: [Direct, Tree { radix: Radix(2), relayed: 24 }, Tree { radix: Radix(4), relayed: 256 }];
    Allgather: [Doubling, Bruck, Ring, Direct, Tree(Radix(4))]
        unless Self::Doubling, case if !case.ranks.is_power_of_two();
    Alltoall: [Bruck, Pairwise { window: 1 }, Pairwise { window: 4 }];
    Reduce: [Tree(Radix(2)), Rabenseifner, Tree(Radix(4))];
    Allreduce: [Doubling, Tree(Radix(4)), Rabenseifner, Ring, Pairwise, Direct]
        unless Self::Ring, case if !case.commutative;
    Crossing: [Leaders, Rails];
    ReduceScatter: [Tree(Radix(4)), Halving, Pairwise];
    Scan: [Doubling, Chain { segment: 200 }];
}
