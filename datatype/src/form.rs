//! Compiles a recipe to its shape and copy plan.

use crate::error::{Result, fit};
use crate::plan::{Plan, Sequence};
use crate::shape::Shape;
use crate::{Datatype, Recipe, array, fortran};

/// A type map. Each step works out the shape first, so the plan's arithmetic is known to fit.
#[derive(Clone)]
pub(crate) struct Form {
    pub shape: Shape,
    pub plan: Plan,
}

impl Form {
    pub fn compile(recipe: &Recipe) -> Result<Self> {
        let bytes = |elements: isize, old: &Datatype| fit(elements as i128 * old.extent() as i128);
        let form = match *recipe {
            Recipe::Named(primitive) => primitive.datatype().form().clone(),
            Recipe::Fortran { kind, precision, range } => {
                fortran::select(kind, precision, range)?.datatype().form().clone()
            }
            Recipe::Dup { ref old } => old.form().clone(),
            Recipe::Contiguous { count, ref old } => old.form().block(count, 0)?,
            Recipe::Vector { count, len, stride, ref old } => {
                old.form().block(len, 0)?.repeated(count, bytes(stride, old)?, 0)?
            }
            Recipe::Hvector { count, len, stride, ref old } => {
                old.form().block(len, 0)?.repeated(count, stride, 0)?
            }
            Recipe::Indexed { ref blocks, ref old } => {
                Self::join(blocks.iter().map(|&(len, at)| old.form().block(len, bytes(at, old)?)))?
            }
            Recipe::Hindexed { ref blocks, ref old } => {
                Self::join(blocks.iter().map(|&(len, at)| old.form().block(len, at)))?
            }
            Recipe::IndexedBlock { len, ref displacements, ref old } => {
                let block = old.form().block(len, 0)?;
                Self::join(displacements.iter().map(|&at| block.repeated(1, 0, bytes(at, old)?)))?
            }
            Recipe::HindexedBlock { len, ref displacements, ref old } => {
                let block = old.form().block(len, 0)?;
                Self::join(displacements.iter().map(|&at| block.repeated(1, 0, at)))?
            }
            Recipe::Struct { ref fields } => {
                Self::join(fields.iter().map(|(len, at, old)| old.form().block(*len, *at)))?
            }
            Recipe::Subarray { ref axes, order, ref old } => {
                array::subarray(axes, order, old.form())?
            }
            Recipe::Darray { ranks, rank, ref axes, order, ref old } => {
                array::darray(ranks, rank, axes, order, old.form())?
            }
            Recipe::Resized { lower_bound, extent, ref old } => {
                old.form().clone().resized(lower_bound, extent)?
            }
        };
        Ok(Self { shape: form.shape.finished()?, ..form })
    }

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
