//! The operations, on the numbers that the machine has.

pub(crate) trait Arithmetic: Copy {
    fn add(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
}

pub(crate) trait Ordered: Copy {
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    /// Equality, except that one NaN ties with another.
    fn ties(self, other: Self) -> bool;
}

pub(crate) trait Float: Arithmetic {
    fn sub(self, other: Self) -> Self;
}

/// C's and Fortran's truth: anything but zero is true, and a true result is one.
pub(crate) trait Truth: Copy + From<bool> {
    fn is_true(self) -> bool;
}

impl<T: Copy + PartialEq + From<bool>> Truth for T {
    #[inline(always)]
    fn is_true(self) -> bool {
        self != Self::from(false)
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Arithmetic for $integer {
            #[inline(always)]
            fn add(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn mul(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
        }

        impl Ordered for $integer {
            #[inline(always)]
            fn min(self, other: Self) -> Self {
                Ord::min(self, other)
            }
            #[inline(always)]
            fn max(self, other: Self) -> Self {
                Ord::max(self, other)
            }
            #[inline(always)]
            fn ties(self, other: Self) -> bool {
                self == other
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, i128, u8, u16, u32, u64, u128);

/// Replaces any NaN by the canonical one. Hardware propagates its first operand's NaN, and a
/// compiler may swap operands.
///
/// It selects between bit patterns, because a compiler may treat all float NaNs as equivalent.
macro_rules! canonical {
    ($float:ty, $bits:expr, $is_nan:expr) => {
        <$float>::from_bits(if $is_nan { <$float>::NAN.to_bits() } else { $bits })
    };
    ($float:ty, $value:expr) => {{
        let value = $value;
        canonical!($float, value.to_bits(), value.is_nan())
    }};
}

macro_rules! floats {
    ($($float:ty),*) => {$(
        impl Arithmetic for $float {
            #[inline(always)]
            fn add(self, other: Self) -> Self {
                canonical!($float, self + other)
            }
            #[inline(always)]
            fn mul(self, other: Self) -> Self {
                canonical!($float, self * other)
            }
        }

        impl Float for $float {
            #[inline(always)]
            fn sub(self, other: Self) -> Self {
                canonical!($float, self - other)
            }
        }

        // `one` and `two` differ only for zeros of opposite sign, and the bit operation picks the sign.
        impl Ordered for $float {
            #[inline(always)]
            fn min(self, other: Self) -> Self {
                let one = if self < other { self } else { other };
                let two = if other < self { other } else { self };
                canonical!($float, one.to_bits() | two.to_bits(), self.is_nan() | other.is_nan())
            }
            #[inline(always)]
            fn max(self, other: Self) -> Self {
                let one = if self > other { self } else { other };
                let two = if other > self { other } else { self };
                canonical!($float, one.to_bits() & two.to_bits(), self.is_nan() | other.is_nan())
            }
            #[inline(always)]
            fn ties(self, other: Self) -> bool {
                self == other || self.is_nan() && other.is_nan()
            }
        }
    )*};
}

floats!(f32, f64);

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Complex<T> {
    re: T,
    im: T,
}

impl<T: Float> Arithmetic for Complex<T> {
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re.add(other.re), im: self.im.add(other.im) }
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self {
            re: self.re.mul(other.re).sub(self.im.mul(other.im)),
            im: self.re.mul(other.im).add(self.im.mul(other.re)),
        }
    }
}

/// A value and its index, as they are packed.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(crate) struct Located<V, I> {
    value: V,
    index: I,
}

impl<V: Ordered, I: Ordered> Located<V, I> {
    /// The value that `choose` picks, with the lowest index at which it is found.
    #[inline(always)]
    pub fn best(self, other: Self, choose: impl Fn(V, V) -> V) -> Self {
        let value = choose(self.value, other.value);
        let index = match (value.ties(self.value), value.ties(other.value)) {
            (true, true) => I::min(self.index, other.index),
            (true, false) => self.index,
            (false, _) => other.index,
        };
        Self { value, index }
    }
}
