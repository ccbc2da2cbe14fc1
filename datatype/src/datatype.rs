//! A datatype, and what can be asked of it.

use std::ops::Range;
use std::{fmt, mem, ptr};

use oxmpi_btl::Layout;

use crate::error::{Result, fit};
use crate::form::Form;
use crate::plan::Plan;
use crate::primitive::NODES;
use crate::recipe::Parts;
use crate::shape::{Content, Shape};
use crate::shared::Shared;
use crate::{Primitive, Recipe};

/// Where the data of one element lies in memory, and of what basic types it is.
///
/// It is immutable, ready for use as soon as it is built, and cheap to clone. Two are equal if one
/// is a clone of the other. Sizes, extents and bounds stay within `isize`.
#[derive(Clone)]
pub struct Datatype(pub(crate) Shared<Node>);

pub(crate) struct Node {
    form: Form,
    /// The plan of an array of any length.
    array: Plan,
    /// The most elements whose data is one run of bytes: 0, 1 or `usize::MAX`.
    contiguous_up_to: usize,
    recipe: Recipe,
    large_counts: bool,
}

impl Node {
    pub const fn named(primitive: Primitive) -> Self {
        let shape = Shape::of(primitive);
        let is_run = shape.true_extent() == shape.size as isize;
        Self {
            form: Form { shape, plan: Plan::named(&shape) },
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

// By a loop, since a type can be nested deeper than the stack allows.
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

impl Datatype {
    /// Uninterpreted bytes.
    pub const BYTE: Self = Self(Shared::Static(&NODES[Primitive::Byte as usize]));

    /// A predefined type. [`Primitive::datatype`] lends the same for good.
    #[inline]
    pub const fn of(primitive: Primitive) -> Self {
        Self(Shared::Static(&NODES[primitive as usize]))
    }

    /// Builds a type, in time and memory that follow the length of the recipe, not its counts.
    pub fn new(recipe: Recipe) -> Result<Self> {
        Self::with_count_width(recipe, false)
    }

    /// As [`new`](Self::new), and records whether a large-count function of MPI's was called.
    pub fn with_count_width(recipe: Recipe, large_counts: bool) -> Result<Self> {
        if let Recipe::Named(primitive) = recipe {
            return Ok(Self::of(primitive));
        }
        let form = Form::compile(&recipe)?;
        Ok(Self(Shared::new(Node {
            array: form.plan.endless(form.shape.extent()),
            contiguous_up_to: contiguous_up_to(&form.shape, form.plan.is_run()),
            form,
            recipe,
            large_counts,
        })))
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

    /// The predefined type that all its data has, if there is just one.
    #[inline]
    pub fn uniform_primitive(&self) -> Option<Primitive> {
        match self.shape().content {
            Content::Only(primitive) => Some(primitive),
            Content::Nothing | Content::Mixed => None,
        }
    }

    /// The bytes of data in one element.
    #[inline]
    pub fn size(&self) -> usize {
        self.shape().size
    }

    /// Where an element nominally starts, from its base.
    #[inline]
    pub fn lower_bound(&self) -> isize {
        self.shape().lower_bound()
    }

    /// The distance from one element of an array to the next. It can be zero or negative.
    #[inline]
    pub fn extent(&self) -> isize {
        self.shape().extent()
    }

    /// Where an element's lowest byte of data is, from its base.
    #[inline]
    pub fn true_lower_bound(&self) -> isize {
        self.shape().true_lower_bound()
    }

    /// The distance from an element's lowest byte of data to just past its highest.
    #[inline]
    pub fn true_extent(&self) -> isize {
        self.shape().true_extent()
    }

    /// The bytes of data in `count` elements.
    #[inline]
    pub fn packed_len(&self, count: usize) -> Result<usize> {
        Ok(fit(self.size() as i128 * count as i128)? as usize)
    }

    /// The offsets from the base between which all the data of `count` elements lies.
    pub fn span(&self, count: usize) -> Result<Range<isize>> {
        if count == 0 || self.size() == 0 {
            return Ok(0..0);
        }
        let reach = fit((count - 1) as i128 * self.extent() as i128)? as i128;
        let start = self.true_lower_bound() as i128 + reach.min(0);
        let len = fit(self.true_extent() as i128 + reach.abs())?;
        Ok(fit(start)?..fit(start + len as i128)?)
    }

    /// The data's offset from the base, if `count` elements are one run of bytes, in order.
    #[inline]
    pub fn contiguous_at(&self, count: usize) -> Option<isize> {
        (count <= self.0.contiguous_up_to).then(|| self.true_lower_bound())
    }

    /// Packs and unpacks arrays of any length. It stays in place as long as any clone lives.
    #[inline]
    pub fn layout(&self) -> &(dyn Layout + 'static) {
        &self.0.array
    }

    #[inline]
    pub(crate) fn form(&self) -> &Form {
        &self.0.form
    }

    #[inline]
    pub(crate) fn shape(&self) -> &Shape {
        &self.0.form.shape
    }

    pub(crate) fn parts(&self) -> Parts<'_> {
        match (self.uniform_primitive(), self.recipe()) {
            (Some(primitive), _) => Parts::Only(primitive),
            (None, Recipe::Struct { fields }) => Parts::Fields(fields),
            (None, recipe) => recipe.old().map_or(Parts::Fields(&[]), Parts::Copies),
        }
    }
}

impl PartialEq for Datatype {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        ptr::eq::<Node>(&*self.0, &*other.0)
    }
}

impl Eq for Datatype {}

impl fmt::Display for Datatype {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.primitive(), self.shape().content) {
            (Some(primitive), _) => out.write_str(primitive.name()),
            (None, Content::Only(primitive)) => write!(out, "a datatype of {}", primitive.name()),
            (None, Content::Mixed) => out.write_str("a datatype of mixed elements"),
            (None, Content::Nothing) => out.write_str("a datatype with no data"),
        }
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{self} (size {}, extent {})", self.size(), self.extent())
    }
}
