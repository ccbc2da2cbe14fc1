//! Floats wider than Rust's, in software: rounded to the nearest, and to even on a tie.

use super::arithmetic::{Arithmetic, Float, Ordered, Truth};

/// IEEE 754's binary128: Fortran's `REAL*16`, and `long double` except on x86-64.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Quad(pub u128);

/// The x87's format, which stores its leading bit. Bits 80 and up are padding.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Extended(pub u128);

const BIAS: i32 = 16383;
const TOP_EXPONENT: i32 = 0x7fff;

/// A float with 15 bits of exponent, and `F` of fraction after an implied leading bit.
#[derive(Clone, Copy)]
struct Soft<const F: u32> {
    negative: bool,
    magnitude: u128,
}

/// Shifts right, leaving the lowest bit set if any that was set is lost.
fn shift_sticky(bits: u128, by: u32) -> u128 {
    bits.unbounded_shr(by) | u128::from(bits != 0 && bits.trailing_zeros() < by)
}

impl<const F: u32> Soft<F> {
    const INFINITY: u128 = (TOP_EXPONENT as u128) << F;
    const NAN: Self = Self { negative: false, magnitude: Self::INFINITY | 1 << (F - 1) };

    fn is_nan(self) -> bool {
        self.magnitude > Self::INFINITY
    }

    /// A finite magnitude that is not zero, as `digits * 2^scale` with the leading bit at `top`.
    fn split(self, top: u32) -> (u128, i32) {
        let exponent = Ord::max(self.magnitude >> F, 1);
        let digits = self.magnitude - ((exponent - 1) << F);
        let shift = top - digits.ilog2();
        (digits << shift, exponent as i32 - BIAS - (F + shift) as i32)
    }

    /// The float nearest to `digits * 2^scale`, which is not zero.
    fn round(negative: bool, digits: u128, scale: i32) -> Self {
        let spare = digits.leading_zeros();
        let exponent = scale + 127 - spare as i32 + BIAS;
        // Keeps two bits more than the result has: the half, and whether anything lies below it.
        let below_normal = Ord::max(1 - exponent, 0) as u32;
        let digits = shift_sticky(digits << spare, 125 - F + below_normal);
        let digits = (digits + 1 + (digits >> 2 & 1)) >> 2;
        // The leading bit adds one to the exponent, as does a carry out of the rounding.
        let magnitude = ((exponent.clamp(1, TOP_EXPONENT) as u128 - 1) << F) + digits;
        Self { negative, magnitude: Ord::min(magnitude, Self::INFINITY) }
    }

    fn add(self, other: Self) -> Self {
        let (large, small) =
            if self.magnitude < other.magnitude { (other, self) } else { (self, other) };
        let opposed = large.negative != small.negative;
        if large.is_nan() || opposed && small.magnitude == Self::INFINITY {
            return Self::NAN;
        }
        if opposed && large.magnitude == small.magnitude {
            return Self { negative: false, magnitude: 0 };
        }
        if large.magnitude == Self::INFINITY || small.magnitude == 0 {
            return large;
        }
        let ((digits, scale), (addend, addend_scale)) = (large.split(126), small.split(126));
        let addend = shift_sticky(addend, scale.abs_diff(addend_scale));
        Self::round(large.negative, if opposed { digits - addend } else { digits + addend }, scale)
    }

    fn sub(self, other: Self) -> Self {
        self.add(Self { negative: !other.negative, ..other })
    }

    fn mul(self, other: Self) -> Self {
        let negative = self.negative != other.negative;
        let large = Ord::max(self.magnitude, other.magnitude);
        let small = Ord::min(self.magnitude, other.magnitude);
        if large > Self::INFINITY || large == Self::INFINITY && small == 0 {
            return Self::NAN;
        }
        if large == Self::INFINITY || small == 0 {
            return Self { negative, magnitude: if small == 0 { 0 } else { large } };
        }
        let ((digits, scale), (factor, factor_scale)) = (self.split(127), other.split(127));
        let (low, high) = digits.carrying_mul(factor, 0);
        Self::round(negative, high | u128::from(low != 0), scale + factor_scale + 128)
    }

    /// Orders all numbers, with -0 before +0.
    fn sort_key(&self) -> i128 {
        if self.negative { !(self.magnitude as i128) } else { self.magnitude as i128 }
    }

    fn min(self, other: Self) -> Self {
        let least = std::cmp::min_by_key(self, other, Self::sort_key);
        if self.is_nan() || other.is_nan() { Self::NAN } else { least }
    }

    fn max(self, other: Self) -> Self {
        let greatest = std::cmp::max_by_key(self, other, Self::sort_key);
        if self.is_nan() || other.is_nan() { Self::NAN } else { greatest }
    }

    fn ties(self, other: Self) -> bool {
        self.sort_key() == other.sort_key()
            || self.magnitude | other.magnitude == 0
            || self.is_nan() && other.is_nan()
    }

    fn convert<const TO: u32>(self) -> Soft<TO> {
        let Self { negative, magnitude } = self;
        if self.is_nan() {
            Soft { negative, ..Soft::<TO>::NAN }
        } else if magnitude == Self::INFINITY {
            Soft { negative, magnitude: Soft::<TO>::INFINITY }
        } else if magnitude == 0 {
            Soft { negative, magnitude }
        } else {
            let (digits, scale) = self.split(127);
            Soft::round(negative, digits, scale)
        }
    }
}

impl Quad {
    fn decode(self) -> Soft<112> {
        Soft { negative: self.0 >> 127 == 1, magnitude: self.0 & u128::MAX >> 1 }
    }

    fn encode(soft: Soft<112>) -> Self {
        Self(u128::from(soft.negative) << 127 | soft.magnitude)
    }
}

impl Extended {
    fn decode(self) -> Soft<63> {
        let (exponent, digits) = (self.0 >> 64 & 0x7fff, u128::from(self.0 as u64));
        let magnitude = match (exponent, digits >> 63) {
            (0, _) => digits,
            // The hardware too refuses a number that lacks its leading bit.
            (_, 0) => Soft::<63>::NAN.magnitude,
            _ => ((exponent - 1) << 63) + digits,
        };
        Soft { negative: self.0 >> 79 & 1 == 1, magnitude }
    }

    fn encode(soft: Soft<63>) -> Self {
        let (exponent, fraction) = (soft.magnitude >> 63, soft.magnitude % (1 << 63));
        let leading = u128::from(exponent != 0);
        Self(u128::from(soft.negative) << 79 | exponent << 64 | leading << 63 | fraction)
    }
}

impl From<Extended> for Quad {
    fn from(value: Extended) -> Self {
        Self::encode(value.decode().convert())
    }
}

impl From<Quad> for Extended {
    fn from(value: Quad) -> Self {
        Self::encode(value.decode().convert())
    }
}

macro_rules! in_software {
    (methods: $($method:ident),*) => {$(
        fn $method(self, other: Self) -> Self {
            Self::encode(self.decode().$method(other.decode()))
        }
    )*};
    ($($wide:ty),*) => {$(
        impl Arithmetic for $wide {
            in_software!(methods: add, mul);
        }

        impl From<bool> for $wide {
            fn from(value: bool) -> Self {
                const ONE: u128 = 0x3fff << 112;
                Quad(if value { ONE } else { 0 }).into()
            }
        }

        impl Truth for $wide {
            fn is_true(self) -> bool {
                self.decode().magnitude != 0
            }
        }

        impl Float for $wide {
            in_software!(methods: sub);
        }

        impl Ordered for $wide {
            in_software!(methods: min, max);

            fn ties(self, other: Self) -> bool {
                self.decode().ties(other.decode())
            }
        }
    )*};
}

in_software!(Quad, Extended);
