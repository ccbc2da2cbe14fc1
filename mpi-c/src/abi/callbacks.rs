//! The types of the functions that programs give to MPI. A C++ exception may leave any of them.

#![allow(non_camel_case_types, reason = "these are C's names")]

use std::ffi::c_int;

use super::constants::*;
use crate::interface::MPI_Status;

/// `MPI_User_function` and its large-count form.
pub type UserFunction<Count> =
    unsafe extern "C-unwind" fn(*mut u8, *mut u8, *mut Count, *mut MPI_Datatype);

/// The copy callback of an attribute on any kind of object.
pub type CopyFunction<Owner> =
    unsafe extern "C-unwind" fn(Owner, c_int, *mut u8, *mut u8, *mut *mut u8, *mut c_int) -> c_int;

/// The delete callback of an attribute on any kind of object.
pub type DeleteFunction<Owner> =
    unsafe extern "C-unwind" fn(Owner, c_int, *mut u8, *mut u8) -> c_int;

include!(concat!(env!("OUT_DIR"), "/callbacks.rs"));
