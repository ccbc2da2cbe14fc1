//! Graphs, whole or distributed.

use oxmpi_base::{Error, ErrorKind, Result};

use super::check::check_rank;

/// A graph that every rank knows whole. Edges may repeat, and may be loops.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Graph {
    index: Vec<usize>,
    edges: Vec<usize>,
}

impl Graph {
    /// A graph in which rank `r`'s neighbours are `edges[index[r - 1]..index[r]]`.
    pub fn new(index: &[usize], edges: &[usize]) -> Result<Self> {
        if !index.is_sorted() || index.last().copied().unwrap_or(0) != edges.len() {
            let count = edges.len();
            let message =
                format!("a graph's index must be running totals that end at its {count} edges");
            return Err(Error::new(ErrorKind::Argument, message));
        }
        edges.iter().try_for_each(|&rank| check_rank(rank, index.len()))?;
        Ok(Self { index: index.into(), edges: edges.into() })
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.index.len()
    }

    /// For each rank, the number of edges from it and all before it.
    pub fn index(&self) -> &[usize] {
        &self.index
    }

    /// Each rank's neighbours in turn.
    pub fn edges(&self) -> &[usize] {
        &self.edges
    }

    /// `MPI_Graph_neighbors`.
    pub fn neighbors(&self, rank: usize) -> Result<&[usize]> {
        check_rank(rank, self.size()).map(|()| self.edges_from(rank))
    }

    pub(super) fn edges_from(&self, rank: usize) -> &[usize] {
        &self.edges[rank.checked_sub(1).map_or(0, |before| self.index[before])..self.index[rank]]
    }
}

/// The far ends of some edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neighbors<'a> {
    /// The ranks, which may repeat.
    pub ranks: &'a [usize],
    /// A weight for each, or `None` for `MPI_UNWEIGHTED`.
    pub weights: Option<&'a [u32]>,
}

impl Neighbors<'_> {
    /// Checks them against a communicator of `size` ranks.
    pub(crate) fn check(self, size: usize) -> Result<()> {
        if let Some(weights) = self.weights.filter(|weights| weights.len() != self.ranks.len()) {
            let (weights, edges) = (weights.len(), self.ranks.len());
            let message = format!("{weights} weights were given for {edges} edges");
            return Err(Error::new(ErrorKind::Argument, message));
        }
        self.ranks.iter().try_for_each(|&rank| check_rank(rank, size))
    }
}

/// One rank's edges in a distributed graph.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct DistGraph {
    /// The sources, and then the destinations.
    ranks: Vec<usize>,
    weights: Option<Vec<u32>>,
    sources: usize,
}

impl DistGraph {
    /// Checks a rank's edges against a communicator of `size` ranks.
    pub fn new(sources: Neighbors<'_>, destinations: Neighbors<'_>, size: usize) -> Result<Self> {
        let sides = [sources, destinations];
        sides.iter().try_for_each(|side| side.check(size))?;
        let is_weighted = sides.iter().any(|side| side.weights.is_some());
        let is_bare = |side: &Neighbors<'_>| side.weights.is_none() && !side.ranks.is_empty();
        if is_weighted && sides.iter().any(is_bare) {
            let message = "give weights for both the sources and the destinations, or for neither";
            return Err(Error::new(ErrorKind::Argument, message));
        }
        Ok(Self {
            ranks: sides.map(|side| side.ranks).concat(),
            weights: is_weighted.then(|| sides.map(|side| side.weights.unwrap_or(&[])).concat()),
            sources: sources.ranks.len(),
        })
    }

    /// The edges that lead to this rank.
    pub fn sources(&self) -> Neighbors<'_> {
        self.part(0..self.sources)
    }

    /// The edges that lead from this rank.
    pub fn destinations(&self) -> Neighbors<'_> {
        self.part(self.sources..self.ranks.len())
    }

    /// Whether weights were given.
    pub fn is_weighted(&self) -> bool {
        self.weights.is_some()
    }

    fn part(&self, edges: std::ops::Range<usize>) -> Neighbors<'_> {
        let weights = self.weights.as_ref().map(|weights| &weights[edges.clone()]);
        Neighbors { ranks: &self.ranks[edges], weights }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_graph_keeps_repeated_edges_and_loops() {
        let graph = Graph::new(&[3, 3, 4], &[2, 2, 0, 1]).unwrap();
        let lists: Vec<_> = (0..3).map(|rank| graph.neighbors(rank).unwrap()).collect();
        assert_eq!(lists, [&[2, 2, 0][..], &[], &[1]]);
        assert_eq!(graph.neighbors(3).unwrap_err().kind(), ErrorKind::Rank);
        assert_eq!(Graph::new(&[], &[]).unwrap().size(), 0);
    }

    #[test]
    fn a_malformed_graph_is_refused() {
        assert_eq!(Graph::new(&[2, 1], &[0]).unwrap_err().kind(), ErrorKind::Argument);
        assert_eq!(Graph::new(&[1, 3], &[0, 1]).unwrap_err().kind(), ErrorKind::Argument);
        assert_eq!(Graph::new(&[1, 2], &[0, 2]).unwrap_err().kind(), ErrorKind::Rank);
    }

    #[test]
    fn weights_are_for_all_edges_or_none() {
        let weighted = Neighbors { ranks: &[1, 0], weights: Some(&[5, 6]) };
        let bare = |ranks| Neighbors { ranks, weights: None };
        let graph = DistGraph::new(bare(&[]), weighted, 2).unwrap();
        assert_eq!((graph.destinations(), graph.sources().weights), (weighted, Some(&[][..])));
        assert!(DistGraph::new(bare(&[0]), weighted, 2).is_err());
        assert!(DistGraph::new(Neighbors { ranks: &[1], ..weighted }, weighted, 2).is_err());
        assert_eq!(DistGraph::new(bare(&[2]), bare(&[]), 2).unwrap_err().kind(), ErrorKind::Rank);
    }
}
