//! Grids and graphs.

use std::ops::Deref;

use super::Communicator;
use crate::raw::{self, Cartesian, Neighbors, Topology, TopologyKind};
use crate::{Error, ErrorKind, Result};

/// # Topologies
///
/// Each constructor is collective, and keeps the ranks in their order. For a topology of fewer
/// ranks, [`split_some`](Self::split_some) first.
impl<'u> Communicator<'u> {
    /// The ranks as a row-major grid, whose `periodic` dimensions wrap round. Zeros in `dims` are
    /// filled in by [`Grid::balance`].
    pub fn cartesian(&self, dims: &[usize], periodic: &[bool]) -> Result<Grid<'u>> {
        let grid = || Cartesian::new(&Grid::balance(self.size(), dims)?, periodic);
        self.derive("cartesian", |raw| raw.cart_create(grid()?))?.ok_or_else(left_out)?.try_into()
    }

    /// The ranks as a graph that each knows whole. `neighbors[r]` lists the neighbours of rank `r`,
    /// and each edge must be listed at both its ends.
    pub fn graph(&self, neighbors: &[impl AsRef<[usize]>]) -> Result<Self> {
        if neighbors.len() != self.size() {
            let (lists, size) = (neighbors.len(), self.size());
            let message = format!("there are {lists} lists of neighbours for {size} ranks");
            return self.call("graph", || Err(Error::new(ErrorKind::Topology, message)));
        }
        let (mut ends, mut edges) = (Vec::new(), Vec::new());
        for list in neighbors {
            edges.extend(list.as_ref());
            ends.push(edges.len());
        }
        self.derive("graph", |raw| raw.graph_create(raw::Graph::new(&ends, &edges)?))?
            .ok_or_else(left_out)
    }

    /// The ranks as a directed graph, in which each gives the edges into and out of itself.
    pub fn dist_graph_adjacent(&self, sources: &[usize], destinations: &[usize]) -> Result<Self> {
        let (sources, destinations) = (unweighted(sources), unweighted(destinations));
        self.derive_one("dist_graph_adjacent", |raw| {
            raw.dist_graph_create_adjacent(sources, destinations)
        })
    }

    /// As [`dist_graph_adjacent`](Self::dist_graph_adjacent), with each edge as `(rank, weight)`.
    pub fn weighted_dist_graph_adjacent(
        &self,
        sources: &[(usize, u32)],
        destinations: &[(usize, u32)],
    ) -> Result<Self> {
        let sides = [sources, destinations].map(|edges| edges.iter().copied().unzip());
        let [sources, destinations] = sides.each_ref().map(weighted);
        self.derive_one("weighted_dist_graph_adjacent", |raw| {
            raw.dist_graph_create_adjacent(sources, destinations)
        })
    }

    /// The ranks as a directed graph, in which any rank may give any `(source, destination)` edges.
    pub fn dist_graph(&self, edges: &[(usize, usize)]) -> Result<Self> {
        let (sources, destinations): (Vec<_>, Vec<_>) = edges.iter().copied().unzip();
        let degrees = vec![1; edges.len()];
        self.derive_one("dist_graph", |raw| {
            raw.dist_graph_create(&sources, &degrees, unweighted(&destinations))
        })
    }

    /// As [`dist_graph`](Self::dist_graph), with each edge as `(source, destination, weight)`.
    pub fn weighted_dist_graph(&self, edges: &[(usize, usize, u32)]) -> Result<Self> {
        let (sources, ends): (Vec<_>, _) =
            edges.iter().map(|&(from, to, weight)| (from, (to, weight))).unzip();
        let degrees = vec![1; edges.len()];
        self.derive_one("weighted_dist_graph", |raw| {
            raw.dist_graph_create(&sources, &degrees, weighted(&ends))
        })
    }

    /// The weights of the edges from the [`sources`](Self::sources) and of those to the
    /// [`destinations`](Self::destinations), if it is a graph that has weights.
    pub fn weights(&self) -> Option<(&[u32], &[u32])> {
        let TopologyKind::DistGraph(graph) = self.raw.topology()?.kind() else { return None };
        graph.sources().weights.zip(graph.destinations().weights)
    }

    /// The neighbours that this rank receives from, in the order of their blocks. In a grid they
    /// are, for each dimension, the rank below and the rank above, or `None` beyond an edge.
    pub fn sources(&self) -> &[Option<usize>] {
        self.raw.topology().map_or(&[], Topology::sources)
    }

    /// The neighbours that this rank sends to, in the order of their blocks.
    pub fn destinations(&self) -> &[Option<usize>] {
        self.raw.topology().map_or(&[], Topology::destinations)
    }
}

fn unweighted(ranks: &[usize]) -> Neighbors<'_> {
    Neighbors { ranks, weights: None }
}

fn weighted((ranks, weights): &(Vec<usize>, Vec<u32>)) -> Neighbors<'_> {
    Neighbors { ranks, weights: Some(weights) }
}

fn left_out() -> Error {
    Error::new(ErrorKind::Topology, "the topology leaves this rank out")
}

/// A communicator whose ranks form a grid, from [`Communicator::cartesian`].
///
/// ```
/// # let universe = oxmpi::init()?;
/// # let world = universe.world();
/// let torus = world.cartesian(&[0, 0], &[true, true])?;
/// let (left, right) = torus.shift(1, 1)?;
/// let mut from_left = 0;
/// torus.sendrecv(&torus.rank(), right, 0, &mut from_left, left, 0)?;
/// assert_eq!(Some(from_left), left);
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Grid<'u>(Communicator<'u>);

impl Grid<'_> {
    /// Fills in the zeros of `dims` so that the grid has `ranks` ranks, and is as square as it can be.
    pub fn balance(ranks: usize, dims: &[usize]) -> Result<Vec<usize>> {
        let mut dims = dims.to_vec();
        raw::dims_create(ranks, &mut dims)?;
        Ok(dims)
    }

    /// See [`Communicator::to_static`].
    pub fn to_static(&self) -> Grid<'static> {
        Grid(self.0.to_static())
    }

    /// The number of ranks along each dimension.
    pub fn dims(&self) -> &[usize] {
        self.shape().dims()
    }

    /// Whether each dimension wraps round.
    pub fn periodic(&self) -> &[bool] {
        self.shape().periods()
    }

    /// Where a rank is in the grid.
    pub fn coordinates(&self, rank: usize) -> Result<Vec<usize>> {
        self.call("coordinates", || self.shape().coords(rank))
    }

    /// The rank at these coordinates, which wrap round in periodic dimensions.
    pub fn rank_at(&self, coordinates: &[isize]) -> Result<usize> {
        let coordinates = Vec::from_iter(coordinates.iter().map(|&at| at as i64));
        self.call("rank_at", || self.shape().rank(&coordinates))
    }

    /// This rank's source and destination when all data moves `distance` along `dimension`. `None`
    /// is beyond the edge: sending to it or receiving from it does nothing.
    pub fn shift(
        &self,
        dimension: usize,
        distance: isize,
    ) -> Result<(Option<usize>, Option<usize>)> {
        self.call("shift", || self.shape().shift(self.rank(), dimension, distance as i64))
    }

    /// The grid through this rank along the dimensions that are `kept`. It is collective.
    pub fn slice(&self, kept: &[bool]) -> Result<Self> {
        self.0.derive_one("slice", |raw| raw.cart_sub(kept))?.try_into()
    }

    fn shape(&self) -> &Cartesian {
        self.0.raw.cartesian().expect("it was checked to be a grid")
    }
}

impl<'u> Deref for Grid<'u> {
    type Target = Communicator<'u>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'u> From<Grid<'u>> for Communicator<'u> {
    fn from(grid: Grid<'u>) -> Self {
        grid.0
    }
}

/// Succeeds for a communicator that has a grid, such as the duplicate of one.
impl<'u> TryFrom<Communicator<'u>> for Grid<'u> {
    type Error = Error;

    fn try_from(communicator: Communicator<'u>) -> Result<Self> {
        communicator.raw.cartesian()?;
        Ok(Self(communicator))
    }
}
