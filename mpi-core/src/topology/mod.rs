//! Virtual topologies: who is whose neighbour.

mod cartesian;
mod dims;
mod graph;

pub use cartesian::Cartesian;
pub use dims::dims_create;
pub use graph::{DistGraph, Graph, Neighbors};

use super::Comm;
use crate::{Error, ErrorKind, Result};

/// The arrangement of a communicator's ranks, as one of them sees it.
#[derive(Debug)]
pub struct Topology {
    sources: Vec<Option<usize>>,
    destinations: Vec<Option<usize>>,
    kind: TopologyKind,
}

/// What `MPI_Topo_test` tells, with the topology's description.
#[derive(Debug)]
pub enum TopologyKind {
    /// A grid.
    Cartesian(Cartesian),
    /// A graph that every rank knows whole.
    Graph(Graph),
    /// A graph of which each rank knows its own edges.
    DistGraph(DistGraph),
}

impl Topology {
    /// The topology as its member `rank` sees it.
    pub fn new(kind: TopologyKind, rank: usize) -> Self {
        let present = |ranks: &[usize]| ranks.iter().copied().map(Some).collect::<Vec<_>>();
        let both_ways = |neighbors: Vec<_>| (neighbors.clone(), neighbors);
        let (sources, destinations) = match &kind {
            TopologyKind::Cartesian(grid) => both_ways(grid.neighbors(rank)),
            TopologyKind::Graph(graph) => both_ways(present(graph.edges_from(rank))),
            TopologyKind::DistGraph(graph) => {
                (present(graph.sources().ranks), present(graph.destinations().ranks))
            }
        };
        Self { sources, destinations, kind }
    }

    /// Its kind and description.
    pub fn kind(&self) -> &TopologyKind {
        &self.kind
    }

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
        matches!(self.kind, TopologyKind::Cartesian(_))
    }
}

impl Comm {
    /// Its grid, or an error if it has none.
    pub fn cartesian(&self) -> Result<&Cartesian> {
        match self.topology().map(Topology::kind) {
            Some(TopologyKind::Cartesian(grid)) => Ok(grid),
            _ => Err(lacks("Cartesian")),
        }
    }

    /// Its graph, or an error if it has none.
    pub fn graph(&self) -> Result<&Graph> {
        match self.topology().map(Topology::kind) {
            Some(TopologyKind::Graph(graph)) => Ok(graph),
            _ => Err(lacks("graph")),
        }
    }

    /// This rank's part of its distributed graph, or an error if it has none.
    pub fn dist_graph(&self) -> Result<&DistGraph> {
        match self.topology().map(Topology::kind) {
            Some(TopologyKind::DistGraph(graph)) => Ok(graph),
            _ => Err(lacks("distributed-graph")),
        }
    }

    /// `MPI_Cart_map` and `MPI_Graph_map`: this process's rank in a topology of `size` ranks.
    ///
    /// Ranks are never reordered: the first `size` keep their ranks, and the rest are left out.
    pub fn topology_map(&self, size: usize) -> Result<Option<usize>> {
        self.require_intra("a topology")?;
        if size > self.size() {
            let available = self.size();
            let message =
                format!("the topology needs {size} ranks, but the communicator has {available}");
            return Err(Error::new(ErrorKind::Argument, message));
        }
        Ok(Some(self.rank()).filter(|&rank| rank < size))
    }
}

fn lacks(kind: &str) -> Error {
    Error::new(ErrorKind::Topology, format!("the communicator has no {kind} topology"))
}

/// Checks that `rank` is one of a topology's `size`.
fn check_rank(rank: usize, size: usize) -> Result<()> {
    if rank < size {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Rank, format!("rank {rank} is not in a topology of {size} ranks")))
}
