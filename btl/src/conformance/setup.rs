//! What every check is given.

use std::time::Duration;

use super::actor::Actor;
use super::ensure::ensure;
use crate::{Fault, Transport};

type Maker<'a> = dyn FnMut(u32) -> Vec<Box<dyn Transport>> + 'a;

pub struct Setup<'a> {
    pub make: Box<Maker<'a>>,
    /// The sizes that a check keeps to.
    pub ranks: u32,
    pub frames: usize,
    pub bytes: usize,
    /// How long nothing may move.
    pub patience: Duration,
}

impl Setup<'_> {
    /// Makes a new job.
    pub fn start(&mut self, ranks: u32) -> Result<Vec<Actor>, Fault> {
        let transports = (self.make)(ranks);
        ensure!(transports.len() == ranks as usize, "{ranks} transports were asked for");
        (0..).zip(transports).map(|(rank, it)| Actor::new(rank, ranks, it)).collect()
    }
}
