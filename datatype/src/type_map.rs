//! Type maps (MPI 4.1, 5.1), and the operations that every constructor is made of.

use crate::error::Result;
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
