//! The procedures of Fortran's bindings that C has no function for.

use std::ffi::c_int;

use crate::abi::*;

/// `MPI_F_sync_reg`, whose only effect is that the compiler cannot see into it.
pub extern "C" fn do_nothing() {}

pub extern "C" fn are_equal(one: &MPI_Fint, other: &MPI_Fint) -> c_int {
    (one == other).into()
}

pub extern "C" fn are_unequal(one: &MPI_Fint, other: &MPI_Fint) -> c_int {
    (one != other).into()
}

/// `MPI_Sizeof`, for one type.
pub extern "C" fn size_is<const BYTES: c_int>(
    _: *const u8,
    size: &mut c_int,
    code: Option<&mut c_int>,
) {
    *size = BYTES;
    code.into_iter().for_each(|it| *it = MPI_SUCCESS);
}

/// `MPIX_GPU_query_support`.
pub extern "C" fn query_gpu(_kind: Unused, is_supported: &mut c_int, code: &mut c_int) {
    (*is_supported, *code) = (0, MPI_SUCCESS);
}

/// `MPIX_Comm_revoke` and its kin, which have `ierror` in different places.
pub extern "C" fn fault_tolerance() -> ! {
    let lack = "oxmpi does not implement MPIX_Comm_revoke, _shrink, _agree or _failure_ack";
    crate::objects::process::abort(MPI_ERR_UNSUPPORTED_OPERATION, lack)
}

type Unused = *const u8;

macro_rules! duplicating {
    ($($name:ident $word:ty;)*) => {$(
        pub unsafe extern "C" fn $name(_: Unused, _: Unused, _: Unused, old: *const $word, new: *mut $word, flag: &mut c_int, code: &mut c_int) {
            // SAFETY: see the module. The program may give one variable for both.
            unsafe { *new = *old };
            (*flag, *code) = (1, MPI_SUCCESS);
        }
    )*};
}

duplicating! {
    dup_fn MPI_Aint;
    short_dup_fn MPI_Fint;
}

pub extern "C" fn null_copy_fn(
    _: Unused,
    _: Unused,
    _: Unused,
    _: Unused,
    _: Unused,
    flag: &mut c_int,
    code: &mut c_int,
) {
    (*flag, *code) = (0, MPI_SUCCESS);
}

pub extern "C" fn null_delete_fn(_: Unused, _: Unused, _: Unused, _: Unused, code: &mut c_int) {
    *code = MPI_SUCCESS;
}
