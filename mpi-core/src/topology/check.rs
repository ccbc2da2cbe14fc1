//! The check that all kinds of topology share.

use oxmpi_base::{Error, ErrorKind, Result};

/// Checks that `rank` is one of a topology's `size`.
pub(super) fn check_rank(rank: usize, size: usize) -> Result<()> {
    if rank < size {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Rank, format!("rank {rank} is not in a topology of {size} ranks")))
}
