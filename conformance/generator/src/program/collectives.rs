//! One rank's part in a random collective. No draw depends on which rank that is.

use fastrand::Rng;

use crate::call::{Call, Movement, Route};
use crate::layout::{Data, Layout, length, reach, scattered};
use crate::reduction::{self, Kind, Reduction};

struct Parameters {
    me: usize,
    size: usize,
    root: usize,
    in_place: bool,
    len: usize,
    seed: u64,
}

pub fn random(rng: &mut Rng, me: usize, size: usize) -> Call {
    // Longer than a message tends to be, to reach the algorithms for large data.
    let len = length(rng).max(length(rng));
    let (root, in_place, seed) = (rng.usize(..size), rng.u8(..3) == 0, rng.u64(..) ^ me as u64);
    let parameters = Parameters { me, size, root, in_place, len, seed };
    match rng.u8(..16) {
        0 => Call::Barrier,
        1 | 2 => {
            let [sent, received] = parameters.matching_blocks(rng);
            Call::Broadcast(if me == root { sent } else { received }, root)
        }
        3..6 => Call::Movement(parameters.even(rng)),
        6..9 => Call::Movement(parameters.uneven(rng)),
        _ => Call::Reduction(parameters.reduction(rng)),
    }
}

impl Parameters {
    /// Two blocks with different layouts and the same number of elements.
    fn matching_blocks(&self, rng: &mut Rng) -> [Data; 2] {
        let layouts = [Layout::random(rng), Layout::random(rng)];
        let elements = self.len.next_multiple_of(layouts[0].size() * layouts[1].size());
        let mut seed = self.seed;
        layouts.map(|layout| {
            seed = !seed;
            Data { count: elements / layout.size(), layout, seed }
        })
    }

    /// Lengths of blocks, some of them empty.
    fn lens(&self, rng: &mut Rng) -> Vec<usize> {
        (0..self.size).map(|_| rng.usize(..=self.len) * rng.usize(..4).min(1)).collect()
    }

    /// One side's buffer, or `None` if it can be in place and is.
    fn unless_in_place(&self, can_be: bool, data: Data) -> Option<Data> {
        (!(self.in_place && can_be)).then_some(data)
    }

    fn even(&self, rng: &mut Rng) -> Movement {
        let [send, recv] = self.matching_blocks(rng);
        let is_root = self.me == self.root;
        let all = |data: Data, is_used| Data {
            count: if is_used { data.count * self.size } else { 0 },
            ..data
        };
        let (kind, send, recv) = match rng.u8(..4) {
            0 => {
                let send = self.unless_in_place(is_root, send);
                (Route::Gather(self.root), send, Some(all(recv, is_root)))
            }
            1 => {
                let recv = self.unless_in_place(is_root, recv);
                (Route::Scatter(self.root), Some(all(send, is_root)), recv)
            }
            2 => (Route::Allgather, self.unless_in_place(true, send), Some(all(recv, true))),
            _ => (
                Route::Alltoall,
                self.unless_in_place(true, all(send, true)),
                Some(all(recv, true)),
            ),
        };
        Movement { kind, send, recv }
    }

    fn uneven(&self, rng: &mut Rng) -> Movement {
        let (lens, is_root) = (self.lens(rng), self.me == self.root);
        let mine = Data::plain(lens[self.me], self.seed);
        let blocks = scattered(rng, lens);
        let all = Some(Data::plain(reach(&blocks), !self.seed));
        let (kind, send, recv) = match rng.u8(..4) {
            0 => (Route::Gatherv(self.root, blocks), self.unless_in_place(is_root, mine), all),
            1 => (Route::Scatterv(self.root, blocks), all, self.unless_in_place(is_root, mine)),
            // On a communicator of one, MPICH 4.0 ignores the displacement.
            2 if self.size > 1 => {
                (Route::Allgatherv(blocks), self.unless_in_place(true, mine), all)
            }
            _ => return self.alltoallv(rng),
        };
        Movement { kind, send, recv }
    }

    fn alltoallv(&self, rng: &mut Rng) -> Movement {
        let lens: Vec<_> = (0..self.size).map(|_| self.lens(rng)).collect();
        // In place, each pair exchanges blocks of one length.
        let len = |from: usize, to: usize| match self.in_place {
            true => lens[from.min(to)][from.max(to)],
            false => lens[from][to],
        };
        let own = &mut Rng::with_seed(self.seed);
        let sent = scattered(own, (0..self.size).map(|peer| len(self.me, peer)));
        let received = scattered(own, (0..self.size).map(|peer| len(peer, self.me)));
        Movement {
            send: self.unless_in_place(true, Data::plain(reach(&sent), self.seed)),
            recv: Some(Data::plain(reach(&received), !self.seed)),
            kind: Route::Alltoallv(sent, received),
        }
    }

    fn reduction(&self, rng: &mut Rng) -> Reduction {
        let Self { me, size, root, len, seed, .. } = *self;
        let (op, scalar) = reduction::random(rng);
        let (kind, count, results) = match rng.u8(..8) {
            0 | 1 => (Kind::Reduce(root), len, if me == root { len } else { 0 }),
            2 => (Kind::ScatterBlock, len * size, len),
            3 => {
                let lens = self.lens(rng);
                let (count, results) = (lens.iter().sum(), lens[me]);
                (Kind::Scatter(lens), count, results)
            }
            4 => (Kind::Scan, len, len),
            5 => (Kind::Exscan { is_first: me == 0 }, len, len),
            _ => (Kind::Allreduce, len, len),
        };
        let in_place = self.in_place && (me == root || !matches!(kind, Kind::Reduce(_)));
        Reduction { kind, scalar, op, count, results, in_place, seed }
    }
}
