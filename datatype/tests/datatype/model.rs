//! Random datatypes, each with its type map written out entry by entry.

use fastrand::Rng;
use oxmpi_datatype::{
    Datatype, DistributedAxis, Distribution, Order, Primitive, Recipe, SubarrayAxis,
};

/// A basic element.
#[derive(Clone, Copy)]
pub struct Entry {
    pub at: isize,
    pub size: usize,
    alignment: usize,
}

#[derive(Clone, Default)]
pub struct TypeMap {
    pub entries: Vec<Entry>,
    /// The bounds of each type that went into it, marked or not.
    unmarked: Vec<(isize, isize)>,
    marked: Vec<(isize, isize)>,
}

impl TypeMap {
    /// The lower bound and the extent.
    pub fn bounds(&self) -> (isize, isize) {
        let bounds = if self.marked.is_empty() { &self.unmarked } else { &self.marked };
        let lower = bounds.iter().map(|bounds| bounds.0).min().unwrap_or(0);
        let mut extent = bounds.iter().map(|bounds| bounds.1).max().unwrap_or(0) - lower;
        let alignment = self.entries.iter().map(|entry| entry.alignment).max().unwrap_or(1);
        while self.marked.is_empty() && extent % alignment as isize != 0 {
            extent += 1;
        }
        (lower, extent)
    }

    pub fn extent(&self) -> isize {
        self.bounds().1
    }

    /// Appends `len` of `old` in a row, from byte `at`.
    fn add(&mut self, len: usize, at: isize, old: &Self) {
        let (lower, extent) = old.bounds();
        for at in (0..len as isize).map(|index| at + index * extent) {
            self.entries.extend(old.entries.iter().map(|&old| Entry { at: at + old.at, ..old }));
            let bounds = (at + lower, at + lower + extent);
            if !old.marked.is_empty() {
                self.marked.push(bounds);
            } else if !old.entries.is_empty() {
                self.unmarked.push(bounds);
            }
        }
    }

    fn of_blocks(blocks: impl IntoIterator<Item = (usize, isize)>, old: &Self) -> Self {
        let mut map = Self::default();
        blocks.into_iter().for_each(|(len, at)| map.add(len, at, old));
        map
    }

    pub fn times(&self, count: usize) -> Self {
        Self::of_blocks([(count, 0)], self)
    }

    fn resized(self, lower: isize, extent: isize) -> Self {
        Self { marked: vec![(lower, lower + extent)], ..self }
    }

    /// The elements of an array whose index in each dimension is wanted, in memory's order.
    fn of_array(
        sizes: &[usize],
        order: Order,
        old: &Self,
        wanted: impl Fn(usize, usize) -> bool,
    ) -> Self {
        let mut fastest_first: Vec<_> = (0..sizes.len()).collect();
        if order == Order::RowMajor {
            fastest_first.reverse();
        }
        let total: usize = sizes.iter().product();
        let chosen = (0..total).filter(|&(mut rest)| {
            fastest_first.iter().all(|&dimension| {
                let index = rest % sizes[dimension];
                rest /= sizes[dimension];
                wanted(dimension, index)
            })
        });
        let extent = old.extent();
        Self::of_blocks(chosen.map(|at| (1, at as isize * extent)), old)
            .resized(0, total as isize * extent)
    }

    /// The offset of each packed byte.
    pub fn bytes(&self) -> Vec<isize> {
        self.entries.iter().flat_map(|entry| entry.at..entry.at + entry.size as isize).collect()
    }
}

pub type Sample = (Datatype, TypeMap);

fn primitive(rng: &mut Rng) -> Sample {
    use Primitive::*;
    // Each entry's offset, size and alignment.
    type Entries = &'static [(isize, usize, usize)];
    let choices: [(Primitive, Entries); 10] = [
        (Char, &[(0, 1, 1)]),
        (Short, &[(0, 2, 2)]),
        (Int, &[(0, 4, 4)]),
        (Double, &[(0, 8, 8)]),
        (FloatComplex, &[(0, 8, 4)]),
        (LongDouble, &[(0, 16, 16)]),
        (ShortInt, &[(0, 2, 2), (4, 4, 4)]),
        (TwoInt, &[(0, 4, 4), (4, 4, 4)]),
        (DoubleInt, &[(0, 8, 8), (8, 4, 4)]),
        (LongDoubleInt, &[(0, 16, 16), (16, 4, 4)]),
    ];
    let (primitive, entries) = rng.choice(choices).unwrap();
    let entries: Vec<_> =
        entries.iter().map(|&(at, size, alignment)| Entry { at, size, alignment }).collect();
    let unmarked = entries.iter().map(|entry| (entry.at, entry.at + entry.size as isize)).collect();
    (Datatype::of(primitive), TypeMap { entries, unmarked, marked: Vec::new() })
}

/// Mostly small, sometimes zero, and sometimes past every threshold of the planner's.
fn count(rng: &mut Rng, most: usize) -> usize {
    match rng.u8(..16) {
        0 => 0,
        1..5 => rng.usize(1..=most),
        _ => rng.usize(1..=most.min(3)),
    }
}

/// Blocks that often touch or are evenly spaced, since the planner looks for both.
fn blocks(rng: &mut Rng, most: usize, same_len: Option<usize>, unit: isize) -> Vec<(usize, isize)> {
    let (style, gap) = (rng.u8(..4), rng.isize(0..3));
    let mut next = rng.isize(-3..4);
    let block = |_| {
        let len = same_len.unwrap_or_else(|| count(rng, 3));
        let at = next;
        next = match style {
            0 => at + len as isize + gap,
            1 => at - 3 - gap,
            2 => at + len as isize + rng.isize(0..3),
            _ => rng.isize(-40..40),
        };
        (len, at * unit)
    };
    (0..most).map(block).collect()
}

fn order(rng: &mut Rng) -> Order {
    if rng.bool() { Order::RowMajor } else { Order::ColumnMajor }
}

fn subarray(rng: &mut Rng, old: Datatype, map: &TypeMap) -> (Recipe, TypeMap) {
    let axes: Box<[_]> = (0..rng.usize(1..4))
        .map(|_| {
            let size = rng.usize(1..5);
            let len = count(rng, size);
            SubarrayAxis { size, len, start: rng.usize(0..=size - len) }
        })
        .collect();
    let sizes: Vec<_> = axes.iter().map(|axis| axis.size).collect();
    let order = order(rng);
    let map = TypeMap::of_array(&sizes, order, map, |dimension, index| {
        (axes[dimension].start..axes[dimension].start + axes[dimension].len).contains(&index)
    });
    (Recipe::Subarray { axes, order, old }, map)
}

fn darray(rng: &mut Rng, old: Datatype, map: &TypeMap) -> (Recipe, TypeMap) {
    let axes: Box<[_]> = (0..rng.usize(1..4))
        .map(|_| {
            let (size, ranks) = (rng.usize(1..9), rng.usize(1..4));
            let (distribution, block, ranks) = match rng.u8(..5) {
                0 => (Distribution::Whole, None, 1),
                1 => (Distribution::Block, None, ranks),
                2 => (Distribution::Block, Some(size.div_ceil(ranks) + rng.usize(..3)), ranks),
                3 => (Distribution::Cyclic, None, ranks),
                _ => (Distribution::Cyclic, Some(rng.usize(1..4)), ranks),
            };
            DistributedAxis { size, distribution, block, ranks }
        })
        .collect();
    let coordinates: Vec<_> = axes.iter().map(|axis| rng.usize(..axis.ranks)).collect();
    let ranks = axes.iter().map(|axis| axis.ranks).product();
    let rank = axes.iter().zip(&coordinates).fold(0, |rank, (axis, at)| rank * axis.ranks + at);
    let sizes: Vec<_> = axes.iter().map(|axis| axis.size).collect();
    let order = order(rng);
    let map = TypeMap::of_array(&sizes, order, map, |dimension, index| {
        let DistributedAxis { size, distribution, block, ranks } = axes[dimension];
        let owner = match distribution {
            Distribution::Whole => 0,
            Distribution::Block => index / block.unwrap_or(size.div_ceil(ranks)),
            Distribution::Cyclic => index / block.unwrap_or(1) % ranks,
        };
        owner == coordinates[dimension]
    });
    (Recipe::Darray { ranks, rank, axes, order, old }, map)
}

fn structure(rng: &mut Rng, depth: usize) -> (Recipe, TypeMap) {
    let mut map = TypeMap::default();
    let mut next = rng.isize(-8..8);
    let fields = (0..count(rng, 6)).map(|_| {
        let (field, field_map) = sample(rng, depth - 1);
        let (len, at) = (count(rng, 3), next - field.true_lower_bound());
        map.add(len, at, &field_map);
        next += len as isize * field.true_extent() + rng.choice([0, 0, 3, 8]).unwrap();
        (len, at, field)
    });
    (Recipe::Struct { fields: fields.collect() }, map)
}

/// A type nested at most `depth` deep.
pub fn sample(rng: &mut Rng, depth: usize) -> Sample {
    if depth == 0 || rng.u8(..8) == 0 {
        return primitive(rng);
    }
    let (old, map) = sample(rng, depth - 1);
    if map.entries.len() > 200 || map.extent().abs() > 10_000 {
        return (old, map);
    }
    let (extent, n, len) = (map.extent(), count(rng, 40), count(rng, 9));
    let strided = |stride| TypeMap::of_blocks((0..n as isize).map(|at| (len, at * stride)), &map);
    let listed = |blocks: &[(usize, isize)], unit| {
        TypeMap::of_blocks(blocks.iter().map(|&(len, at)| (len, at * unit)), &map)
    };
    let places = |blocks: &[(usize, isize)]| blocks.iter().map(|block| block.1).collect();
    let odd_extent = extent + rng.isize(0..2);
    let (recipe, map) = match rng.u8(..14) {
        0 => (Recipe::Dup { old }, map),
        1 => (Recipe::Contiguous { count: n, old }, map.times(n)),
        2 => {
            let stride = rng.isize(-12..12);
            (Recipe::Vector { count: n, len, stride, old }, strided(stride * extent))
        }
        3 => {
            let stride = len as isize * extent + rng.isize(-2..140);
            (Recipe::Hvector { count: n, len, stride, old }, strided(stride))
        }
        4 => {
            let blocks = blocks(rng, n, None, 1);
            (Recipe::Indexed { blocks: blocks[..].into(), old }, listed(&blocks, extent))
        }
        5 => {
            let blocks = blocks(rng, n, None, odd_extent);
            (Recipe::Hindexed { blocks: blocks[..].into(), old }, listed(&blocks, 1))
        }
        6 => {
            let blocks = blocks(rng, n, Some(len), 1);
            let displacements = places(&blocks);
            (Recipe::IndexedBlock { len, displacements, old }, listed(&blocks, extent))
        }
        7 => {
            let blocks = blocks(rng, n, Some(len), odd_extent);
            let displacements = places(&blocks);
            (Recipe::HindexedBlock { len, displacements, old }, listed(&blocks, 1))
        }
        8 => subarray(rng, old, &map),
        9 => darray(rng, old, &map),
        10 => {
            let lower_bound = rng.isize(-9..9);
            let extent = rng.choice([0, -extent, extent + 5, old.size() as isize]).unwrap();
            (Recipe::Resized { lower_bound, extent, old }, map.resized(lower_bound, extent))
        }
        _ => structure(rng, depth),
    };
    (Datatype::new(recipe).unwrap(), map)
}
