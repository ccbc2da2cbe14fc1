//! Subarrays and distributed arrays, built a dimension at a time from the innermost (MPI 4.1, 5.1.3 and 5.1.4).

use crate::error::{Error, ErrorKind, Result, fit};
use crate::type_map::TypeMap;

/// Which index of an array varies fastest in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last, as in C and Rust.
    RowMajor,
    /// The first, as in Fortran.
    ColumnMajor,
}

/// One dimension of a subarray.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubarrayAxis {
    /// The whole array's length.
    pub size: usize,
    /// The subarray's length.
    pub len: usize,
    /// The subarray's first index.
    pub start: usize,
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DistributedAxis {
    /// The whole array's length.
    pub size: usize,
    /// How indices are assigned to ranks.
    pub distribution: Distribution,
    /// How many indices are assigned at a time, or `None` for the distribution's default.
    pub block: Option<usize>,
    /// The length of the grid of ranks.
    pub ranks: usize,
}

/// How a dimension's indices are assigned to ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// One block each, by default as small as covers the dimension.
    Block,
    /// Blocks in turn, by default of one index.
    Cyclic,
    /// All to the first rank.
    Whole,
}

fn invalid<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::Argument, message))
}

fn innermost_first(dimensions: usize, order: Order) -> Result<impl Iterator<Item = usize>> {
    if dimensions == 0 {
        return invalid("an array needs at least one dimension".into());
    }
    Ok((0..dimensions).map(move |step| match order {
        Order::RowMajor => dimensions - 1 - step,
        Order::ColumnMajor => step,
    }))
}

/// Where element `index` of an array of `type_map` starts.
fn position(type_map: &TypeMap, index: usize) -> Result<isize> {
    fit(index as i128 * type_map.shape.extent() as i128)
}

pub(crate) fn subarray(axes: &[SubarrayAxis], order: Order, old: &TypeMap) -> Result<TypeMap> {
    innermost_first(axes.len(), order)?.try_fold(old.clone(), |type_map, dimension| {
        let SubarrayAxis { size, len, start } = axes[dimension];
        if len > size || start > size - len {
            return invalid(format!(
                "in dimension {dimension}, {len} elements from index {start} do not lie within \
                 the array's {size}"
            ));
        }
        type_map.block(len, position(&type_map, start)?)?.resized(0, position(&type_map, size)?)
    })
}

pub(crate) fn darray(
    ranks: usize,
    rank: usize,
    axes: &[DistributedAxis],
    order: Order,
    old: &TypeMap,
) -> Result<TypeMap> {
    let mut dimensions = innermost_first(axes.len(), order)?;
    if axes.iter().try_fold(1_usize, |grid, axis| grid.checked_mul(axis.ranks)) != Some(ranks) {
        return invalid(format!("the lengths of the grid of ranks must multiply to {ranks}"));
    }
    if rank >= ranks {
        return invalid(format!("rank {rank} is not in a grid of {ranks} ranks"));
    }
    let mut coordinates = vec![0; axes.len()];
    let mut rest = rank;
    for (coordinate, axis) in coordinates.iter_mut().zip(axes).rev() {
        (*coordinate, rest) = (rest % axis.ranks, rest / axis.ranks);
    }
    dimensions.try_fold(old.clone(), |type_map, dimension| {
        let axis = &axes[dimension];
        local_part(&type_map, axis, block_len(axis, dimension)?, coordinates[dimension])
    })
}

/// Every distribution is cyclic, given the right length of block.
fn block_len(axis: &DistributedAxis, dimension: usize) -> Result<usize> {
    let covering = axis.size.div_ceil(axis.ranks).max(1);
    match (axis.distribution, axis.block) {
        (Distribution::Whole, _) => Ok(axis.size.max(1)),
        (Distribution::Block, None) => Ok(covering),
        (Distribution::Cyclic, None) => Ok(1),
        (_, Some(0)) => invalid(format!("in dimension {dimension}, blocks must not be empty")),
        (Distribution::Block, Some(block)) if block < covering => invalid(format!(
            "in dimension {dimension}, {} blocks of {block} do not cover {} elements",
            axis.ranks, axis.size
        )),
        (_, Some(block)) => Ok(block),
    }
}

/// The elements of the rank at `coordinate`: its whole blocks, then perhaps the short last one.
fn local_part(
    type_map: &TypeMap,
    axis: &DistributedAxis,
    block: usize,
    coordinate: usize,
) -> Result<TypeMap> {
    let (whole, short) = (axis.size / block, axis.size % block);
    let count = whole.saturating_sub(coordinate).div_ceil(axis.ranks);
    let mut parts = Vec::new();
    if count > 0 {
        let stride = if count > 1 { position(type_map, block * axis.ranks)? } else { 0 };
        let first = position(type_map, block * coordinate)?;
        parts.push(type_map.block(block, 0)?.repeated(count, stride, first));
    }
    if whole % axis.ranks == coordinate {
        parts.push(type_map.block(short, position(type_map, block * whole)?));
    }
    TypeMap::join(parts)?.resized(0, position(type_map, axis.size)?)
}
