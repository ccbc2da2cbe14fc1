//! The exported functions. The build script writes a call of `export!` for each.

#![allow(non_snake_case, unused_variables, clippy::too_many_arguments, reason = "C's signatures")]

use std::ffi::{c_char, c_int};
use std::sync::atomic::AtomicBool;

use oxmpi_core::Mode;
use oxmpi_osc::Completion;

use crate::abi::*;
use crate::boundary::{self, Owner, accept};
use crate::functions::collectives::Form;
use crate::functions::files::{read, write};
use crate::functions::requests::Action;
use crate::functions::*;

/// Exports a function under its two names. Neither calls the other, so a profiler that defines the
/// first sees only the program's calls.
macro_rules! export {
    (
        $name:ident $twin:ident $parameters:tt
        raises on $handler:expr, clears [$($output:ident),*] $body:block
    ) => {
        export!($name $twin $parameters -> c_int {
            match boundary::guard(stringify!($name), #[inline(always)] move || $body) {
                Ok(()) => MPI_SUCCESS,
                Err(failure) => {
                    $(boundary::clear($output);)*
                    boundary::raise(stringify!($name), $handler, failure)
                }
            }
        });
    };
    ($name:ident $twin:ident ($($parameter:ident: $type:ty),*) -> $result:ty $body:block) => {
        const _: () = {
            #[inline(never)]
            extern "C-unwind" fn shared($($parameter: $type),*) -> $result $body

            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> $result {
                shared($($parameter),*)
            }

            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $twin($($parameter: $type),*) -> $result {
                shared($($parameter),*)
            }
        };
    };
}

/// The body of a function that is not implemented.
macro_rules! missing {
    () => {{
        static WAS_CALLED: AtomicBool = AtomicBool::new(false);
        boundary::missing(&WAS_CALLED)
    }};
}

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
