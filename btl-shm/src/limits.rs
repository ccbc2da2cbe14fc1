//! The limits that the segment's layout is built for.

use oxmpi_btl::FrameHead;
use oxmpi_tuning::shm::MAX_PIECE;

/// The rings that a rank can lend. Each that is lent costs its polls one more load.
pub(crate) const RINGS: usize = 8;
/// A header and a piece of a message.
pub(crate) const MAX_FRAME: usize = size_of::<FrameHead>() + MAX_PIECE;
