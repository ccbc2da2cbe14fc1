//! A deterministic network for thousands of ranks in one process.
//!
//! It uses every liberty that [`Transport`] allows, as a seed decides. It has no
//! clock: a delay is a number of polls, and a poll that only counts one down still says that
//! something moved. So when no rank's poll says so, nothing is under way. Memory and work follow
//! what is in flight, not the number of pairs.
//!
//! ```
//! use oxmpi_btl::sim::{Config, Network};
//! use oxmpi_btl::{RawBytes, Transport};
//!
//! let network = Network::new(4608, Config::calm());
//! network.endpoint(0).send(4607, b"hello", RawBytes::EMPTY).unwrap();
//! assert_eq!(network.pick_ready(), Some(4607));
//! ```

mod config;
mod endpoint;
mod fabric;
mod random;
mod schedule;

pub use config::Config;
pub use endpoint::Endpoint;
use fabric::SharedFabric;
pub use random::Random;

use crate::{Rank, Transport};

/// A handle on one simulated network.
#[derive(Clone)]
pub struct Network(SharedFabric);

impl Network {
    /// A network of `ranks` ranks.
    pub fn new(ranks: u32, config: Config) -> Self {
        Self(SharedFabric::new(ranks, config))
    }

    /// The transport of `rank`. Take each rank's once.
    pub fn endpoint(&self, rank: Rank) -> Endpoint {
        Endpoint::new(self.0.clone(), rank)
    }

    /// Every rank's transport, in order.
    pub fn transports(&self) -> Vec<Box<dyn Transport>> {
        let ranks = self.0.lock().ranks();
        (0..ranks).map(|rank| Box::new(self.endpoint(rank)) as _).collect()
    }

    /// A seeded choice among the ranks whose poll would move something, in constant time. `None`
    /// means that nothing is under way, so any rank that still waits does so for ever.
    pub fn pick_ready(&self) -> Option<Rank> {
        self.0.lock().pick_ready()
    }

    /// Makes every later frame or put to `rank` a fault that names it.
    pub fn lose(&self, rank: Rank) {
        self.0.lock().lose(rank);
    }

    /// The links and exposed regions that now hold memory: 0 once all traffic has ended.
    pub fn in_use(&self) -> usize {
        self.0.lock().in_use()
    }
}
