//! What the user can set.

use oxmpi_btl::Fault;
use oxmpi_btl::settings::{Setting, Settings};

const BUDGET: Setting = Setting {
    name: "OXMPI_UNEXPECTED_BUDGET",
    default: "64M",
    help: "The memory that a rank spends on messages that arrive before their receives.",
};

/// The settings of this layer.
pub const SETTINGS: &[Setting] = &[BUDGET];

/// The sizes of flow control. They must be the same on every rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// The bytes that a rank spends on unexpected messages, unless the pairs' minimums add up to more.
    pub budget: usize,
    /// The bytes that are buffered from each sender, whatever the others send.
    pub pair_minimum: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { budget: 64 << 20, pair_minimum: 16 << 10 }
    }
}

impl Config {
    /// More credit than this buys nothing: no transport has so much in flight.
    const LARGEST_WINDOW: usize = 4 << 20;

    /// Reads the user's settings.
    pub fn from_settings(settings: &Settings) -> Result<Self, Fault> {
        Ok(Self { budget: settings.size(&BUDGET, 0, 1 << 40)? as usize, ..Self::default() })
    }

    /// The part of the budget that all senders share.
    pub(crate) fn pool(&self) -> usize {
        self.budget / 2
    }

    /// Each sender's credit. A sender can have as much again fetched, hence a quarter.
    pub(crate) fn window(&self, job_size: u32) -> usize {
        (self.budget / 4 / job_size.max(1) as usize)
            .min(Self::LARGEST_WINDOW)
            .max(self.pair_minimum)
    }

    /// The most that a rank of a job of this size ever holds in unexpected messages' data.
    pub fn bound(&self, job_size: u32) -> usize {
        self.pool() + 2 * self.window(job_size) * job_size as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_setting_is_the_default_config() {
        assert_eq!(Config::from_settings(&Settings::default()), Ok(Config::default()));
    }

    #[test]
    fn the_budget_bounds_jobs_of_up_to_1024_ranks() {
        let config = Config::default();
        assert!((1..=1024).all(|size| config.bound(size) <= config.budget));
    }
}
