//! One rank's connection to its job.

use oxmpi_btl::Rank;

use super::Communicators;

/// One rank's connection to its job.
pub struct Runtime {
    rank: Rank,
    nodes: Vec<u32>,
    communicators: Communicators,
}

impl Runtime {
    /// This process's world rank.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// The number of ranks in the job.
    pub fn size(&self) -> u32 {
        self.nodes.len() as u32
    }

    /// The number of the node that a rank runs on.
    pub fn node_of(&self, world_rank: Rank) -> u32 {
        self.nodes[world_rank as usize]
    }

    /// Its live communicators.
    pub fn communicators(&self) -> &Communicators {
        &self.communicators
    }
}
