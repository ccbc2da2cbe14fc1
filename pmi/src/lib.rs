//! What passes between a rank and its launcher.
//!
//! Ranks find each other through the PMI-1 wire protocol, which oxmpi's `mpirun`, MPICH's Hydra and
//! Slurm's `srun --mpi=pmi2` all serve. [`Client`] is the rank's end and [`wire`] holds what a server
//! needs. Under our own `mpirun` a rank also has a [`control`] channel, for what PMI cannot say.

mod client;
pub mod control;
mod discover;
pub mod env;
pub mod frame;
pub mod mapping;
pub mod report;
mod socket;
pub mod wire;

use std::fmt;

pub use client::Client;

/// A failure to talk to the other end, as one line for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

/// The result of talking to the other end.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    fn lost_launcher(cause: std::io::Error) -> Self {
        Self(format!("lost contact with the launcher: {cause}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
