//! What a case runs on.

use oxmpi::{Communicator, Threads};

pub struct Context<'a> {
    pub world: &'a Communicator<'a>,
    pub threads: Option<Threads>,
    /// The divisor of every volume.
    pub shrink: usize,
}

impl Context<'_> {
    /// A volume that is `full` at full size.
    pub fn scaled(&self, full: usize) -> usize {
        full.div_ceil(self.shrink)
    }
}
