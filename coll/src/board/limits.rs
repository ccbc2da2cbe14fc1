//! The sizes that a board is laid out for. Its model check has smaller ones.

/// The posts that one call can have from each rank.
pub(crate) const STEPS: usize = 6;
/// The calls by which a writer can be ahead of its readers.
pub(super) const CALLS: usize = 16;
/// The bytes of a slot, in which short data follows the header.
pub(super) const SLOT: usize = 256;
/// The longest post.
pub(super) const CAPACITY: usize = 128 << 10;
/// Words that different ranks write lie this far apart, since processors fetch lines in pairs.
pub(super) const PITCH: usize = 128;
