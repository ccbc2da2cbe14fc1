//! Datatypes, and the constructor calls that they record. Each type refers to the other.

use std::sync::Arc;
use std::{mem, ptr};

use oxmpi_btl::Layout;

use crate::array::{DistributedAxis, Order, SubarrayAxis};
use crate::fortran::FortranKind;
use crate::plan::{Plan, Run};
use crate::primitive::{Primitive, with_primitives};
use crate::shape::Shape;
use crate::shared::Shared;
use crate::type_map::TypeMap;

/// Where the data of one element lies in memory, and of what basic types it is.
///
/// It is immutable, ready for use as soon as it is built, and cheap to clone. Two are equal if one
/// is a clone of the other. Sizes, extents and bounds stay within `isize`.
#[derive(Clone)]
pub struct Datatype(Shared<Node>);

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
    IndexedBlock { len: usize, displacements: Arc<[isize]>, old: Datatype },
    /// Blocks of `len` elements, at displacements in bytes.
    HindexedBlock { len: usize, displacements: Arc<[isize]>, old: Datatype },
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
    fn release(self, types: &mut Vec<Datatype>) {
        match self {
            Self::Struct { fields } => types.extend(fields.into_iter().map(|field| field.2)),
            other => types.extend(other.old().cloned()),
        }
    }
}

struct Node {
    type_map: TypeMap,
    /// The plan of an array of any length.
    array: Plan,
    /// The most elements whose data is one run of bytes: 0, 1 or `usize::MAX`.
    contiguous_up_to: usize,
    recipe: Recipe,
    large_counts: bool,
}

impl Node {
    const fn named(primitive: Primitive) -> Self {
        let shape = Shape::of(primitive);
        let is_run = shape.true_extent() == shape.size as isize;
        Self {
            type_map: TypeMap { shape, plan: Plan::named(&shape) },
            array: Plan::named(&shape),
            contiguous_up_to: contiguous_up_to(&shape, is_run),
            recipe: Recipe::Named(primitive),
            large_counts: false,
        }
    }

    fn release(&mut self, types: &mut Vec<Datatype>) {
        mem::replace(&mut self.recipe, Recipe::Named(Primitive::Byte)).release(types);
    }
}

const fn contiguous_up_to(shape: &Shape, is_run: bool) -> usize {
    if shape.size == 0 || is_run && shape.extent() == shape.size as isize {
        usize::MAX
    } else {
        is_run as usize
    }
}

// Iterative, because a type can be nested deeper than the stack allows.
impl Drop for Node {
    fn drop(&mut self) {
        let mut types = Vec::new();
        self.release(&mut types);
        while let Some(datatype) = types.pop() {
            if let Some(mut node) = datatype.0.into_last() {
                node.release(&mut types);
            }
        }
    }
}

macro_rules! predefined {
    ($($variant:ident = $name:literal, $class:ident, $format:expr;)*) => {
        static NODES: [Node; Primitive::ALL.len()] = [$(Node::named(Primitive::$variant)),*];
        static DATATYPES: [Datatype; Primitive::ALL.len()] =
            [$(Datatype::of(Primitive::$variant)),*];
    };
}

with_primitives!(predefined);

impl Primitive {
    /// The datatype of one such element.
    #[inline]
    pub const fn datatype(self) -> &'static Datatype {
        &DATATYPES[self as usize]
    }
}

impl Datatype {
    /// Uninterpreted bytes.
    pub const BYTE: Self = Self(Shared::Static(&NODES[Primitive::Byte as usize]));

    /// A predefined type. [`Primitive::datatype`] gives the same as a `&'static`.
    #[inline]
    pub const fn of(primitive: Primitive) -> Self {
        Self(Shared::Static(&NODES[primitive as usize]))
    }

    /// `type_map` is what `recipe` compiles to.
    pub(crate) fn derived(type_map: TypeMap, recipe: Recipe, large_counts: bool) -> Self {
        Self(Shared::new(Node {
            array: type_map.plan.array_of(type_map.shape.extent()),
            contiguous_up_to: contiguous_up_to(&type_map.shape, type_map.plan.is_run()),
            type_map,
            recipe,
            large_counts,
        }))
    }

    /// How it was made: MPI's envelope and contents.
    pub fn recipe(&self) -> &Recipe {
        &self.0.recipe
    }

    /// What [`with_count_width`](Self::with_count_width) recorded.
    pub fn has_large_counts(&self) -> bool {
        self.0.large_counts
    }

    /// Which predefined type it is, if any.
    #[inline]
    pub fn primitive(&self) -> Option<Primitive> {
        match self.0.recipe {
            Recipe::Named(primitive) => Some(primitive),
            _ => None,
        }
    }

    /// The data's offset from the base, if `count` elements are one run of bytes, in order.
    #[inline]
    pub fn contiguous_at(&self, count: usize) -> Option<isize> {
        (count <= self.0.contiguous_up_to).then(|| self.shape().true_lower_bound())
    }

    /// Packs and unpacks arrays of any length. It stays in place as long as any clone lives.
    #[inline]
    pub fn layout(&self) -> &(dyn Layout + 'static) {
        &self.0.array
    }

    /// The run that starts at byte `skip` of a packed array, cut to at most `most` bytes. It takes
    /// time in proportion to the type's depth. The type must have data.
    pub fn run_at(&self, skip: usize, most: usize) -> Run {
        self.0.array.run_at(skip, most)
    }

    #[inline]
    pub(crate) fn type_map(&self) -> &TypeMap {
        &self.0.type_map
    }

    #[inline]
    pub(crate) fn shape(&self) -> &Shape {
        &self.0.type_map.shape
    }
}

impl PartialEq for Datatype {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        ptr::eq::<Node>(&*self.0, &*other.0)
    }
}

impl Eq for Datatype {}
