//! A rank's part in explaining a job that is stuck or wrong.

use std::time::Duration;

use oxmpi_btl::Fault;
use oxmpi_pml::Envelope;

use super::Runtime;
use super::runtime::Waiting;
use crate::{Error, ErrorKind, Result};

/// A thread that has waited long enough to sleep, until something changes. It holds no lock.
pub(super) struct Blocked<'a> {
    runtime: &'a Runtime,
}

impl<'a> Blocked<'a> {
    pub(super) fn new(runtime: &'a Runtime, _: &'a Waiting<'a>) -> Self {
        Self { runtime }
    }

    /// Reads the control channel, and says how long the thread may sleep, if there is a limit.
    pub(super) fn before_sleep(&mut self) -> Option<Duration> {
        let channel = self.runtime.launcher()?.channel()?;
        let lost = |cause: oxmpi_pmi::Error| Fault::new(cause.to_string());
        while self.runtime.survive(channel.try_receive().map_err(lost)).is_some() {}
        None
    }
}

/// The error of a collective's receive, with signature `ours`, that refused `message`.
pub(super) fn mismatch(runtime: &Runtime, ours: u64, message: &Envelope) -> Error {
    let (rank, peer, theirs) = (runtime.rank(), message.peer, message.label.signature);
    let (ours, theirs) = (super::coll::describe(ours), super::coll::describe(theirs));
    let text = format!("world rank {rank} called {ours}, but world rank {peer} called {theirs}");
    Error::new(ErrorKind::Mismatch, text)
}

/// Judges what is left once every message of the job has arrived.
pub(super) fn at_finalize(_: &Runtime) -> Result<()> {
    Ok(())
}
