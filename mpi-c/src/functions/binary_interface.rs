//! What a program can ask about the binary interface (MPI 5.0, chapter 20).
//!
//! The sizes of Fortran's types are fixed, so a program may only confirm them.

use std::ffi::c_int;

use oxmpi_core::Info;

use crate::abi::*;
use crate::boundary::{Out, Result, fail};
use crate::objects::info;

const FORTRAN_SIZES: [(&str, &str); 4] = [
    ("mpi_logical_size", "4"),
    ("mpi_integer_size", "4"),
    ("mpi_real_size", "4"),
    ("mpi_double_precision_size", "8"),
];
const OPTIONAL_TYPES: [(&str, &[usize]); 4] = [
    ("logical", &[1, 2, 4, 8, 16]),
    ("integer", &[1, 2, 4, 8, 16]),
    ("real", &[2, 4, 8, 16]),
    ("complex", &[4, 8, 16, 32]),
];

pub fn abi_get_version(major: Out<c_int>, minor: Out<c_int>) -> Result {
    let version = STANDARD_ABI.unwrap_or([-1, -1]);
    major.set(version[0]);
    minor.give(version[1])
}

pub fn abi_get_info(new: Out<MPI_Info>) -> Result {
    let mut sizes = Info::new();
    for (name, size) in [
        ("aint", size_of::<MPI_Aint>()),
        ("count", size_of::<MPI_Count>()),
        ("offset", size_of::<MPI_Offset>()),
    ] {
        sizes.set(&format!("mpi_{name}_size"), &size.to_string())?;
    }
    new.give(info::insert(sizes)?)
}

pub fn abi_get_fortran_info(new: Out<MPI_Info>) -> Result {
    let mut facts = Info::new();
    FORTRAN_SIZES.iter().try_for_each(|(key, size)| facts.set(key, size))?;
    let sized = OPTIONAL_TYPES
        .iter()
        .flat_map(|(kind, sizes)| sizes.iter().map(move |size| format!("{kind}{size}")));
    for name in sized.chain(["double_complex".into()]) {
        let is_known = DATATYPE_NAMES.iter().any(|known| known.0[4..].eq_ignore_ascii_case(&name));
        facts.set(&format!("mpi_{name}_supported"), &is_known.to_string())?;
    }
    new.give(info::insert(facts)?)
}

pub fn abi_set_fortran_info(facts: Info) -> Result {
    for (key, size) in FORTRAN_SIZES {
        if facts.get(key)?.is_some_and(|given| given.trim() != size) {
            fail!(MPI_ERR_ARG, "{key} can only be {size}: compile with Fortran's default kinds");
        }
    }
    Ok(())
}

/// The bytes of a logical's true and false values.
fn booleans(size: c_int) -> Result<[Vec<u8>; 2]> {
    if ![1, 2, 4, 8, 16].contains(&size) {
        fail!(MPI_ERR_ARG, "no logical has {size} bytes");
    }
    let lowest = if cfg!(target_endian = "little") { 0 } else { size - 1 };
    Ok([1, 0].map(|value| (0..size).map(|at| if at == lowest { value } else { 0 }).collect()))
}

pub fn abi_get_fortran_booleans(
    size: c_int,
    yes: Out<u8>,
    no: Out<u8>,
    is_set: Out<c_int>,
) -> Result {
    for (place, bytes) in [yes, no].into_iter().zip(booleans(size)?) {
        // SAFETY: the program gives room for a logical of this size.
        unsafe { place.as_ptr().copy_from(bytes.as_ptr(), bytes.len()) };
    }
    is_set.give(1)
}

pub fn abi_set_fortran_booleans(size: c_int, yes: Out<u8>, no: Out<u8>) -> Result {
    let ours = booleans(size)?;
    // SAFETY: the program gives logicals of this size.
    let given =
        [yes, no].map(|it| unsafe { std::slice::from_raw_parts(it.as_ptr(), size as usize) });
    if given != ours {
        fail!(MPI_ERR_ARG, "true can only be 1, and false 0");
    }
    Ok(())
}
