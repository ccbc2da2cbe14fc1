//! Topologies. Ranks are never reordered, which MPI allows.

use std::ffi::c_int;

use oxmpi_core::{self as raw, Cartesian, Graph, Neighbors, TopologyKind};

use crate::abi::{self, *};
use crate::boundary::{Array, Number, Out, OutArray, Result};
use crate::objects::comm::Comm;

type New = Out<MPI_Comm>;
type Ints = Array<c_int>;
type OutInts = OutArray<c_int>;

fn fill(array: OutInts, room: c_int, values: &[usize]) -> Result {
    let room = room.non_negative(MPI_ERR_ARG, "an array's length")?;
    array.fill(room, values.iter().map(|&value| value as c_int))
}

fn flags(array: Ints, length: usize) -> Result<Vec<bool>> {
    Ok(array.read(length)?.iter().map(|&flag| flag != 0).collect())
}

fn rank(rank: c_int) -> Result<usize> {
    rank.non_negative(MPI_ERR_RANK, "rank")
}

pub fn topo_test(comm: Comm, kind: Out<c_int>) -> Result {
    kind.give(match comm.topology().map(raw::Topology::kind) {
        Some(TopologyKind::Cartesian(_)) => MPI_CART,
        Some(TopologyKind::Graph(_)) => MPI_GRAPH,
        Some(TopologyKind::DistGraph(_)) => MPI_DIST_GRAPH,
        None => MPI_UNDEFINED,
    })
}

pub fn dims_create(nodes: c_int, ndims: c_int, dims: OutInts) -> Result {
    let mut chosen =
        dims.as_input().non_negatives(ndims.non_negative(MPI_ERR_DIMS, "ndims")?, MPI_ERR_DIMS)?;
    raw::dims_create(nodes.non_negative(MPI_ERR_DIMS, "nnodes")?, &mut chosen)?;
    fill(dims, ndims, &chosen)
}

fn grid(ndims: c_int, dims: Ints, periods: Ints) -> Result<Cartesian> {
    let ndims = ndims.non_negative(MPI_ERR_DIMS, "ndims")?;
    Ok(Cartesian::new(&dims.non_negatives(ndims, MPI_ERR_DIMS)?, &flags(periods, ndims)?)?)
}

pub fn cart_create(
    comm: Comm,
    ndims: c_int,
    dims: Ints,
    periods: Ints,
    _reorder: c_int,
    new: New,
) -> Result {
    new.give(comm.insert_child(comm.cart_create(grid(ndims, dims, periods)?)?)?)
}

/// As in other MPIs, the grid may be empty, and then has a place for no rank.
pub fn cart_map(comm: Comm, ndims: c_int, dims: Ints, _periods: Ints, rank: Out<c_int>) -> Result {
    let dims = dims.non_negatives(ndims.non_negative(MPI_ERR_DIMS, "ndims")?, MPI_ERR_DIMS)?;
    let size = dims.into_iter().fold(1, usize::saturating_mul);
    rank.give(c_int::or_undefined(comm.topology_map(size)?))
}

pub fn cartdim_get(comm: Comm, ndims: Out<c_int>) -> Result {
    ndims.give(comm.cartesian()?.dims().len() as c_int)
}

pub fn cart_get(comm: Comm, room: c_int, dims: OutInts, periods: OutInts, at: OutInts) -> Result {
    let grid = comm.cartesian()?;
    fill(dims, room, grid.dims())?;
    periods.fill(room as usize, grid.periods().iter().map(|&wraps| wraps.into()))?;
    fill(at, room, &grid.coords(comm.rank())?)
}

pub fn cart_rank(comm: Comm, coords: Ints, rank: Out<c_int>) -> Result {
    let grid = comm.cartesian()?;
    let coords: Vec<_> = coords.read(grid.dims().len())?.iter().map(|&at| at.into()).collect();
    rank.give(grid.rank(&coords)? as c_int)
}

pub fn cart_coords(comm: Comm, of: c_int, room: c_int, coords: OutInts) -> Result {
    fill(coords, room, &comm.cartesian()?.coords(rank(of)?)?)
}

pub fn cart_shift(comm: Comm, axis: c_int, by: c_int, from: Out<c_int>, to: Out<c_int>) -> Result {
    let axis = axis.non_negative(MPI_ERR_ARG, "direction")?;
    let (source, destination) = comm.cartesian()?.shift(comm.rank(), axis, by.into())?;
    from.set(source.map_or(MPI_PROC_NULL, |rank| rank as c_int));
    to.give(destination.map_or(MPI_PROC_NULL, |rank| rank as c_int))
}

pub fn cart_sub(comm: Comm, remain: Ints, new: New) -> Result {
    new.give(comm.insert_child(comm.cart_sub(&flags(remain, comm.cartesian()?.dims().len())?)?)?)
}

fn graph(nodes: c_int, index: Ints, edges: Ints) -> Result<Graph> {
    let index = index.non_negatives(nodes.non_negative(MPI_ERR_ARG, "nnodes")?, MPI_ERR_ARG)?;
    Ok(Graph::new(&index, &edges.non_negatives(index.last().copied().unwrap_or(0), MPI_ERR_RANK)?)?)
}

pub fn graph_create(
    comm: Comm,
    nodes: c_int,
    index: Ints,
    edges: Ints,
    _reorder: c_int,
    new: New,
) -> Result {
    new.give(comm.insert_child(comm.graph_create(graph(nodes, index, edges)?)?)?)
}

pub fn graph_map(comm: Comm, nodes: c_int, index: Ints, edges: Ints, rank: Out<c_int>) -> Result {
    rank.give(c_int::or_undefined(comm.topology_map(graph(nodes, index, edges)?.size())?))
}

pub fn graphdims_get(comm: Comm, nodes: Out<c_int>, edges: Out<c_int>) -> Result {
    let graph = comm.graph()?;
    nodes.set(graph.size() as c_int);
    edges.give(graph.edges().len() as c_int)
}

pub fn graph_get(comm: Comm, nodes: c_int, room: c_int, index: OutInts, edges: OutInts) -> Result {
    let graph = comm.graph()?;
    fill(index, nodes, graph.index())?;
    fill(edges, room, graph.edges())
}

pub fn graph_neighbors_count(comm: Comm, of: c_int, count: Out<c_int>) -> Result {
    count.give(comm.graph()?.neighbors(rank(of)?)?.len() as c_int)
}

pub fn graph_neighbors(comm: Comm, of: c_int, room: c_int, neighbors: OutInts) -> Result {
    fill(neighbors, room, comm.graph()?.neighbors(rank(of)?)?)
}

/// One end of each of some edges.
struct Ends {
    ranks: Vec<usize>,
    weights: Option<Vec<u32>>,
}

impl Ends {
    fn read(count: usize, ranks: Ints, weights: Ints) -> Result<Self> {
        let weights = match weights.address() {
            address if address == abi::unweighted() => None,
            // `MPI_WEIGHTS_EMPTY` has no weights, which the core refuses if there are edges.
            address if address == abi::weights_empty() => Some(Vec::new()),
            _ => {
                Some(weights.non_negatives(count, MPI_ERR_ARG)?.iter().map(|&w| w as u32).collect())
            }
        };
        Ok(Self { ranks: ranks.non_negatives(count, MPI_ERR_RANK)?, weights })
    }

    fn neighbors(&self) -> Neighbors<'_> {
        Neighbors { ranks: &self.ranks, weights: self.weights.as_deref() }
    }
}

pub fn dist_graph_create(
    comm: Comm,
    (n, sources, degrees): (c_int, Ints, Ints),
    destinations: Ints,
    weights: Ints,
    _hints: raw::Info,
    _reorder: c_int,
    new: New,
) -> Result {
    let n = n.non_negative(MPI_ERR_ARG, "n")?;
    let (sources, degrees) =
        (sources.non_negatives(n, MPI_ERR_RANK)?, degrees.non_negatives(n, MPI_ERR_ARG)?);
    let ends = Ends::read(degrees.iter().sum(), destinations, weights)?;
    new.give(comm.insert_child(comm.dist_graph_create(&sources, &degrees, ends.neighbors())?)?)
}

pub fn dist_graph_create_adjacent(
    comm: Comm,
    sources: (c_int, Ints, Ints),
    destinations: (c_int, Ints, Ints),
    _hints: raw::Info,
    _reorder: c_int,
    new: New,
) -> Result {
    let read = |(degree, ranks, weights): (c_int, _, _)| {
        Ends::read(degree.non_negative(MPI_ERR_ARG, "a degree")?, ranks, weights)
    };
    let (sources, destinations) = (read(sources)?, read(destinations)?);
    let made = comm.dist_graph_create_adjacent(sources.neighbors(), destinations.neighbors())?;
    new.give(comm.insert_child(made)?)
}

pub fn dist_graph_neighbors_count(
    comm: Comm,
    sources: Out<c_int>,
    destinations: Out<c_int>,
    weighted: Out<c_int>,
) -> Result {
    let graph = comm.dist_graph()?;
    sources.set(graph.sources().ranks.len() as c_int);
    destinations.set(graph.destinations().ranks.len() as c_int);
    weighted.give(graph.is_weighted().into())
}

pub fn dist_graph_neighbors(
    comm: Comm,
    sources: (c_int, OutInts, OutInts),
    destinations: (c_int, OutInts, OutInts),
) -> Result {
    let graph = comm.dist_graph()?;
    for ((room, ranks, weights), ends) in
        [(sources, graph.sources()), (destinations, graph.destinations())]
    {
        fill(ranks, room, ends.ranks)?;
        let unwanted = [abi::unweighted(), abi::weights_empty()];
        if let Some(known) = ends.weights
            && !unwanted.contains(&weights.as_input().address())
        {
            weights.fill(room as usize, known.iter().map(|&weight| weight as c_int))?;
        }
    }
    Ok(())
}
