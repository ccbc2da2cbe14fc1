//! Random derived datatypes of 32-bit integers, and buffers for them.

use std::ops::Range;

use fastrand::Rng;

/// A datatype. Its data never overlaps, and lies within its bounds, so it can be received into.
#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    Element,
    Contiguous(usize, Box<Self>),
    Vector {
        count: usize,
        len: usize,
        stride: usize,
        old: Box<Self>,
    },
    Indexed(Vec<Range<usize>>, Box<Self>),
    Subarray {
        shape: [usize; 2],
        ranges: [Range<usize>; 2],
        old: Box<Self>,
    },
    /// Rows are dealt in blocks and columns in turn, over a grid of two by two.
    Darray {
        shape: [usize; 2],
        cycle: usize,
        rank: usize,
        old: Box<Self>,
    },
    /// Parts at offsets in elements, resized to start at 0 and have this extent.
    Struct {
        parts: Vec<(usize, Self)>,
        extent: usize,
    },
}

/// Blocks of these lengths, in a random order in memory and with gaps.
pub fn scattered(rng: &mut Rng, lens: impl IntoIterator<Item = usize>) -> Vec<Range<usize>> {
    let mut blocks: Vec<_> = lens.into_iter().map(|len| 0..len).collect();
    let mut order: Vec<_> = (0..blocks.len()).collect();
    let widest_gap = rng.usize(..3);
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    let mut end = 0;
    for block in order {
        let start = end + rng.usize(..=widest_gap);
        end = start + blocks[block].len();
        blocks[block] = start..end;
    }
    blocks
}

pub fn reach(blocks: &[Range<usize>]) -> usize {
    blocks.iter().map(|block| block.end).max().unwrap_or(0)
}

impl Layout {
    /// As often plain as not.
    pub fn random(rng: &mut Rng) -> Self {
        let depth = rng.choice([0, 0, 1, 2]).unwrap();
        Self::nested(rng, depth)
    }

    fn nested(rng: &mut Rng, depth: usize) -> Self {
        if depth == 0 {
            return Self::Element;
        }
        let old = Box::new(Self::nested(rng, depth - 1));
        let (count, len) = (rng.usize(1..4), rng.usize(1..4));
        match rng.u8(..6) {
            0 => Self::Contiguous(count, old),
            1 => Self::Vector { count, len, stride: len + rng.usize(..3), old },
            2 => {
                let lens: Vec<_> = (0..count).map(|_| rng.usize(1..4)).collect();
                Self::Indexed(scattered(rng, lens), old)
            }
            3 => {
                let ranges = [count, len].map(|len| scattered(rng, [len]).remove(0));
                let shape = [0, 1].map(|axis| ranges[axis].end + rng.usize(..2));
                Self::Subarray { shape, ranges, old: old.starting_at_zero() }
            }
            4 => {
                let (shape, rank) = ([count + 1, len + rng.usize(1..5)], rng.usize(..4));
                Self::Darray { shape, cycle: len, rank, old: old.starting_at_zero() }
            }
            _ => {
                let parts = [*old, Self::nested(rng, depth - 1)];
                let places = scattered(rng, parts.iter().map(|part| part.bounds().end));
                let extent = reach(&places) + rng.usize(..2);
                let parts = places.iter().map(|place| place.start).zip(parts).collect();
                Self::Struct { parts, extent }
            }
        }
    }

    /// An array's bounds start at 0 whatever its element's do, which would leave data outside them.
    fn starting_at_zero(self: Box<Self>) -> Box<Self> {
        match self.bounds() {
            Range { start: 0, .. } => self,
            Range { end, .. } => Box::new(Self::Struct { parts: vec![(0, *self)], extent: end }),
        }
    }

    /// How many elements it holds: at least one.
    pub fn size(&self) -> usize {
        let total = |blocks: &[Range<usize>]| blocks.iter().map(Range::len).sum::<usize>();
        match self {
            Self::Element => 1,
            Self::Contiguous(count, old) => count * old.size(),
            Self::Vector { count, len, old, .. } => count * len * old.size(),
            Self::Indexed(blocks, old) => total(blocks) * old.size(),
            Self::Subarray { ranges, old, .. } => ranges[0].len() * ranges[1].len() * old.size(),
            Self::Darray { shape, cycle, rank, old } => {
                let rows = (0..shape[0]).filter(|row| row / shape[0].div_ceil(2) == rank / 2);
                let columns = (0..shape[1]).filter(|column| column / cycle % 2 == rank % 2);
                rows.count() * columns.count() * old.size()
            }
            Self::Struct { parts, .. } => parts.iter().map(|part| part.1.size()).sum(),
        }
    }

    fn bounds(&self) -> Range<usize> {
        let of_items = |items: Range<usize>, old: &Self| {
            let old = old.bounds();
            old.start + items.start * old.len()..old.start + items.end * old.len()
        };
        match self {
            Self::Element => 0..1,
            Self::Contiguous(count, old) => of_items(0..*count, old),
            Self::Vector { count, len, stride, old } => {
                of_items(0..(count - 1) * stride + len, old)
            }
            Self::Indexed(blocks, old) => {
                let first = blocks.iter().map(|block| block.start).min().unwrap_or(0);
                of_items(first..reach(blocks), old)
            }
            Self::Subarray { shape, old, .. } | Self::Darray { shape, old, .. } => {
                of_items(0..shape[0] * shape[1], old)
            }
            Self::Struct { extent, .. } => 0..*extent,
        }
    }
}

/// A buffer of `count` items. Its contents follow from `seed`.
#[derive(Clone, Debug)]
pub struct Data {
    pub layout: Layout,
    pub count: usize,
    pub seed: u64,
}

impl Data {
    pub fn plain(count: usize, seed: u64) -> Self {
        Self { layout: Layout::Element, count, seed }
    }

    pub fn elements(&self) -> usize {
        self.count * self.layout.size()
    }

    pub fn memory(&self) -> Vec<i32> {
        let (bounds, mut rng) = (self.layout.bounds(), Rng::with_seed(self.seed));
        (0..bounds.start + self.count * bounds.len()).map(|_| rng.i32(..)).collect()
    }
}

/// A number of elements: mostly few, and sometimes enough for each protocol of each MPI.
pub fn length(rng: &mut Rng) -> usize {
    match rng.u8(..64) {
        0..4 => 0,
        4..48 => rng.usize(1..20),
        48..58 => rng.usize(20..1100),
        58..63 => rng.usize(1100..20_000),
        _ => rng.usize(20_000..150_000),
    }
}
