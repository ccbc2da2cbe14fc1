//! The size of the largest job.

use crate::error::Result;
use crate::text_file::quoted;

/// The most ranks in a job, and so the most slots on a host.
pub const MAX_RANKS: u32 = 1 << 22;
pub const MAX_HOSTS: usize = 1 << 18;
pub const MAX_PROGRAMS: usize = 1 << 16;

/// Reads a number of ranks, or of anything else that there is at least one of.
pub fn count(text: &str) -> Result<u32> {
    let count = text.parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
    count.ok_or_else(|| format!("{} is not a whole number from 1 to {MAX_RANKS}", quoted(text)))
}

pub fn slot_count(text: &str) -> Result<u32> {
    text.parse().ok().filter(|&slots| slots <= MAX_RANKS).ok_or_else(|| {
        format!("{} is not a number of slots: give a whole number up to {MAX_RANKS}", quoted(text))
    })
}
