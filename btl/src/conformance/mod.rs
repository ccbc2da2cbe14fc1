//! The checks that every transport must pass, in one process.
//!
//! Each rank acts as the strictest legal owner would. It retries a refused frame only after a poll
//! that moved something, and otherwise sleeps until its descriptor is readable, so a lost wake-up
//! is reported as a stall. It spoils each buffer as soon as the transport has given it back.
//!
//! ```
//! use oxmpi_btl::conformance::Suite;
//! use oxmpi_btl::sim::{Config, Network};
//!
//! Suite::new(|ranks| Network::new(ranks, Config::harsh(7)).transports()).light().run().unwrap();
//! ```

mod actor;
mod checks;
mod driver;
mod ensure;
mod inbox;
mod job;
mod one_sided;
mod pattern;
mod setup;

use std::time::Duration;

pub use self::job::open_job;
use self::setup::Setup;
use crate::{Fault, Transport};

/// The conformance suite, set up for one kind of transport.
pub struct Suite<'a>(Setup<'a>);

impl<'a> Suite<'a> {
    /// A suite that calls `make(n)` for each check, to get the transports of a new job of `n`
    /// ranks that all reach each other, in order of rank.
    pub fn new(make: impl FnMut(u32) -> Vec<Box<dyn Transport>> + 'a) -> Self {
        let patience = Duration::from_secs(30);
        Self(Setup { make: Box::new(make), ranks: 5, frames: 2000, bytes: 16 << 20, patience })
    }

    /// Uses 3 ranks, 100 frames and 1 MiB in a check, in place of 5, 2,000 and 16 MiB. The
    /// check of a crowd always has 12 ranks.
    #[must_use]
    pub fn light(self) -> Self {
        Self(Setup { ranks: 3, frames: 100, bytes: 1 << 20, ..self.0 })
    }

    /// Sets how long nothing may move before that is a failure. The default is 30 s.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self(Setup { patience, ..self.0 })
    }

    /// The names of the checks.
    pub fn checks() -> impl Iterator<Item = &'static str> {
        checks::ALL.iter().map(|(name, _)| *name)
    }

    /// Runs every check, up to the first that fails.
    pub fn run(&mut self) -> Result<(), Fault> {
        Self::checks().try_for_each(|name| self.run_check(name))
    }

    /// Runs the check of this name.
    pub fn run_check(&mut self, name: &str) -> Result<(), Fault> {
        let (_, check) = checks::ALL
            .iter()
            .find(|(known, _)| *known == name)
            .ok_or_else(|| Fault::new(format!("there is no check named {name}")))?;
        check(&mut self.0).map_err(|fault| Fault::new(format!("{name}: {fault}")))
    }
}
