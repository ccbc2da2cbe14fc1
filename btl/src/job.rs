//! What a transport is told about its job.

use crate::fault::Fault;
use crate::rank::Rank;

/// Who this process is.
#[derive(Clone, Copy)]
pub struct Identity {
    /// This process's rank.
    pub rank: Rank,
    /// The number of ranks in the job.
    pub size: u32,
    /// Random bytes that all ranks of the job, and no one else, know.
    pub secret: [u8; 16],
}

/// Looks peers up on first use, so that start-up does not grow with the square of the job.
///
/// Every rank publishes one *card* for each network transport that it has opened: opaque bytes that
/// tell others how to reach it. All cards are published before any transport is first used.
pub trait Directory: Send + Sync {
    /// The card of `peer` for `transport`, or `None` if it has not opened that transport.
    ///
    /// This asks the launcher, and waits for its answer, but never waits for another rank.
    fn card(&self, transport: &str, peer: Rank) -> Result<Option<Vec<u8>>, Fault>;

    /// The name of the host of `peer`, for messages.
    fn host(&self, peer: Rank) -> String;

    /// Tells the user of something that the job survives. The caller says each thing once.
    fn warn(&self, message: &str);
}
