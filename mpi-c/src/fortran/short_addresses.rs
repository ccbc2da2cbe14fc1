//! MPI-1's calls, whose addresses are default integers in Fortran.

use std::ffi::c_int;

use super::arguments::{Address, Handles, choice, give, handle, value};
use crate::abi::*;
use crate::exports::*;

unsafe fn widened(displacements: Address, count: c_int) -> Vec<MPI_Aint> {
    // SAFETY: see the module.
    (0..count.max(0) as usize)
        .map(|at| unsafe { *displacements.cast::<c_int>().add(at) } as MPI_Aint)
        .collect()
}

/// Only the low half of an address is kept, which is enough for differences.
unsafe fn narrowed(place: Address, call: impl FnOnce(*mut MPI_Aint) -> c_int) -> c_int {
    let mut wide = 0;
    let code = call(&raw mut wide);
    // SAFETY: see the module.
    unsafe { give(place, wide as c_int) };
    code
}

pub unsafe fn address(location: Address, place: Address) -> c_int {
    // SAFETY: see the module.
    unsafe { narrowed(place, |it| MPI_Address::call(choice(location), it)) }
}

macro_rules! bounds {
    ($($body:ident $function:ident;)*) => {$(
        pub unsafe fn $body(datatype: Address, place: Address) -> c_int {
            // SAFETY: see the module.
            unsafe { narrowed(place, |it| $function::call(handle(datatype), it)) }
        }
    )*};
}

bounds! {
    type_extent MPI_Type_extent;
    type_lb MPI_Type_lb;
    type_ub MPI_Type_ub;
}

pub unsafe fn type_hvector(
    count: Address,
    len: Address,
    stride: Address,
    old: Address,
    new: Address,
) -> c_int {
    // SAFETY: see the module.
    unsafe {
        let (stride, mut new) =
            (value::<c_int>(stride) as MPI_Aint, Handles::new(new, || 1, false));
        MPI_Type_hvector::call(value(count), value(len), stride, handle(old), new.start())
    }
}

pub unsafe fn type_hindexed(
    count: Address,
    lens: Address,
    places: Address,
    old: Address,
    new: Address,
) -> c_int {
    // SAFETY: see the module.
    unsafe {
        let (places, mut new) = (widened(places, value(count)), Handles::new(new, || 1, false));
        MPI_Type_hindexed::call(
            value(count),
            lens.cast(),
            places.as_ptr(),
            handle(old),
            new.start(),
        )
    }
}

pub unsafe fn type_struct(
    count: Address,
    lens: Address,
    places: Address,
    types: Address,
    new: Address,
) -> c_int {
    // SAFETY: see the module.
    unsafe {
        let (count, mut new) = (value::<c_int>(count), Handles::new(new, || 1, false));
        let (places, mut types) =
            (widened(places, count), Handles::new(types, || count.into(), true));
        MPI_Type_struct::call(count, lens.cast(), places.as_ptr(), types.start(), new.start())
    }
}
