//! The interface's constants and types of handle, as the build script generates them.

#![allow(non_camel_case_types, non_upper_case_globals, reason = "these are C's names")]
#![allow(dead_code, overflowing_literals, reason = "the header needs them all, as bit patterns")]

use super::encoding::Pointer;

pub type MPI_Aint = isize;
pub type MPI_Count = i64;
pub type MPI_Offset = i64;
pub type MPI_Fint = std::ffi::c_int;

macro_rules! handle_type {
    ($name:ident, $encoding:ty, [$($number:literal => $handle:ident,)*]) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(pub $encoding);

        impl $name {
            /// The predefined handles, each with its value in Fortran.
            pub(super) const PREDEFINED: &[(Self, MPI_Fint)] = &[$(($handle, $number)),*];

            #[inline(always)]
            pub const fn predefined(in_fortran: MPI_Fint) -> Option<Self> {
                match in_fortran {
                    $($number => Some($handle),)*
                    _ => None,
                }
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/constants.rs"));
