//! What each collective must do to one rank's buffers, worked out from MPI's definitions.

use std::ops::Range;

use oxmpi_btl::sim::Random;
use oxmpi_core::Comm;
use oxmpi_core::coll::Root;

use super::{BLANK, Case, Kind};

/// The words of a block.
pub type Placed = Range<usize>;

/// One rank's buffers. A buffer that it does not give has no blocks.
pub struct Expectation {
    pub send: Vec<u64>,
    pub send_blocks: Vec<Placed>,
    /// The receive buffer before the call.
    pub before: Vec<u64>,
    /// The first words of the receive buffer after it. MPI leaves the rest open.
    pub after: Vec<u64>,
    pub recv_blocks: Vec<Placed>,
    pub root: Root,
    /// The count of a reduction.
    pub count: usize,
}

/// Stands for the receiver of a block that is the same for all.
const ALL: u32 = u32::MAX;

/// What any rank can work out about any other. Ranks are named by their world ranks.
struct Facts<'a> {
    case: &'a Case,
    round: u64,
    me: u32,
    /// The ranks that this one exchanges with.
    peers: Vec<u32>,
    root: u32,
}

impl Facts<'_> {
    fn words(&self, from: u32, to: u32, count: usize) -> Vec<u64> {
        let mut random = Random::new(
            self.case.seed ^ (u64::from(from) << 32 | u64::from(to)) ^ self.round << 63,
        );
        (0..count).map(|_| random.bits()).collect()
    }

    fn is_uneven(&self) -> bool {
        use Kind::*;
        matches!(self.case.kind, Gatherv | Scatterv | Allgatherv | Alltoallv | Alltoallw)
    }

    fn block(&self, from: u32, to: u32) -> Vec<u64> {
        let most = self.case.words;
        // In place, what two ranks swap must be of one size.
        let (a, b) = if self.case.in_place { (from.min(to), from.max(to)) } else { (from, to) };
        let mut random = Random::new(!self.case.seed ^ (u64::from(a) << 32 | u64::from(b)));
        let between = random.below(most + 1);
        let len =
            if self.is_uneven() { random.pick(&[0, most.min(1), between, most]) } else { most };
        self.words(from, to, len)
    }

    /// A buffer of `blocks`. Uneven ones lie in reverse order, with gaps.
    fn lay_out(&self, blocks: &[Vec<u64>]) -> (Vec<u64>, Vec<Placed>) {
        let uneven = self.is_uneven() && blocks.len() > 1;
        let (mut words, mut places) = (Vec::new(), vec![0..0; blocks.len()]);
        for index in 0..blocks.len() {
            let index = if uneven { blocks.len() - 1 - index } else { index };
            words.extend(uneven.then_some(BLANK));
            places[index] = words.len()..words.len() + blocks[index].len();
            words.extend(&blocks[index]);
        }
        (words, places)
    }

    fn reduction(&self, ranks: &[u32], count: usize) -> Vec<u64> {
        let terms = ranks.iter().map(|&rank| self.words(rank, ALL, count));
        let apply = |(left, right)| self.case.arithmetic.apply(left, right);
        terms
            .reduce(|left, right| left.into_iter().zip(right).map(apply).collect())
            .unwrap_or_default()
    }
}

impl Expectation {
    pub fn new(comm: &Comm, case: &Case, round: u64) -> Self {
        let mut everyone: Vec<_> = comm
            .group()
            .iter()
            .chain(comm.remote_group().iter().flat_map(|group| group.iter()))
            .collect();
        everyone.sort_unstable();
        let root = everyone[case.root % everyone.len()];
        let facts = Facts {
            case,
            round,
            me: comm.runtime().rank(),
            peers: comm.peers().iter().collect(),
            root,
        };
        let root = match comm.peers().rank_of(root) {
            Some(rank) => Root::Rank(rank),
            None if root == facts.me => Root::Here,
            None => Root::Beside,
        };
        if case.kind.reduces() {
            Self::reducing(comm, &facts, root)
        } else {
            Self::moving(comm, &facts, root)
        }
    }

    fn moving(comm: &Comm, facts: &Facts<'_>, root: Root) -> Self {
        let (me, kind) = (facts.me, facts.case.kind);
        let (is_root, faces_root) = (me == facts.root, matches!(root, Root::Rank(_)));
        let when = |condition: bool, blocks: &dyn Fn() -> Vec<Vec<u64>>| {
            if condition { blocks() } else { Vec::new() }
        };
        let to_each = || facts.peers.iter().map(|&peer| facts.block(me, peer)).collect();
        let from_each = |to| facts.peers.iter().map(|&peer| facts.block(peer, to)).collect();
        let (mut outgoing, mut incoming) = match kind {
            Kind::Barrier => Default::default(),
            Kind::Bcast => {
                let data = || vec![facts.block(facts.root, ALL)];
                (when(is_root, &data), when(faces_root && !is_root, &data))
            }
            Kind::Gather | Kind::Gatherv => (
                when(faces_root, &|| vec![facts.block(me, ALL)]),
                when(is_root, &|| from_each(ALL)),
            ),
            Kind::Scatter | Kind::Scatterv => {
                (when(is_root, &to_each), when(faces_root, &|| vec![facts.block(facts.root, me)]))
            }
            Kind::Allgather | Kind::Allgatherv => (vec![facts.block(me, ALL)], from_each(ALL)),
            _ => (to_each(), from_each(me)),
        };

        let mut initial: Vec<_> =
            incoming.iter().map(|block: &Vec<_>| vec![BLANK; block.len()]).collect();
        match kind {
            _ if !facts.case.in_place => {}
            Kind::Gather | Kind::Gatherv if !is_root => {}
            Kind::Gather | Kind::Gatherv | Kind::Allgather | Kind::Allgatherv => {
                initial[comm.rank()] = outgoing.remove(0)
            }
            Kind::Scatter | Kind::Scatterv if is_root => (incoming, initial) = Default::default(),
            Kind::Alltoall | Kind::Alltoallv | Kind::Alltoallw => {
                initial = std::mem::take(&mut outgoing)
            }
            _ => {}
        }
        let (send, send_blocks) = facts.lay_out(&outgoing);
        let (after, recv_blocks) = facts.lay_out(&incoming);
        Self {
            send,
            send_blocks,
            before: facts.lay_out(&initial).0,
            after,
            recv_blocks,
            root,
            count: 0,
        }
    }

    fn reducing(comm: &Comm, facts: &Facts<'_>, root: Root) -> Self {
        let (case, rank, size) = (facts.case, comm.rank(), comm.size());
        // Both groups of an intercommunicator must be able to divide the vector.
        let count = case.words * if comm.is_inter() { facts.peers.len() } else { 1 };
        let scatters = matches!(case.kind, Kind::ReduceScatterBlock | Kind::ReduceScatter);
        let (count, total) =
            if scatters { (count, count * size) } else { (case.words, case.words) };
        let mut cuts: Vec<_> = (0..=size).map(|rank| rank * count).collect();
        if case.kind == Kind::ReduceScatter {
            let mut random = Random::new(case.seed);
            cuts[1..size].fill_with(|| random.below(total + 1));
            cuts.sort_unstable();
        }
        let recv_blocks: Vec<_> = cuts.windows(2).map(|cut| cut[0]..cut[1]).collect();

        let result = match case.kind {
            Kind::Reduce if facts.me != facts.root => None,
            Kind::Scan => Some(facts.reduction(&facts.peers[..=rank], total)),
            Kind::Exscan => Some(facts.reduction(&facts.peers[..rank], total)),
            _ if scatters => {
                Some(facts.reduction(&facts.peers, total)[recv_blocks[rank].clone()].to_vec())
            }
            _ => Some(facts.reduction(&facts.peers, total)),
        };
        let terms = facts.words(facts.me, ALL, total);
        let in_place = case.in_place && result.is_some();
        let after = result.unwrap_or_default();
        let (send, before) =
            if in_place { (Vec::new(), terms) } else { (terms, vec![BLANK; after.len()]) };
        let send_blocks = (!in_place).then_some(0..total).into_iter().collect();
        Self { send, send_blocks, before, after, recv_blocks, root, count }
    }
}
