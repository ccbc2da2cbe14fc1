//! How transports name a peer.

/// A process's rank in the world communicator: the only name by which transports know a peer.
pub type Rank = u32;
