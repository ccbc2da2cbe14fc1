//! The parts of a buffer that belong to each peer.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::{Datatype, Region, overlap};
use crate::raw::coll::{self, Datatypes, Numbers};
use crate::{Element, Error, ErrorKind, Result};

/// Which part of a contiguous buffer goes to, or comes from, each peer in a `v` collective.
///
/// It stands for MPI's counts, displacements and, in the `w` forms, datatypes. A call refuses blocks
/// that reach outside its buffer, and blocks to receive into that overlap. Clones are cheap.
///
/// ```
/// use oxmpi::Blocks;
/// # let universe = oxmpi::init()?;
/// # let world = universe.world();
/// // Rank r contributes r + 1 elements.
/// let blocks = Blocks::new(1..=world.size());
/// let mut all = vec![0; blocks.reach()];
/// world.allgatherv(&vec![world.rank(); world.rank() + 1], &mut all, &blocks)?;
/// assert_eq!(all[blocks.range(0)], [0]);
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
#[derive(Clone)]
pub struct Blocks<T>(Arc<Partition>, PhantomData<T>);

/// [`Blocks`] of any element type.
pub(crate) struct Partition {
    counts: Vec<usize>,
    starts: Vec<usize>,
    /// If there are any, each block is one item of its datatype, based at the buffer's start.
    datatypes: Vec<oxmpi_datatype::Datatype>,
    /// The elements from each block's first to its last.
    ranges: Vec<Range<usize>>,
    reach: usize,
    disjoint: OnceLock<bool>,
}

impl<T: Element> Blocks<T> {
    /// Blocks of these lengths, end to end from the start of the buffer.
    pub fn new(counts: impl IntoIterator<Item = usize>) -> Self {
        let mut end = 0_usize;
        Self::at(counts.into_iter().map(|count| {
            let start = end;
            // No buffer is that long, so a call refuses blocks that saturate.
            end = end.saturating_add(count);
            start..end
        }))
    }

    /// Blocks at these ranges of the buffer.
    pub fn at(ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let ranges: Vec<_> =
            ranges.into_iter().map(|range| range.start..range.end.max(range.start)).collect();
        let counts = ranges.iter().map(Range::len).collect();
        let starts = ranges.iter().map(|range| range.start).collect();
        Self::assemble(counts, starts, Vec::new(), ranges)
    }

    /// Blocks that these datatypes select from the buffer, as in `MPI_Alltoallw`.
    ///
    /// The first receive into interleaved blocks takes an extra pass to check them, so keep them
    /// for the next call.
    pub fn selected(datatypes: impl IntoIterator<Item = Datatype<T>>) -> Self {
        let (datatypes, ranges): (Vec<_>, Vec<_>) = datatypes
            .into_iter()
            .map(|datatype| (datatype.raw().clone(), datatype.range()))
            .unzip();
        Self::assemble(vec![1; ranges.len()], vec![0; ranges.len()], datatypes, ranges)
    }

    fn assemble(
        counts: Vec<usize>,
        starts: Vec<usize>,
        datatypes: Vec<oxmpi_datatype::Datatype>,
        ranges: Vec<Range<usize>>,
    ) -> Self {
        let reach = ranges.iter().map(|range| range.end).max().unwrap_or(0);
        let disjoint = OnceLock::new();
        Self(
            Arc::new(Partition { counts, starts, datatypes, ranges, reach, disjoint }),
            PhantomData,
        )
    }

    /// The least length of a buffer that holds every block.
    pub fn reach(&self) -> usize {
        self.0.reach
    }

    /// The indices of a block, from its first element to its last.
    ///
    /// # Panics
    /// If there is no such block.
    pub fn range(&self, block: usize) -> Range<usize> {
        self.0.ranges[block].clone()
    }

    /// The [`range`](Self::range) of each block.
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.0.ranges.iter().cloned()
    }

    /// The number of elements in each block.
    pub(crate) fn counts(&self) -> Vec<usize> {
        let element = T::SHAPE.packed_size().max(1);
        match &*self.0.datatypes {
            [] => self.0.counts.clone(),
            each => each.iter().map(|datatype| datatype.size() / element).collect(),
        }
    }

    pub(crate) fn partition(&self) -> Arc<Partition> {
        self.0.clone()
    }
}

impl<T> fmt::Debug for Blocks<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Blocks").field(&self.0.ranges).finish()
    }
}

impl Partition {
    /// The blocks of `buffer` to send to `peers` peers.
    pub(crate) fn read<'a>(&'a self, buffer: &'a Region, peers: usize) -> Result<coll::Blocks<'a>> {
        let buffer = buffer.contiguous()?;
        let (blocks, reach, len) = (self.counts.len(), self.reach, buffer.count);
        if blocks != peers {
            let message = format!("there are {blocks} blocks for {peers} peers: each needs one");
            return Err(Error::new(ErrorKind::Count, message));
        }
        if reach > len || reach > isize::MAX as usize {
            let message = format!("the blocks need {reach} elements, but the buffer has {len}");
            return Err(Error::new(ErrorKind::Buffer, message));
        }
        Ok(coll::Blocks {
            base: buffer.base,
            counts: Numbers::Usize(&self.counts),
            displacements: Numbers::Usize(&self.starts),
            datatypes: match &*self.datatypes {
                [] => Datatypes::Same(buffer.datatype),
                each => Datatypes::Each(each),
            },
        })
    }

    /// The blocks of `buffer` to receive into from `peers` peers.
    pub(crate) fn write<'a>(
        &'a self,
        buffer: &'a Region,
        peers: usize,
    ) -> Result<coll::Blocks<'a>> {
        let blocks = self.read(buffer, peers)?;
        if *self.disjoint.get_or_init(|| self.is_disjoint()) {
            return Ok(blocks);
        }
        Err(Error::new(ErrorKind::Buffer, "blocks that overlap cannot be received into"))
    }

    fn is_disjoint(&self) -> bool {
        if !self.datatypes.is_empty() {
            return overlap::are_disjoint(self.datatypes.iter().map(|datatype| (datatype, 1)));
        }
        let mut ranges: Vec<_> = self.ranges.iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.array_windows().all(|[first, second]| first.end <= second.start)
    }
}
