//! How a datatype was made: MPI's combiners, with their arguments.

use crate::{Datatype, Primitive};

/// A constructor and its arguments, as [`Datatype::new`] takes and [`Datatype::recipe`] gives them.
///
/// Lengths count elements of the old type. So do strides and displacements, except in `Struct`,
/// `Resized` and the variants whose names start with H, where they count bytes.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are MPI's arguments, described with each variant")]
pub enum Recipe {
    /// A predefined type.
    Named(Primitive),
    /// A copy of another type.
    Dup { old: Datatype },
    /// `count` elements in a row.
    Contiguous { count: usize, old: Datatype },
    /// `count` blocks of `len` elements, `stride` elements apart.
    Vector { count: usize, len: usize, stride: isize, old: Datatype },
    /// `count` blocks of `len` elements, `stride` bytes apart.
    Hvector { count: usize, len: usize, stride: isize, old: Datatype },
    /// Blocks, each with a length and a displacement in elements.
    Indexed { blocks: Box<[(usize, isize)]>, old: Datatype },
    /// Blocks, each with a length and a displacement in bytes.
    Hindexed { blocks: Box<[(usize, isize)]>, old: Datatype },
    /// Blocks of `len` elements, at displacements in elements.
    IndexedBlock { len: usize, displacements: Box<[isize]>, old: Datatype },
    /// Blocks of `len` elements, at displacements in bytes.
    HindexedBlock { len: usize, displacements: Box<[isize]>, old: Datatype },
    /// Fields, each with a length, a displacement in bytes and a type.
    Struct { fields: Box<[(usize, isize, Datatype)]> },
    /// A box within an array.
    Subarray { axes: Box<[SubarrayAxis]>, order: Order, old: Datatype },
    /// The share that `rank`, of `ranks` in a row-major grid, has of a distributed array.
    Darray { ranks: usize, rank: usize, axes: Box<[DistributedAxis]>, order: Order, old: Datatype },
    /// Another type's data, with new bounds.
    Resized { lower_bound: isize, extent: isize, old: Datatype },
    /// A Fortran number with at least this decimal precision and exponent range.
    Fortran { kind: FortranKind, precision: Option<u32>, range: Option<u32> },
}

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
    /// How indices are dealt to ranks.
    pub distribution: Distribution,
    /// How many indices are dealt at a time, or `None` for the distribution's default.
    pub block: Option<usize>,
    /// The length of the grid of ranks.
    pub ranks: usize,
}

/// How a dimension's indices are dealt to ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// One block each, by default as small as covers the dimension.
    Block,
    /// Blocks in turn, by default of one index.
    Cyclic,
    /// All to the first rank.
    Whole,
}

/// The kinds of Fortran number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FortranKind {
    /// `INTEGER`.
    Integer,
    /// `REAL`.
    Real,
    /// `COMPLEX`.
    Complex,
}

/// What a type is made of, in order, wherever the parts lie.
pub(crate) enum Parts<'a> {
    /// As many of these as make up the size.
    Only(Primitive),
    /// Likewise.
    Copies(&'a Datatype),
    Fields(&'a [(usize, isize, Datatype)]),
}

impl Recipe {
    /// The one type that this is built from, unless it is a struct or built from none.
    pub fn old(&self) -> Option<&Datatype> {
        match self {
            Self::Named(_) | Self::Fortran { .. } | Self::Struct { .. } => None,
            Self::Dup { old }
            | Self::Contiguous { old, .. }
            | Self::Vector { old, .. }
            | Self::Hvector { old, .. }
            | Self::Indexed { old, .. }
            | Self::Hindexed { old, .. }
            | Self::IndexedBlock { old, .. }
            | Self::HindexedBlock { old, .. }
            | Self::Subarray { old, .. }
            | Self::Darray { old, .. }
            | Self::Resized { old, .. } => Some(old),
        }
    }

    /// Takes the recipe apart, adding the types that it is built from to `types`.
    pub(crate) fn release(self, types: &mut Vec<Datatype>) {
        match self {
            Self::Struct { fields } => types.extend(fields.into_iter().map(|field| field.2)),
            other => types.extend(other.old().cloned()),
        }
    }
}
