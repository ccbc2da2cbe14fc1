//! The benchmarks of all ranks together.

use oxmpi::{Communicator, Result, op};

use crate::measure::{Case, Seat};
use crate::payload::{Payload, count_wrong, count_wrong_blocks, fill, pattern};

/// It carries no data, so there is none to validate.
pub struct Barrier;

impl Case for Barrier {
    fn step(&mut self, world: &Communicator<'_>) -> Result<()> {
        world.barrier()
    }

    fn prepare(&mut self, _: usize) {}

    fn count_wrong(&self, _: usize) -> usize {
        0
    }
}

pub struct Broadcast {
    rank: usize,
    data: Payload<u8>,
}

impl Broadcast {
    pub fn new(seat: Seat, size: usize) -> Self {
        Self { rank: seat.rank, data: Payload::new(size) }
    }
}

impl Case for Broadcast {
    fn step(&mut self, world: &Communicator<'_>) -> Result<()> {
        world.broadcast(&mut *self.data, 0)
    }

    fn prepare(&mut self, round: usize) {
        fill(&mut self.data, pattern(self.rank.min(1), round));
    }

    fn count_wrong(&self, round: usize) -> usize {
        count_wrong(&self.data, pattern(0, round))
    }
}

/// Its terms are small whole numbers, so that a sum is exact in any order, up to 60,000 ranks.
pub struct Allreduce {
    seat: Seat,
    terms: Payload<f32>,
    sums: Payload<f32>,
}

impl Allreduce {
    pub fn new(seat: Seat, size: usize) -> Self {
        let count = size / size_of::<f32>();
        Self { seat, terms: Payload::new(count), sums: Payload::new(count) }
    }

    fn share(rank: usize) -> f32 {
        (rank % 17 + 1) as f32
    }
}

impl Case for Allreduce {
    fn step(&mut self, world: &Communicator<'_>) -> Result<()> {
        world.allreduce(&*self.terms, &mut *self.sums, op::Sum)
    }

    fn prepare(&mut self, round: usize) {
        let share = Self::share(self.seat.rank);
        fill(&mut self.terms, pattern(0, round).map(|common| f32::from(common) + share));
    }

    fn count_wrong(&self, round: usize) -> usize {
        let ranks = self.seat.ranks;
        let shares: f32 = (0..ranks).map(Self::share).sum();
        count_wrong(
            &self.sums,
            pattern(0, round).map(|common| f32::from(common) * ranks as f32 + shares),
        )
    }
}

pub struct Allgather {
    rank: usize,
    mine: Payload<u8>,
    all: Payload<u8>,
}

impl Allgather {
    pub fn new(Seat { rank, ranks }: Seat, size: usize) -> Self {
        Self { rank, mine: Payload::new(size), all: Payload::new(size * ranks) }
    }
}

impl Case for Allgather {
    fn step(&mut self, world: &Communicator<'_>) -> Result<()> {
        world.allgather(&*self.mine, &mut *self.all)
    }

    fn prepare(&mut self, round: usize) {
        fill(&mut self.mine, pattern(self.rank, round));
    }

    fn count_wrong(&self, round: usize) -> usize {
        count_wrong_blocks(&self.all, self.mine.len(), round, |rank| rank)
    }
}

/// Splits the even ranks from the odd, each in reverse order.
pub struct Split {
    seat: Seat,
    /// The new rank and size.
    found: Option<(usize, usize)>,
}

impl Split {
    pub fn new(seat: Seat) -> Self {
        Self { seat, found: None }
    }
}

impl Case for Split {
    fn step(&mut self, world: &Communicator<'_>) -> Result<()> {
        let Seat { rank, ranks } = self.seat;
        let half = world.split(rank % 2, ranks - rank)?;
        self.found = Some((half.rank(), half.size()));
        Ok(())
    }

    fn prepare(&mut self, _: usize) {
        self.found = None;
    }

    fn count_wrong(&self, _: usize) -> usize {
        let Seat { rank, ranks } = self.seat;
        let size = (ranks - rank % 2).div_ceil(2);
        usize::from(self.found != Some((size - 1 - rank / 2, size)))
    }
}
