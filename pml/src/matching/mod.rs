//! The queues of posted receives and of unexpected messages, in the order of MPI 4.1 §3.5 and in
//! constant time.
//!
//! Each keeps its newest entries in a plain queue, and searches only the first few of those. A
//! search that would have to go further moves them all into hash chains instead. So each entry is
//! hashed at most once for each kind of pattern, and not at all while traffic comes in order.

mod chains;
mod key;
mod posted;
#[cfg(test)]
mod tests;
mod unexpected;

pub(crate) use chains::Chains;
pub(crate) use key::Key;
pub(crate) use posted::Posted;
pub(crate) use unexpected::Unexpected;
