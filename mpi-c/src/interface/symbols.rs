//! What the header refers to besides MPI's functions.

use std::ffi::c_int;

use crate::abi::MPI_SUCCESS;

/// Defines variables that each hold an address which is no other's.
macro_rules! sentinels {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        static $name: &[c_int; 5] = {
            static TARGET: [c_int; 5] = [0; 5];
            &TARGET
        };
    )*};
}

sentinels! {
    MPI_UNWEIGHTED MPI_WEIGHTS_EMPTY MPI_T_PVAR_ALL_HANDLES
    MPI_F_STATUS_IGNORE MPI_F_STATUSES_IGNORE MPI_F08_STATUS_IGNORE MPI_F08_STATUSES_IGNORE
}

/// The value of `MPI_UNWEIGHTED`.
pub fn unweighted() -> *const c_int {
    MPI_UNWEIGHTED.as_ptr()
}

/// The value of `MPI_WEIGHTS_EMPTY`.
pub fn weights_empty() -> *const c_int {
    MPI_WEIGHTS_EMPTY.as_ptr()
}

/// `MPI_COMM_DUP_FN` and its kin.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPIR_Dup_fn(
    _owner: c_int,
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
