//! Buffers that are divided among ranks.

use std::ops::Range;

use crate::call::{Blocks, Datatypes};
use crate::view::View;

/// Where each part of a row begins, in elements.
#[derive(Clone, Copy)]
pub(crate) enum Offsets<'a> {
    /// Each has `each` elements, and the first `longer` have one more.
    Even { each: usize, longer: usize },
    /// Each part's start, and then the end.
    Listed(&'a [usize]),
}

impl Offsets<'_> {
    #[inline]
    pub(crate) fn of(each: usize) -> Self {
        Self::Even { each, longer: 0 }
    }

    /// `count` elements in `parts` parts that are as equal as can be.
    pub(crate) fn dividing(count: usize, parts: usize) -> Self {
        Self::Even { each: count / parts, longer: count % parts }
    }

    #[inline]
    pub(crate) fn at(self, part: usize) -> usize {
        match self {
            Self::Even { each, longer } => part * each + part.min(longer),
            Self::Listed(starts) => starts[part],
        }
    }

    /// The list for parts of these lengths.
    pub(crate) fn list(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
        let ends = lengths.scan(0, |end, len| {
            *end += len;
            Some(*end)
        });
        let mut starts = Vec::with_capacity(ends.size_hint().1.unwrap_or(0) + 1);
        starts.push(0);
        starts.extend(ends);
        starts
    }
}

/// Parts that lie one after another, so that several can go in one message.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub(crate) all: View<'a>,
    offsets: Offsets<'a>,
    /// What turns a rank into its part's index in `offsets`.
    shift: isize,
}

impl<'a> Row<'a> {
    #[inline]
    pub(crate) fn new(all: View<'a>, offsets: Offsets<'a>) -> Self {
        Self { all, offsets, shift: 0 }
    }

    /// `all` in `parts` parts that are as equal as can be.
    pub(crate) fn dividing(all: View<'a>, parts: usize) -> Self {
        Self::new(all, Offsets::dividing(all.count(), parts))
    }

    /// Other elements, cut in the same way.
    pub(crate) fn over(self, all: View<'a>) -> Self {
        Self { all, ..self }
    }

    /// The same row, in which rank 0 has the part that `first` had.
    pub(crate) fn counted_from(self, first: isize) -> Self {
        Self { shift: self.shift + first, ..self }
    }

    /// The element at which the part of `rank` begins.
    #[inline(always)]
    pub(crate) fn start(&self, rank: usize) -> usize {
        self.offsets.at(rank.wrapping_add_signed(self.shift))
    }

    #[inline(always)]
    pub(crate) fn span(&self, ranks: Range<usize>) -> View<'a> {
        self.all.slice(self.start(ranks.start)..self.start(ranks.end))
    }

    #[inline(always)]
    pub(crate) fn part(&self, rank: usize) -> View<'a> {
        self.span(rank..rank + 1)
    }
}

/// A block for each peer, wherever they lie.
#[derive(Clone, Copy)]
pub(crate) enum Parts<'a> {
    Row(Row<'a>),
    Scattered(Scattered<'a>),
    /// The same block for all.
    Repeated(View<'a>),
}

impl<'a> Parts<'a> {
    #[inline(always)]
    pub(crate) fn part(&self, peer: usize) -> View<'a> {
        match self {
            Self::Row(row) => row.part(peer),
            Self::Scattered(blocks) => blocks.part(peer),
            Self::Repeated(block) => *block,
        }
    }
}

/// [`Blocks`] that have been checked.
#[derive(Clone, Copy)]
pub(crate) struct Scattered<'a>(Blocks<'a>);

impl<'a> Scattered<'a> {
    /// # Safety
    /// Each block that will be asked for meets the conditions of [`View::new`].
    pub(crate) unsafe fn new(blocks: Blocks<'a>) -> Self {
        Self(blocks)
    }

    #[inline(always)]
    fn part(&self, peer: usize) -> View<'a> {
        let Blocks { base, counts, displacements, datatypes } = self.0;
        let (datatype, unit) = match datatypes {
            Datatypes::Same(datatype) => (datatype, datatype.extent()),
            Datatypes::Each(datatypes) => (&datatypes[peer], 1),
        };
        let base = base.wrapping_offset((displacements.get(peer) as isize).wrapping_mul(unit));
        // SAFETY: promised at construction.
        unsafe { View::new(base, counts.get(peer) as usize, datatype) }
    }
}
