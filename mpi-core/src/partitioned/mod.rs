//! Partitioned communication (MPI 4.1, 4).
//!
//! When a send is set up, it takes a context of its own and announces that, with its partitions. The
//! announcements match in order, as messages do. In each run, every partition of the sender's is then one
//! message in that context, with its number for a tag. The receiver posts a receive for each, wherever its
//! own partitions begin.

mod array;
mod channel;
mod receive;
mod send;

pub use receive::PartitionedReceive;
pub use send::PartitionedSend;
