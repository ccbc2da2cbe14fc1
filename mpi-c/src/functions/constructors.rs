//! Datatype constructors.

use std::any::TypeId;
use std::ffi::c_int;
use std::sync::Arc;

use oxmpi_datatype::{
    Datatype, DistributedAxis, Distribution, FortranKind, Order, Primitive, Recipe, SubarrayAxis,
};

use crate::abi::*;
use crate::boundary::{Argument, Array, Number, Out, Result, fail};
use crate::objects::datatype::{self, DERIVED, Type, TypeObject};

type New = Out<MPI_Datatype>;

/// The type that a new one is built from, and keeps after its handle is freed.
pub struct Old(Datatype);

impl Argument<MPI_Datatype> for Old {
    fn accept(raw: MPI_Datatype, _: &'static str) -> Result<Self> {
        Ok(Self(Datatype::clone(&*datatype::get(raw)?)))
    }
}

fn read_order(order: c_int) -> Result<Order> {
    match order {
        MPI_ORDER_C => Ok(Order::RowMajor),
        MPI_ORDER_FORTRAN => Ok(Order::ColumnMajor),
        _ => fail!(MPI_ERR_ARG, "order is {order}: pass MPI_ORDER_C or MPI_ORDER_FORTRAN"),
    }
}

/// `N` is `MPI_Count` in a large-count function, which shows in the type's envelope.
fn build<N: Number>(recipe: Recipe, new: New) -> Result {
    let large_counts = TypeId::of::<N>() == TypeId::of::<MPI_Count>();
    let datatype = Datatype::with_count_width(recipe, large_counts)?;
    new.give(DERIVED.insert(TypeObject::new(datatype, false))?)
}

fn block_length(len: impl Number) -> Result<usize> {
    len.non_negative(MPI_ERR_ARG, "blocklength")
}

fn read_displacements<D: Number>(count: impl Number, places: Array<D>) -> Result<Arc<[isize]>> {
    Ok(places.read(count.count()?)?.iter().map(|place| place.wide()).collect())
}

fn read_blocks<N: Number>(
    count: N,
    lens: Array<N>,
    places: Array<impl Number>,
) -> Result<Box<[(usize, isize)]>> {
    let lens = lens.non_negatives(count.count()?, MPI_ERR_ARG)?;
    Ok(lens.into_iter().zip(read_displacements(count, places)?.iter().copied()).collect())
}

pub fn type_contiguous<N: Number>(count: N, Old(old): Old, new: New) -> Result {
    build::<N>(Recipe::Contiguous { count: count.count()?, old }, new)
}

pub fn type_vector<N: Number>(count: N, len: N, stride: N, Old(old): Old, new: New) -> Result {
    let (count, len, stride) = (count.count()?, block_length(len)?, stride.wide());
    build::<N>(Recipe::Vector { count, len, stride, old }, new)
}

pub fn type_create_hvector<N: Number>(
    count: N,
    len: N,
    stride: impl Number,
    Old(old): Old,
    new: New,
) -> Result {
    let (count, len, stride) = (count.count()?, block_length(len)?, stride.wide());
    build::<N>(Recipe::Hvector { count, len, stride, old }, new)
}

pub fn type_indexed<N: Number>(
    count: N,
    lens: Array<N>,
    places: Array<N>,
    Old(old): Old,
    new: New,
) -> Result {
    build::<N>(Recipe::Indexed { blocks: read_blocks(count, lens, places)?, old }, new)
}

pub fn type_create_hindexed<N: Number>(
    count: N,
    lens: Array<N>,
    places: Array<impl Number>,
    Old(old): Old,
    new: New,
) -> Result {
    build::<N>(Recipe::Hindexed { blocks: read_blocks(count, lens, places)?, old }, new)
}

pub fn type_create_indexed_block<N: Number>(
    count: N,
    len: N,
    places: Array<N>,
    Old(old): Old,
    new: New,
) -> Result {
    let displacements = read_displacements(count, places)?;
    build::<N>(Recipe::IndexedBlock { len: block_length(len)?, displacements, old }, new)
}

pub fn type_create_hindexed_block<N: Number>(
    count: N,
    len: N,
    places: Array<impl Number>,
    Old(old): Old,
    new: New,
) -> Result {
    let displacements = read_displacements(count, places)?;
    build::<N>(Recipe::HindexedBlock { len: block_length(len)?, displacements, old }, new)
}

pub fn type_create_struct<N: Number>(
    count: N,
    lens: Array<N>,
    places: Array<impl Number>,
    types: Array<MPI_Datatype>,
    new: New,
) -> Result {
    let blocks = read_blocks(count, lens, places)?;
    let field = |(&(len, at), &handle)| Ok((len, at, Old::accept(handle, "types")?.0));
    let fields = blocks.iter().zip(types.read(blocks.len())?).map(field).collect::<Result<_>>()?;
    build::<N>(Recipe::Struct { fields }, new)
}

pub fn type_create_subarray<N: Number>(
    ndims: c_int,
    sizes: Array<N>,
    lens: Array<N>,
    starts: Array<N>,
    order: c_int,
    Old(old): Old,
    new: New,
) -> Result {
    let ndims = ndims.non_negative(MPI_ERR_DIMS, "ndims")?;
    let read = |array: Array<N>| array.non_negatives(ndims, MPI_ERR_ARG);
    let (sizes, lens, starts) = (read(sizes)?, read(lens)?, read(starts)?);
    let axis = |at: usize| SubarrayAxis { size: sizes[at], len: lens[at], start: starts[at] };
    let (axes, order) = ((0..ndims).map(axis).collect(), read_order(order)?);
    build::<N>(Recipe::Subarray { axes, order, old }, new)
}

#[expect(clippy::too_many_arguments, reason = "they are MPI's")]
pub fn type_create_darray<N: Number>(
    ranks: c_int,
    rank: c_int,
    ndims: c_int,
    sizes: Array<N>,
    distributions: Array<c_int>,
    blocks: Array<c_int>,
    grid: Array<c_int>,
    order: c_int,
    Old(old): Old,
    new: New,
) -> Result {
    let ndims = ndims.non_negative(MPI_ERR_DIMS, "ndims")?;
    let (sizes, grid) =
        (sizes.non_negatives(ndims, MPI_ERR_ARG)?, grid.non_negatives(ndims, MPI_ERR_ARG)?);
    let (distributions, blocks) = (distributions.read(ndims)?, blocks.read(ndims)?);
    let axis = |at: usize| {
        let distribution = match distributions[at] {
            MPI_DISTRIBUTE_BLOCK => Distribution::Block,
            MPI_DISTRIBUTE_CYCLIC => Distribution::Cyclic,
            MPI_DISTRIBUTE_NONE => Distribution::Whole,
            other => fail!(MPI_ERR_ARG, "distribs[{at}] is {other}, not an MPI_DISTRIBUTE_ value"),
        };
        let block = match blocks[at] {
            MPI_DISTRIBUTE_DFLT_DARG => None,
            ..0 if distribution == Distribution::Whole => None,
            block => Some(block.non_negative(MPI_ERR_ARG, "a block size in dargs")?),
        };
        Ok(DistributedAxis { size: sizes[at], distribution, block, ranks: grid[at] })
    };
    let recipe = Recipe::Darray {
        ranks: ranks.non_negative(MPI_ERR_ARG, "size")?,
        rank: rank.non_negative(MPI_ERR_RANK, "rank")?,
        axes: (0..ndims).map(axis).collect::<Result<_>>()?,
        order: read_order(order)?,
        old,
    };
    build::<N>(recipe, new)
}

pub fn type_create_resized<N: Number>(Old(old): Old, lb: N, extent: N, new: New) -> Result {
    build::<N>(Recipe::Resized { lower_bound: lb.wide(), extent: extent.wide(), old }, new)
}

pub fn type_dup(handle: MPI_Datatype, new: New) -> Result {
    let original = datatype::get(handle)?;
    let datatype = Datatype::new(Recipe::Dup { old: Datatype::clone(&original) })?;
    let object = Arc::new(TypeObject::new(datatype, original.is_committed()));
    // Before there is a handle, which an exception from a callback would leak.
    let copied = original.attributes.copy_to(handle.word(), &object.attributes);
    let copy = DERIVED.insert(object.clone())?;
    if let Err(error) = copied {
        // The copy callback's error is the one to report.
        let _ = object.attributes.clear(copy.word());
        DERIVED.remove(copy)?;
        return Err(error.into());
    }
    new.give(copy)
}

fn fortran(kind: FortranKind, precision: c_int, range: c_int, new: New) -> Result {
    let digits = |number: c_int, name| match number {
        MPI_UNDEFINED => Ok(None),
        _ => number.non_negative(MPI_ERR_ARG, name).map(|digits| Some(digits as u32)),
    };
    new.give(datatype::fortran(kind, digits(precision, "p")?, digits(range, "r")?)?)
}

pub fn type_create_f90_integer(range: c_int, new: New) -> Result {
    fortran(FortranKind::Integer, MPI_UNDEFINED, range, new)
}

pub fn type_create_f90_real(precision: c_int, range: c_int, new: New) -> Result {
    fortran(FortranKind::Real, precision, range, new)
}

pub fn type_create_f90_complex(precision: c_int, range: c_int, new: New) -> Result {
    fortran(FortranKind::Complex, precision, range, new)
}

pub fn type_match_size(class: c_int, size: c_int, found: New) -> Result {
    let kind = match class {
        MPI_TYPECLASS_INTEGER => FortranKind::Integer,
        MPI_TYPECLASS_REAL => FortranKind::Real,
        MPI_TYPECLASS_COMPLEX => FortranKind::Complex,
        _ => fail!(MPI_ERR_ARG, "typeclass is {class}, not an MPI_TYPECLASS_ value"),
    };
    let handle = kind.of_size(size.non_negative(MPI_ERR_ARG, "size")?).map(datatype::handle_of);
    match handle.filter(|&handle| handle != MPI_DATATYPE_NULL) {
        Some(handle) => found.give(handle),
        None => fail!(MPI_ERR_ARG, "no {kind:?} type has {size} bytes"),
    }
}

/// MPI lets a library know only the named pairs.
pub fn type_get_value_index(value: Type, index: Type, found: New) -> Result {
    let pair = value.primitive().zip(index.primitive()).and_then(|(v, i)| Primitive::pair(v, i));
    found.give(pair.map_or(MPI_DATATYPE_NULL, datatype::handle_of))
}
