//! Floats of 16 bits, worked in `f32`. That has over twice their precision, so rounding twice
//! gives what rounding once would.

use super::{Arithmetic, Float, Ordered};

/// IEEE 754's binary16.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Half(pub u16);

/// The upper half of an `f32`, known as bfloat16.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct BrainHalf(pub u16);

/// Drops the low bits, rounding to the nearest, and to even on a tie.
#[inline(always)]
fn round_off(bits: u32, dropped: u32) -> u32 {
    (bits + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped
}

impl Half {
    /// The difference between the two formats' exponent biases, in an `f32`'s exponent field.
    const REBIAS: u32 = (127 - 15) << 23;
    const INFINITY: u32 = 0x7c00;
    const SMALLEST_NORMAL: f32 = 1.0 / 16384.0;

    #[inline(always)]
    fn widen(self) -> f32 {
        let (sign, magnitude) = (u32::from(self.0 & 0x8000), u32::from(self.0 & 0x7fff));
        let bits = match magnitude {
            ..0x400 => (f32::from(self.0 & 0x3ff) * (Self::SMALLEST_NORMAL / 1024.0)).to_bits(),
            0x400..Self::INFINITY => (magnitude << 13) + Self::REBIAS,
            _ => magnitude << 13 | f32::INFINITY.to_bits(),
        };
        f32::from_bits(sign << 16 | bits)
    }

    #[inline(always)]
    fn narrow(value: f32) -> Self {
        let magnitude = value.abs();
        let bits = if value.is_nan() {
            Self::INFINITY | 0x200
        } else if magnitude < Self::SMALLEST_NORMAL {
            // Next to one half, an `f32` is spaced as these subnormals are, so the sum rounds.
            (magnitude + 0.5).to_bits() - 0.5_f32.to_bits()
        } else {
            Ord::min(round_off(magnitude.to_bits() - Self::REBIAS, 13), Self::INFINITY)
        };
        Self((value.to_bits() >> 16 & 0x8000 | bits) as u16)
    }
}

impl BrainHalf {
    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }

    /// The only NaN that comes here has no low bits to round.
    #[inline(always)]
    fn narrow(value: f32) -> Self {
        Self(round_off(value.to_bits(), 16) as u16)
    }
}

macro_rules! through_f32 {
    ($trait:ident: $($method:ident),*) => {$(
        #[inline(always)]
        fn $method(self, other: Self) -> Self {
            Self::narrow($trait::$method(self.widen(), other.widen()))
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
                self.widen().ties(other.widen())
            }
        }
    )*};
}

through_f32!(Half, BrainHalf);
