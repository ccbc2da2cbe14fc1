//! Shorthands for the common recipes.

use crate::error::{Error, ErrorKind, Result};
use crate::{Datatype, Order, Recipe, SubarrayAxis};

impl Datatype {
    /// `count` of these in a row.
    pub fn contiguous(&self, count: usize) -> Result<Self> {
        Self::new(Recipe::Contiguous { count, old: self.clone() })
    }

    /// `count` blocks of `len` of these, `stride` elements apart.
    pub fn vector(&self, count: usize, len: usize, stride: isize) -> Result<Self> {
        Self::new(Recipe::Vector { count, len, stride, old: self.clone() })
    }

    /// `count` blocks of `len` of these, `stride` bytes apart.
    pub fn hvector(&self, count: usize, len: usize, stride: isize) -> Result<Self> {
        Self::new(Recipe::Hvector { count, len, stride, old: self.clone() })
    }

    /// Blocks of these, each with a length and a displacement in elements.
    pub fn indexed(&self, blocks: &[(usize, isize)]) -> Result<Self> {
        Self::new(Recipe::Indexed { blocks: blocks.into(), old: self.clone() })
    }

    /// Blocks of these, each with a length and a displacement in bytes.
    pub fn hindexed(&self, blocks: &[(usize, isize)]) -> Result<Self> {
        Self::new(Recipe::Hindexed { blocks: blocks.into(), old: self.clone() })
    }

    /// Fields, each with a length, a displacement in bytes and a type.
    pub fn structure(fields: impl IntoIterator<Item = (usize, isize, Self)>) -> Result<Self> {
        Self::new(Recipe::Struct { fields: fields.into_iter().collect() })
    }

    /// The box of `lens` elements at `starts`, in an array of these with dimensions `sizes`.
    pub fn subarray(
        &self,
        sizes: &[usize],
        lens: &[usize],
        starts: &[usize],
        order: Order,
    ) -> Result<Self> {
        if lens.len() != sizes.len() || starts.len() != sizes.len() {
            let message = "a subarray needs one size, length and start for each dimension";
            return Err(Error::new(ErrorKind::Argument, message));
        }
        let axes = (0..sizes.len())
            .map(|at| SubarrayAxis { size: sizes[at], len: lens[at], start: starts[at] })
            .collect();
        Self::new(Recipe::Subarray { axes, order, old: self.clone() })
    }

    /// The same data, with new bounds in bytes.
    pub fn resized(&self, lower_bound: isize, extent: isize) -> Result<Self> {
        Self::new(Recipe::Resized { lower_bound, extent, old: self.clone() })
    }
}
