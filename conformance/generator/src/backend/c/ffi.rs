//! Helpers for calling MPI's C functions.

use std::ffi::{CStr, c_char, c_int};
use std::mem::MaybeUninit;
use std::sync::LazyLock;

use mpi_sys::*;

/// The first line of the library's version string.
pub static LIBRARY: LazyLock<String> = LazyLock::new(|| {
    // SAFETY: see the parent module.
    unsafe {
        let mut version: Vec<c_char> = vec![0; RSMPI_MAX_LIBRARY_VERSION_STRING as usize];
        output(|len| MPI_Get_library_version(version.as_mut_ptr(), len));
        let version = CStr::from_ptr(version.as_ptr()).to_string_lossy();
        version.lines().next().unwrap_or_default().into()
    }
});

pub fn check(code: c_int) {
    assert_eq!(code, 0, "an MPI call failed");
}

/// The value that `call` writes, as it must if it succeeds.
pub fn output<T>(call: impl FnOnce(*mut T) -> c_int) -> T {
    let mut value = MaybeUninit::uninit();
    check(call(value.as_mut_ptr()));
    // SAFETY: the call succeeded.
    unsafe { value.assume_init() }
}

pub fn int(number: usize) -> c_int {
    number.try_into().expect("programs use only small numbers")
}

pub fn ints(numbers: impl IntoIterator<Item = usize>) -> Vec<c_int> {
    numbers.into_iter().map(int).collect()
}

/// How many ranks a collective exchanges blocks with.
pub fn peers(comm: MPI_Comm) -> c_int {
    // SAFETY: see the parent module.
    unsafe {
        match output(|is_inter| MPI_Comm_test_inter(comm, is_inter)) {
            0 => output(|size| MPI_Comm_size(comm, size)),
            _ => output(|size| MPI_Comm_remote_size(comm, size)),
        }
    }
}
