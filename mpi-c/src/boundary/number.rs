//! Integers whose width differs between a function and its large-count form.

use std::ffi::c_int;
use std::fmt::Display;

use super::{Result, fail};
use crate::abi::{MPI_ERR_COUNT, MPI_ERR_VALUE_TOO_LARGE, MPI_UNDEFINED};

const _: () = assert!(isize::BITS == 64, "the interface's MPI_Aint and MPI_Count have 64 bits");

/// `int`, `MPI_Aint` or `MPI_Count`.
pub trait Number: Copy + Display + TryFrom<isize> + TryFrom<usize> + Send + Sync + 'static {
    const UNDEFINED: Self;

    fn wide(self) -> isize;

    /// The argument `name`, which fails with `class` if it is negative.
    #[inline(always)]
    fn non_negative(self, class: c_int, name: &'static str) -> Result<usize> {
        match usize::try_from(self.wide()) {
            Ok(non_negative) => Ok(non_negative),
            Err(_) => fail!(class, "{name} is {self}, and must not be negative"),
        }
    }

    /// A number of elements.
    #[inline(always)]
    fn count(self) -> Result<usize> {
        self.non_negative(MPI_ERR_COUNT, "a count")
    }

    /// `value`, or `MPI_UNDEFINED` if there is none or it does not fit.
    #[inline]
    fn or_undefined(value: impl Into<Option<usize>>) -> Self {
        value.into().and_then(|value| Self::try_from(value).ok()).unwrap_or(Self::UNDEFINED)
    }

    /// `value`, which must fit.
    fn narrow(value: usize) -> Result<Self> {
        match Self::try_from(value) {
            Ok(narrow) => Ok(narrow),
            Err(_) => fail!(MPI_ERR_VALUE_TOO_LARGE, "{value} is too large: use the `_c` form"),
        }
    }
}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl Number for $type {
            const UNDEFINED: Self = MPI_UNDEFINED as Self;

            #[inline(always)]
            fn wide(self) -> isize {
                self as isize
            }
        }
    )*};
}

numbers!(i32 i64 isize);
