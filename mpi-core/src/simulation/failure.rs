//! How a simulated job fails.

use std::fmt;

use oxmpi_btl::Rank;
use oxmpi_pml::Snapshot;

/// Why a simulated job failed.
pub struct Failure {
    /// The seed that replays it.
    pub seed: u64,
    /// What went wrong.
    pub cause: Cause,
    /// What each rank that still had anything was doing and holding.
    pub ranks: Vec<(Rank, Snapshot)>,
}

/// The ways in which a simulated job fails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A rank panicked or aborted, with this message.
    Panic(String),
    /// Nothing is under way, and these ranks still wait.
    Deadlock(Vec<Rank>),
    /// The step limit was reached.
    Endless,
    /// Every rank ended, but messages were never received or operations never finished.
    LeftOver,
    /// A rank held more of unexpected messages than its budget allows.
    OverBudget(Rank),
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        write!(out, "the simulation with seed {} failed: ", self.seed)?;
        match &self.cause {
            Cause::Panic(message) => out.write_str(message),
            Cause::Deadlock(ranks) => write!(out, "{} ranks wait for ever", ranks.len()),
            Cause::Endless => out.write_str("it does not end"),
            Cause::LeftOver => out.write_str("messages or operations are left over"),
            Cause::OverBudget(rank) => write!(out, "rank {rank} exceeded its budget"),
        }?;
        for (rank, snapshot) in self.ranks.iter().take(SHOWN) {
            for pending in snapshot.pending.iter().take(SHOWN) {
                write!(out, "\n  rank {rank} has {:?}: {:?}", pending.kind, pending.envelope)?;
            }
            for message in snapshot.unexpected.iter().take(SHOWN) {
                write!(out, "\n  rank {rank} has not received {message:?}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
