//! What other libraries have beyond the standard, and programs ask about or link without using.

#![allow(dead_code, reason = "each interface exports some of these")]

use std::ffi::c_int;

use crate::abi::*;
use crate::objects::process;

/// `MPIX_Query_cuda_support` and its kin.
pub extern "C" fn no() -> c_int {
    0
}

/// # Safety
/// `is_supported` is null or writable.
pub unsafe extern "C" fn gpu_query_support(
    _kind: c_int,
    is_supported: Option<&mut c_int>,
) -> c_int {
    is_supported.map_or(MPI_ERR_ARG, |it| {
        *it = 0;
        MPI_SUCCESS
    })
}

/// Other libraries' `mpicxx` link MPI-2's C++ bindings to every program, though few use them.
pub extern "C" fn cxx_bindings() -> ! {
    let lack = "oxmpi cannot call back through the C++ bindings: use the C functions";
    process::abort(MPI_ERR_UNSUPPORTED_OPERATION, lack)
}

/// `MPI_COMM_DUP_FN` and its kin.
///
/// # Safety
/// It is called as a copy callback.
pub unsafe extern "C-unwind" fn duplicate<Owner>(
    _: Owner,
    _key: c_int,
    _state: *mut u8,
    value: *mut u8,
    copy: *mut *mut u8,
    flag: *mut c_int,
) -> c_int {
    // SAFETY: a copy callback is given places for its two results.
    unsafe { (*copy, *flag) = (value, 1) };
    MPI_SUCCESS
}

/// `MPI_COMM_NULL_COPY_FN` and its kin, where they are not null.
pub extern "C" fn copy_nothing(
    _: usize,
    _key: c_int,
    _state: *mut u8,
    _value: *mut u8,
    _copy: *mut u8,
    flag: &mut c_int,
) -> c_int {
    *flag = 0;
    MPI_SUCCESS
}
