//! Virtual topologies: who is whose neighbour.

mod cartesian;
mod check;
mod dims;
mod graph;

use std::sync::Arc;

use oxmpi_coll::Neighborhood;

pub use cartesian::Cartesian;
pub use dims::dims_create;
pub use graph::{DistGraph, Graph, Neighbors};

/// The arrangement of a communicator's ranks, as one of them sees it.
#[derive(Debug)]
pub struct Topology {
    neighborhood: Arc<Neighborhood>,
    kind: TopologyKind,
}

/// What `MPI_Topo_test` tells, with the topology's description.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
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
        let is_cartesian = matches!(kind, TopologyKind::Cartesian(_));
        Self { neighborhood: Arc::new(Neighborhood { sources, destinations, is_cartesian }), kind }
    }

    /// Its kind and description.
    pub fn kind(&self) -> &TopologyKind {
        &self.kind
    }

    /// The ranks that a neighbourhood collective receives from, block by block. `None` is the null
    /// process beyond a grid's edge.
    pub fn sources(&self) -> &[Option<usize>] {
        &self.neighborhood.sources
    }

    /// The ranks that a neighbourhood collective sends to, block by block.
    pub fn destinations(&self) -> &[Option<usize>] {
        &self.neighborhood.destinations
    }

    pub(crate) fn neighborhood(&self) -> &Arc<Neighborhood> {
        &self.neighborhood
    }
}
