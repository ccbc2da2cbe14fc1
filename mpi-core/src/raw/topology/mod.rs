//! Virtual topologies: who is whose neighbour.

/// The arrangement of a communicator's ranks, as one of them sees it.
#[derive(Debug)]
pub struct Topology {
    sources: Vec<Option<usize>>,
    destinations: Vec<Option<usize>>,
    cartesian: bool,
}

impl Topology {
    /// The ranks that a neighbourhood collective receives from, block by block. `None` is the null
    /// process beyond a grid's edge.
    pub fn sources(&self) -> &[Option<usize>] {
        &self.sources
    }

    /// The ranks that a neighbourhood collective sends to, block by block.
    pub fn destinations(&self) -> &[Option<usize>] {
        &self.destinations
    }

    /// Whether this is a grid, where the block sent to neighbour `i` arrives as block `i ^ 1`, even
    /// if both neighbours in a dimension are one process.
    pub fn is_cartesian(&self) -> bool {
        self.cartesian
    }
}
