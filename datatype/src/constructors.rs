//! The constructors of derived datatypes (MPI 4.1, 5.1.2).

use crate::error::{Error, ErrorKind, Result, fit};
use crate::type_map::TypeMap;
use crate::{Datatype, Order, Recipe, SubarrayAxis, array, fortran};

impl Datatype {
    /// Builds a type, in time and memory that follow the length of the recipe, not its counts.
    pub fn new(recipe: Recipe) -> Result<Self> {
        Self::with_count_width(recipe, false)
    }

    /// As [`new`](Self::new), and records whether a large-count function of MPI's was called.
    pub fn with_count_width(recipe: Recipe, large_counts: bool) -> Result<Self> {
        if let Recipe::Named(primitive) = recipe {
            return Ok(Self::of(primitive));
        }
        Ok(Self::derived(compile(&recipe)?, recipe, large_counts))
    }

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

fn compile(recipe: &Recipe) -> Result<TypeMap> {
    let bytes = |elements: isize, old: &Datatype| fit(elements as i128 * old.extent() as i128);
    let type_map = match *recipe {
        Recipe::Named(primitive) => primitive.datatype().type_map().clone(),
        Recipe::Fortran { kind, precision, range } => {
            fortran::select(kind, precision, range)?.datatype().type_map().clone()
        }
        Recipe::Dup { ref old } => old.type_map().clone(),
        Recipe::Contiguous { count, ref old } => old.type_map().block(count, 0)?,
        Recipe::Vector { count, len, stride, ref old } => {
            old.type_map().block(len, 0)?.repeated(count, bytes(stride, old)?, 0)?
        }
        Recipe::Hvector { count, len, stride, ref old } => {
            old.type_map().block(len, 0)?.repeated(count, stride, 0)?
        }
        Recipe::Indexed { ref blocks, ref old } => old.type_map().blocks(blocks, old.extent())?,
        Recipe::Hindexed { ref blocks, ref old } => old.type_map().blocks(blocks, 1)?,
        Recipe::IndexedBlock { len, ref displacements, ref old } => {
            old.type_map().block(len, 0)?.placed(displacements, old.extent())?
        }
        Recipe::HindexedBlock { len, ref displacements, ref old } => {
            old.type_map().block(len, 0)?.placed(displacements, 1)?
        }
        Recipe::Struct { ref fields } => {
            TypeMap::join(fields.iter().map(|(len, at, old)| old.type_map().block(*len, *at)))?
        }
        Recipe::Subarray { ref axes, order, ref old } => {
            array::subarray(axes, order, old.type_map())?
        }
        Recipe::Darray { ranks, rank, ref axes, order, ref old } => {
            array::darray(ranks, rank, axes, order, old.type_map())?
        }
        Recipe::Resized { lower_bound, extent, ref old } => {
            old.type_map().clone().resized(lower_bound, extent)?
        }
    };
    Ok(TypeMap { shape: type_map.shape.finished()?, ..type_map })
}
