//! Arithmetic for reductions, defined to the bit.
//!
//! Integers wrap. A float result that is not a number is always the same NaN, a NaN wins a minimum
//! or maximum, and -0 is less than +0. So every operation is exactly commutative, and gives the
//! same bits however it was compiled.

mod arithmetic;
mod half;
mod wide;

pub(crate) use self::half::Bfloat16;
pub(crate) use arithmetic::{Arithmetic, Complex, Located, Ordered, Truth};
pub(crate) use wide::{Extended, Quad};
