//! Communicators with topologies.

use std::sync::Arc;

use oxmpi_base::digest;
use oxmpi_base::{Error, ErrorKind, Group, Result};
use oxmpi_datatype::Primitive;

use super::agree::bytes;
use super::{Comm, Definition};
use crate::Cartesian;
use crate::DistGraph;
use crate::Graph;
use crate::Neighbors;
use crate::Topology;
use crate::TopologyKind;
use crate::coll::{self, Blocks, Call, Datatypes, Numbers};

/// An edge of a distributed graph: its source, destination and weight.
type Edge = [u32; 3];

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

    /// `MPI_Cart_create`. Ranks keep their order, and those beyond the grid get none.
    pub fn cart_create(&self, grid: Cartesian) -> Result<Option<Arc<Self>>> {
        self.block_on("MPI_Cart_create", self.cart_create_async(grid))
    }

    /// [`cart_create`](Self::cart_create), for the caller to poll.
    pub async fn cart_create_async(&self, grid: Cartesian) -> Result<Option<Arc<Self>>> {
        let (size, arguments) = (grid.size(), grid_digest(&grid));
        self.create_over_first("cart_create", size, arguments, TopologyKind::Cartesian(grid)).await
    }

    /// `MPI_Cart_sub`: the grid through this rank along the dimensions that `remain`.
    pub fn cart_sub(&self, remain: &[bool]) -> Result<Arc<Self>> {
        self.block_on("MPI_Cart_sub", self.cart_sub_async(remain))
    }

    /// [`cart_sub`](Self::cart_sub), for the caller to poll.
    pub async fn cart_sub_async(&self, remain: &[bool]) -> Result<Arc<Self>> {
        let (grid, members) = self.cartesian()?.slice(self.rank(), remain)?;
        let rank = members.partition_point(|&member| member < self.rank());
        let group = members.into_iter().map(|member| self.peers().world_rank(member)).collect();
        let arguments = digest(remain.iter().map(|&kept| kept.into()));
        self.create_with_topology(
            Definition::intra("cart_sub", group, rank),
            arguments,
            TopologyKind::Cartesian(grid),
        )
        .await
    }

    /// `MPI_Graph_create`. Ranks keep their order, and those beyond the graph get none.
    pub fn graph_create(&self, graph: Graph) -> Result<Option<Arc<Self>>> {
        self.block_on("MPI_Graph_create", self.graph_create_async(graph))
    }

    /// [`graph_create`](Self::graph_create), for the caller to poll.
    pub async fn graph_create_async(&self, graph: Graph) -> Result<Option<Arc<Self>>> {
        let arguments = digest(graph.index().iter().chain(graph.edges()).map(|&n| n as u64));
        self.create_over_first("graph_create", graph.size(), arguments, TopologyKind::Graph(graph))
            .await
    }

    /// `MPI_Dist_graph_create_adjacent`: each rank gives all its own edges, in the order that it wants.
    pub fn dist_graph_create_adjacent(
        &self,
        sources: Neighbors<'_>,
        destinations: Neighbors<'_>,
    ) -> Result<Arc<Self>> {
        let creation = self.dist_graph_create_adjacent_async(sources, destinations);
        self.block_on("MPI_Dist_graph_create_adjacent", creation)
    }

    /// [`dist_graph_create_adjacent`](Self::dist_graph_create_adjacent), for the caller to poll.
    pub async fn dist_graph_create_adjacent_async(
        &self,
        sources: Neighbors<'_>,
        destinations: Neighbors<'_>,
    ) -> Result<Arc<Self>> {
        self.require_intra("a topology")?;
        let graph = DistGraph::new(sources, destinations, self.size())?;
        let definition = Definition::intra("dist_graph_create", self.peers().clone(), self.rank());
        self.create_with_topology(definition, 0, TopologyKind::DistGraph(graph)).await
    }

    /// `MPI_Dist_graph_create`: any rank gives any edges. `sources[i]` has the next `degrees[i]` of
    /// `destinations`.
    ///
    /// A rank's neighbours are in the order of the ranks that gave them, and then as given.
    pub fn dist_graph_create(
        &self,
        sources: &[usize],
        degrees: &[usize],
        destinations: Neighbors<'_>,
    ) -> Result<Arc<Self>> {
        let creation = self.dist_graph_create_async(sources, degrees, destinations);
        self.block_on("MPI_Dist_graph_create", creation)
    }

    /// [`dist_graph_create`](Self::dist_graph_create), for the caller to poll.
    pub async fn dist_graph_create_async(
        &self,
        sources: &[usize],
        degrees: &[usize],
        destinations: Neighbors<'_>,
    ) -> Result<Arc<Self>> {
        self.require_intra("a topology")?;
        let given = edges(sources, degrees, destinations, self.size())?;
        let own = self.send_to_ends(&given).await?;
        let [incoming, outgoing]: [(Vec<_>, Vec<_>); 2] = [(1, 0), (0, 1)].map(|(near, far)| {
            let here = own.iter().filter(|edge| edge[near] as usize == self.rank());
            here.map(|edge| (edge[far] as usize, edge[2])).unzip()
        });
        let [incoming, outgoing] = [&incoming, &outgoing].map(|(ranks, weights)| Neighbors {
            ranks,
            weights: destinations.weights.map(|_| &weights[..]),
        });
        self.dist_graph_create_adjacent_async(incoming, outgoing).await
    }

    /// Gives each edge to the ranks at its ends, and returns those that end here.
    async fn send_to_ends(&self, edges: &[Edge]) -> Result<Vec<Edge>> {
        let mut addressed = Vec::with_capacity(2 * edges.len());
        for &edge @ [from, to, _] in edges {
            addressed.push((from, edge));
            addressed.extend((to != from).then_some((to, edge)));
        }
        addressed.sort_by_key(|&(rank, _)| rank);
        let [mut sent, mut received] = [(); 2].map(|()| vec![0usize; self.size()]);
        addressed.iter().for_each(|&(rank, _)| sent[rank as usize] += size_of::<Edge>());
        let [send, recv] = [&mut sent, &mut received].map(|counts| bytes(counts.as_mut_ptr(), 1));
        let call = Call::Alltoall { send: Some(send), recv };
        // SAFETY: each buffer has a count for each rank.
        unsafe { coll::run(self, self.next_sequence(), call) }.await?;

        let mut outgoing: Vec<_> = addressed.into_iter().map(|(_, edge)| edge).collect();
        let mut own =
            vec![Edge::default(); received.iter().sum::<usize>().div_ceil(size_of::<Edge>())];
        let starts = [&sent, &received].map(|counts| {
            let advance = |end: &mut usize, len: &usize| Some(std::mem::replace(end, *end + len));
            counts.iter().scan(0, advance).collect::<Vec<_>>()
        });
        let blocks = |edges: &mut [Edge], counts, starts| Blocks {
            base: edges.as_mut_ptr().cast(),
            counts: Numbers::Usize(counts),
            displacements: Numbers::Usize(starts),
            datatypes: Datatypes::Same(Primitive::Byte.datatype()),
        };
        let send = Some(blocks(&mut outgoing, &sent, &starts[0]));
        let call = Call::Alltoallv { send, recv: blocks(&mut own, &received, &starts[1]) };
        // SAFETY: the blocks lie end to end within their vectors, and any bytes are an edge.
        unsafe { coll::run(self, self.next_sequence(), call) }.await?;
        Ok(own)
    }

    /// Gives a topology to the first `size` ranks.
    async fn create_over_first(
        &self,
        origin: &'static str,
        size: usize,
        arguments: u64,
        kind: TopologyKind,
    ) -> Result<Option<Arc<Self>>> {
        let Some(rank) = self.topology_map(size)? else {
            self.next_sequence();
            return Ok(None);
        };
        let group: Group = if size == self.size() {
            self.peers().clone()
        } else {
            self.peers().iter().take(size).collect()
        };
        self.create_with_topology(Definition::intra(origin, group, rank), arguments, kind)
            .await
            .map(Some)
    }

    async fn create_with_topology(
        &self,
        definition: Definition,
        arguments: u64,
        kind: TopologyKind,
    ) -> Result<Arc<Self>> {
        let agreement = self.agreement(self.next_sequence(), &definition.group, definition.rank);
        let context = agreement.run(arguments).await?;
        let topology = Some(Arc::new(Topology::new(kind, definition.rank)));
        Ok(Self::new(&self.runtime, context, Definition { topology, ..definition }))
    }
}

fn lacks(kind: &str) -> Error {
    Error::new(ErrorKind::Topology, format!("the communicator has no {kind} topology"))
}

fn grid_digest(grid: &Cartesian) -> u64 {
    let periods = grid.periods().iter().map(|&periodic| periodic.into());
    digest(grid.dims().iter().map(|&length| length as u64).chain(periods))
}

/// Checks the arguments of [`Comm::dist_graph_create`], and lists their edges.
fn edges(
    sources: &[usize],
    degrees: &[usize],
    destinations: Neighbors<'_>,
    size: usize,
) -> Result<Vec<Edge>> {
    let total = degrees.iter().try_fold(0usize, |total, &degree| total.checked_add(degree));
    if sources.len() != degrees.len() || total != Some(destinations.ranks.len()) {
        let (sources, destinations) = (sources.len(), destinations.ranks.len());
        let message = format!(
            "each of the {sources} sources needs a degree, \
             and those must add up to the {destinations} destinations"
        );
        return Err(Error::new(ErrorKind::Argument, message));
    }
    Neighbors { ranks: sources, weights: None }.check(size)?;
    destinations.check(size)?;
    let from =
        sources.iter().zip(degrees).flat_map(|(&rank, &degree)| std::iter::repeat_n(rank, degree));
    let weight = |at: usize| destinations.weights.map_or(1, |weights| weights[at]);
    let ends = from.zip(destinations.ranks).enumerate();
    Ok(ends.map(|(at, (from, &to))| [from as u32, to as u32, weight(at)]).collect())
}
