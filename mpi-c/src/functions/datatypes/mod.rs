//! Datatypes: their life, their measures and their names.

mod contents;

use std::ffi::c_int;

pub use contents::{
    type_get_contents, type_get_contents_c, type_get_envelope, type_get_envelope_c,
};
use oxmpi_datatype::{Primitive, Recipe};

use crate::abi::*;
use crate::boundary::{Number, Out, OutText, Result, Text, fail};
use crate::objects::datatype::{self, DERIVED, Type};
use crate::objects::lock;

pub fn type_commit(handle: Out<MPI_Datatype>) -> Result {
    datatype::get(handle.get())?.commit();
    Ok(())
}

pub fn type_free(place: Out<MPI_Datatype>) -> Result {
    let handle = place.get();
    if let Recipe::Named(_) | Recipe::Fortran { .. } = datatype::get(handle)?.recipe() {
        fail!(MPI_ERR_TYPE, "a predefined datatype cannot be freed");
    }
    DERIVED.share(handle)?.attributes.clear(handle.word())?;
    DERIVED.remove(handle)?;
    place.give(MPI_DATATYPE_NULL)
}

pub fn type_size<N: Number>(datatype: Type, size: Out<N>) -> Result {
    size.give(N::or_undefined(datatype.size()))
}

/// A bound or an extent, which fits both `MPI_Aint` and `MPI_Count`.
fn bytes<N: Number>(value: isize) -> N {
    N::try_from(value).unwrap_or(N::UNDEFINED)
}

pub fn type_get_extent<N: Number>(datatype: Type, lb: Out<N>, extent: Out<N>) -> Result {
    lb.set(bytes(datatype.lower_bound()));
    extent.give(bytes(datatype.extent()))
}

pub fn type_get_true_extent<N: Number>(datatype: Type, lb: Out<N>, extent: Out<N>) -> Result {
    lb.set(bytes(datatype.true_lower_bound()));
    extent.give(bytes(datatype.true_extent()))
}

pub fn type_extent(datatype: Type, extent: Out<MPI_Aint>) -> Result {
    extent.give(datatype.extent())
}

pub fn type_lb(datatype: Type, lb: Out<MPI_Aint>) -> Result {
    lb.give(datatype.lower_bound())
}

pub fn type_ub(datatype: Type, ub: Out<MPI_Aint>) -> Result {
    ub.give(datatype.lower_bound() + datatype.extent())
}

pub fn type_get_name(handle: MPI_Datatype, name: OutText, length: Out<c_int>) -> Result {
    if handle == MPI_DATATYPE_NULL {
        return length.give(name.write(b"MPI_DATATYPE_NULL", MPI_MAX_OBJECT_NAME)?);
    }
    let datatype = datatype::get(handle)?;
    let given = lock(&datatype.name);
    let own = datatype.primitive().map_or("", Primitive::name);
    let text = given.as_deref().unwrap_or(own.as_bytes());
    length.give(name.write(text, MPI_MAX_OBJECT_NAME)?)
}

/// A name is cut to fit, and trailing spaces are no part of it (MPI 4.1, section 7.8).
pub fn type_set_name(datatype: Type, name: Text) -> Result {
    let name = &name[..name.len().min(MPI_MAX_OBJECT_NAME as usize - 1)];
    let spaces = name.iter().rev().take_while(|&&byte| byte == b' ').count();
    *lock(&datatype.name) = Some(name[..name.len() - spaces].into());
    Ok(())
}

pub fn get_address(location: *mut u8, address: Out<MPI_Aint>) -> Result {
    address.give(location.expose_provenance().cast_signed())
}

pub fn aint_add(base: MPI_Aint, displacement: MPI_Aint) -> MPI_Aint {
    base.wrapping_add(displacement)
}

pub fn aint_diff(first: MPI_Aint, second: MPI_Aint) -> MPI_Aint {
    first.wrapping_sub(second)
}
