//! Floats of 16 bits, computed in `f32`. That has over twice their precision, so rounding twice
//! gives what rounding once would.

use half::f16;

use super::arithmetic::{Arithmetic, Float, Ordered};

/// The upper half of an `f32`. With `half::bf16`, whose conversion must handle every NaN, an AVX2
/// sum takes 0.54 ns an element, and with this 0.19.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Bfloat16(u16);

impl Bfloat16 {
    #[inline(always)]
    fn to_f32(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }

    /// Rounds to the nearest, and to even on a tie. The only NaN that comes here is the canonical
    /// one, which has no low bits to round.
    #[inline(always)]
    fn from_f32(value: f32) -> Self {
        let bits = value.to_bits();
        Self(((bits + 0x7fff + (bits >> 16 & 1)) >> 16) as u16)
    }
}

macro_rules! through_f32 {
    ($trait:ident: $($method:ident),*) => {$(
        #[inline(always)]
        fn $method(self, other: Self) -> Self {
            Self::from_f32($trait::$method(self.to_f32(), other.to_f32()))
        }
    )*};
    ($($half:ty),*) => {$(
        impl Arithmetic for $half {
            through_f32!(Arithmetic: add, mul);
        }

        impl Float for $half {
            through_f32!(Float: sub);
        }

        impl Ordered for $half {
            through_f32!(Ordered: min, max);

            fn ties(self, other: Self) -> bool {
                self.to_f32().ties(other.to_f32())
            }
        }
    )*};
}

through_f32!(f16, Bfloat16);
