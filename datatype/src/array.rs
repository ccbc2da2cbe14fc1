//! Subarrays and distributed arrays, built a dimension at a time from the innermost.

use crate::error::{Error, ErrorKind, Result, fit};
use crate::form::Form;
use crate::{DistributedAxis, Distribution, Order, SubarrayAxis};

fn refuse<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::Argument, message))
}

fn innermost_first(dimensions: usize, order: Order) -> Result<impl Iterator<Item = usize>> {
    if dimensions == 0 {
        return refuse("an array needs at least one dimension".into());
    }
    Ok((0..dimensions).map(move |step| match order {
        Order::RowMajor => dimensions - 1 - step,
        Order::ColumnMajor => step,
    }))
}

/// Where element `index` of an array of `form` starts.
fn position(form: &Form, index: usize) -> Result<isize> {
    fit(index as i128 * form.shape.extent() as i128)
}

pub(crate) fn subarray(axes: &[SubarrayAxis], order: Order, old: &Form) -> Result<Form> {
    innermost_first(axes.len(), order)?.try_fold(old.clone(), |form, dimension| {
        let SubarrayAxis { size, len, start } = axes[dimension];
        if len > size || start > size - len {
            return refuse(format!(
                "in dimension {dimension}, {len} elements from index {start} do not lie within \
                 the array's {size}"
            ));
        }
        form.block(len, position(&form, start)?)?.resized(0, position(&form, size)?)
    })
}

pub(crate) fn darray(
    ranks: usize,
    rank: usize,
    axes: &[DistributedAxis],
    order: Order,
    old: &Form,
) -> Result<Form> {
    let mut dimensions = innermost_first(axes.len(), order)?;
    if axes.iter().try_fold(1_usize, |grid, axis| grid.checked_mul(axis.ranks)) != Some(ranks) {
        return refuse(format!("the lengths of the grid of ranks must multiply to {ranks}"));
    }
    if rank >= ranks {
        return refuse(format!("rank {rank} is not in a grid of {ranks} ranks"));
    }
    let mut coordinates = vec![0; axes.len()];
    let mut rest = rank;
    for (coordinate, axis) in coordinates.iter_mut().zip(axes).rev() {
        (*coordinate, rest) = (rest % axis.ranks, rest / axis.ranks);
    }
    dimensions.try_fold(old.clone(), |form, dimension| {
        let axis = &axes[dimension];
        deal(&form, axis, block_len(axis, dimension)?, coordinates[dimension])
    })
}

/// Every distribution is cyclic, given the right length of block.
fn block_len(axis: &DistributedAxis, dimension: usize) -> Result<usize> {
    let covering = axis.size.div_ceil(axis.ranks).max(1);
    match (axis.distribution, axis.block) {
        (Distribution::Whole, _) => Ok(axis.size.max(1)),
        (Distribution::Block, None) => Ok(covering),
        (Distribution::Cyclic, None) => Ok(1),
        (_, Some(0)) => refuse(format!("in dimension {dimension}, blocks must not be empty")),
        (Distribution::Block, Some(block)) if block < covering => refuse(format!(
            "in dimension {dimension}, {} blocks of {block} do not cover {} elements",
            axis.ranks, axis.size
        )),
        (_, Some(block)) => Ok(block),
    }
}

/// The elements that fall to `coordinate`: its whole blocks, then perhaps the short last one.
fn deal(form: &Form, axis: &DistributedAxis, block: usize, coordinate: usize) -> Result<Form> {
    let (whole, short) = (axis.size / block, axis.size % block);
    let count = whole.saturating_sub(coordinate).div_ceil(axis.ranks);
    let mut parts = Vec::new();
    if count > 0 {
        let stride = if count > 1 { position(form, block * axis.ranks)? } else { 0 };
        let first = position(form, block * coordinate)?;
        parts.push(form.block(block, 0)?.repeated(count, stride, first));
    }
    if whole % axis.ranks == coordinate {
        parts.push(form.block(short, position(form, block * whole)?));
    }
    Form::join(parts)?.resized(0, position(form, axis.size)?)
}
