//! The exported functions.

#![allow(non_snake_case, unused_variables, clippy::too_many_arguments, reason = "C's signatures")]

use std::ffi::{c_char, c_int, c_void};

use oxmpi::raw::Mode;

use crate::abi::*;
use crate::boundary::{self, accept};
use crate::functions::collectives::Form;
use crate::functions::requests::Manner;
use crate::functions::*;
use crate::objects::process;

/// Exports a function under its two names. Neither calls the other, so a profiler that defines the
/// first sees only the program's calls.
macro_rules! export {
    ($name:ident $twin:ident $parameters:tt is unsupported on $comm:ident) => {
        export!($name $twin $parameters -> c_int { boundary::unsupported(stringify!($name), $comm) });
    };
    // MPI_T's functions only return their errors.
    ($name:ident $twin:ident $parameters:tt is unsupported_quietly on $comm:ident) => {
        export!($name $twin $parameters -> c_int { boundary::unsupported_quietly(stringify!($name)) });
    };
    ($name:ident $twin:ident $parameters:tt on $comm:ident $body:block) => {
        export!($name $twin $parameters -> c_int {
            boundary::call(stringify!($name), $comm, #[inline(always)] move || $body)
        });
    };
    ($name:ident $twin:ident ($($parameter:ident: $type:ty),*) -> $result:ty $body:block) => {
        const _: () = {
            #[inline(never)]
            extern "C" fn shared($($parameter: $type),*) -> $result $body

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($parameter: $type),*) -> $result {
                shared($($parameter),*)
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $twin($($parameter: $type),*) -> $result {
                shared($($parameter),*)
            }
        };
    };
}

include!(concat!(env!("OUT_DIR"), "/exports.rs"));

/// Exports hooks that MPICH's library of C++ bindings needs in order to load. MPICH's `mpicxx` links
/// that library to every program, though few use it. Some of the hooks cannot return an error.
macro_rules! cxx_hooks {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> ! {
            let lack = ": oxmpi cannot call back through the C++ bindings: use the C functions";
            process::abort(MPI_ERR_UNSUPPORTED_OPERATION, &[stringify!($name), lack].concat())
        }
    )*};
}

cxx_hooks! {
    MPII_Errhandler_set_cxx MPII_Keyval_set_proxy MPII_Op_set_cxx MPIX_Op_create_x
    MPIX_Comm_create_errhandler_x MPIX_File_create_errhandler_x MPIX_Win_create_errhandler_x
}
