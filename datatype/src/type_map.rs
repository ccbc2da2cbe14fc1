//! Type maps (MPI 4.1, 5.1), and the operations that every constructor is made of.

use std::sync::Arc;

use crate::error::{Result, fit};
use crate::plan::{Plan, Sequence};
use crate::shape::Shape;

/// A type map. Each step works out the shape first, so the plan's arithmetic is known to fit.
#[derive(Clone)]
pub(crate) struct TypeMap {
    pub shape: Shape,
    pub plan: Plan,
}

impl TypeMap {
    /// `len` copies in a row, the first at `offset`.
    pub fn block(&self, len: usize, offset: isize) -> Result<Self> {
        self.repeated(len, self.shape.extent(), offset)
    }

    /// `count` copies, the first at `offset` and the rest `stride` bytes apart.
    pub fn repeated(&self, count: usize, stride: isize, offset: isize) -> Result<Self> {
        let shape = self.shape.repeated(count, stride, offset)?;
        Ok(Self { shape, plan: self.plan.repeated(count, stride).moved(offset) })
    }

    pub fn resized(self, lower_bound: isize, extent: isize) -> Result<Self> {
        Ok(Self { shape: self.shape.resized(lower_bound, extent)?, ..self })
    }

    /// A copy at each displacement, which counts in units of `scale` bytes.
    pub fn placed(&self, displacements: &Arc<[isize]>, scale: isize) -> Result<Self> {
        let (Some(&first), Some(&last)) = (displacements.first(), displacements.last()) else {
            return Self::join([]);
        };
        let is_rising = self.rises_clear(displacements, scale);
        let widen = |(least, most): (isize, isize), &at| (least.min(at), most.max(at));
        let (least, most) = if is_rising {
            (first, last)
        } else {
            displacements.iter().fold((first, first), widen)
        };
        let [one, other] = [least, most].map(|at| fit(at as i128 * scale as i128));
        let (one, other) = (one? as i128, other? as i128);
        // The products fit, since those of the least and the most do.
        let step = |pair: &[isize]| (pair[1] * scale) as i128 - (pair[0] * scale) as i128;
        let are_in_order =
            is_rising || displacements.windows(2).all(|it| self.shape.is_cleared_by(step(it)));
        let ends = (one.min(other), one.max(other));
        let shape = self.shape.spread(displacements.len(), ends, are_in_order)?;
        Ok(Self { shape, plan: self.plan.placed(displacements, scale) })
    }

    /// Whether the displacements rise from 0 or more, by steps that each clear a copy, as most do. It
    /// only subtracts and gathers signs, which every processor does in vectors.
    fn rises_clear(&self, displacements: &[isize], scale: isize) -> bool {
        let (1.., Ok(extent @ 0..)) = (scale, fit(self.shape.clearance())) else { return false };
        let least_step = extent.unsigned_abs().div_ceil(scale.unsigned_abs()) as isize;
        let signs = |signs, (&at, &next): (&isize, &isize)| {
            let step = next.wrapping_sub(at);
            signs | next | step | step.wrapping_sub(least_step)
        };
        displacements.iter().zip(&displacements[1..]).fold(displacements[0], signs) >= 0
    }

    /// Blocks of copies, each with a length and a displacement in units of `scale` bytes.
    pub fn blocks(&self, blocks: &[(usize, isize)], scale: isize) -> Result<Self> {
        let (extent, mut count) = (self.shape.extent(), 0_usize);
        let (mut down, mut up) = (isize::MAX, isize::MIN);
        let (mut are_in_order, is_packed_in_order) =
            (true, self.shape.is_cleared_by(extent as i128));
        for &(len, at) in blocks {
            let first = fit(at as i128 * scale as i128)?;
            if len > 0 {
                let last = fit(first as i128 + (len - 1) as i128 * extent as i128)?;
                are_in_order &= (len == 1 || is_packed_in_order)
                    && (count == 0 || self.shape.is_cleared_by(first as i128 - up as i128));
                (down, up) = (down.min(first).min(last), up.max(first).max(last));
                count = count.saturating_add(len);
            }
        }
        if count == 0 {
            return Self::join(blocks.first().map(|_| self.block(0, 0)));
        }
        let shape = self.shape.spread(count, (down as i128, up as i128), are_in_order)?;
        let blocks = blocks.iter().map(|&(len, at)| (len, at * scale));
        Ok(Self { shape, plan: self.plan.blocks(blocks, extent) })
    }

    pub fn join(parts: impl IntoIterator<Item = Result<Self>>) -> Result<Self> {
        let mut shape = Shape::EMPTY;
        let mut plans = Sequence::default();
        for part in parts {
            let part = part?;
            shape = shape.joined(&part.shape)?;
            plans.push(part.plan);
        }
        Ok(Self { shape, plan: plans.finish() })
    }
}
