//! What every benchmark gives the timing loops.

use oxmpi::{Communicator, Result};

/// A rank, and the size of its job.
#[derive(Clone, Copy)]
pub struct Job {
    pub rank: usize,
    pub ranks: usize,
}

/// One rank's part in an operation that is repeated.
pub trait Case {
    /// Does it once.
    fn step(&mut self, world: &Communicator<'_>) -> Result<()>;

    /// Does it so many times.
    fn repeat(&mut self, world: &Communicator<'_>, times: u32) -> Result<()> {
        (0..times).try_for_each(|_| self.step(world))
    }

    /// Does it once, with `work` between its start and its wait if it has those.
    fn overlap(&mut self, world: &Communicator<'_>, work: impl FnOnce()) -> Result<()> {
        work();
        self.step(world)
    }

    /// Sets what the next step sends to the pattern of `round`.
    fn prepare(&mut self, round: usize) -> Result<()>;

    /// How many received values are not what a step of `round` should have left.
    fn count_wrong(&mut self, round: usize) -> Result<usize>;
}
