//! What all collectives of one rank share.

use std::sync::Arc;

use oxmpi_btl::Rank;

use crate::history::History;
use crate::scratch::Pool;
#[cfg(feature = "simulation")]
use crate::table::forcing::Forcing;

/// What all collectives of one rank share.
pub struct Workspace {
    nodes: Arc<[u32]>,
    pub(crate) is_crowded: bool,
    pub(crate) pool: Pool,
    /// The rank's recent calls.
    pub history: History,
    /// Overrides the selection table.
    #[cfg(feature = "simulation")]
    pub forcing: Forcing,
}

impl Workspace {
    /// For a job whose ranks lie on these `nodes`. All ranks must agree whether it `is_crowded`,
    /// which means that they outnumber the CPUs, since that chooses algorithms.
    pub fn new(nodes: Arc<[u32]>, is_crowded: bool) -> Self {
        Self {
            nodes,
            is_crowded,
            pool: Pool::default(),
            history: History::default(),
            #[cfg(feature = "simulation")]
            forcing: Forcing::default(),
        }
    }

    /// The number of the node that a rank runs on.
    #[inline]
    pub fn node_of(&self, world_rank: Rank) -> u32 {
        self.nodes[world_rank as usize]
    }
}
