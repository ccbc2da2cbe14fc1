//! Which kernel serves each predefined reduction of each predefined type.

use half::f16;
use oxmpi_btl::Combine;

use super::builtin::Builtin;
use super::kernel::{float16, scalar, vector};
use super::operation::{Band, Bor, Bxor, Land, Loc, Lor, Lxor, Max, Min, Prod, Sum};
use crate::Primitive;
use crate::number::{Bfloat16, Complex, Extended, Located, Quad};
use crate::primitive::Scalar::*;
use crate::primitive::{Class, Format, Scalar};

type Row = [Option<Combine>; Builtin::ALL.len()];

static KERNELS: [Row; Primitive::ALL.len()] = {
    let mut kernels = [[None; Builtin::ALL.len()]; Primitive::ALL.len()];
    let mut at = 0;
    while at < Primitive::ALL.len() * Builtin::ALL.len() {
        let (row, column) = (at / Builtin::ALL.len(), at % Builtin::ALL.len());
        kernels[row][column] = choose(Builtin::ALL[column], Primitive::ALL[row]);
        at += 1;
    }
    kernels
};

/// The kernel for packed elements, if the reduction applies to them.
#[inline]
pub(super) fn kernel(op: Builtin, primitive: Primitive) -> Option<Combine> {
    KERNELS[primitive as usize][op as usize]
}

/// For operations on integers that are the same with and without a sign.
macro_rules! by_width {
    ($number:expr, $op:ty) => {
        match $number.size() {
            1 => vector::<u8, $op>,
            2 => vector::<u16, $op>,
            4 => vector::<u32, $op>,
            8 => vector::<u64, $op>,
            _ => scalar::<u128, $op>,
        }
    };
}

macro_rules! by_float {
    ($number:expr, $op:ty, $otherwise:expr) => {
        match $number {
            F16 => float16::<$op>,
            Bf16 => vector::<Bfloat16, $op>,
            F32 => vector::<f32, $op>,
            F64 => vector::<f64, $op>,
            F80 => scalar::<Extended, $op>,
            F128 => scalar::<Quad, $op>,
            _ => $otherwise,
        }
    };
}

macro_rules! by_order {
    ($number:expr, $op:ty) => {
        match $number {
            I8 => vector::<i8, $op>,
            I16 => vector::<i16, $op>,
            I32 => vector::<i32, $op>,
            I64 => vector::<i64, $op>,
            I128 => scalar::<i128, $op>,
            other => by_float!(other, $op, by_width!(other, $op)),
        }
    };
}

macro_rules! by_complex {
    ($part:expr, $op:ty) => {
        match $part {
            F16 => scalar::<Complex<f16>, $op>,
            F32 => vector::<Complex<f32>, $op>,
            F64 => vector::<Complex<f64>, $op>,
            F80 => scalar::<Complex<Extended>, $op>,
            F128 => scalar::<Complex<Quad>, $op>,
            _ => panic!("a complex type has no kernel"),
        }
    };
}

macro_rules! by_pair {
    ($value:expr, $index:expr, $op:ty) => {
        match ($value, $index) {
            (I16, I32) => scalar::<Located<i16, i32>, Loc<$op>>,
            (I32, I32) => scalar::<Located<i32, i32>, Loc<$op>>,
            (I64, I32) => scalar::<Located<i64, i32>, Loc<$op>>,
            (F32, I32) => scalar::<Located<f32, i32>, Loc<$op>>,
            (F64, I32) => scalar::<Located<f64, i32>, Loc<$op>>,
            (F80, I32) => scalar::<Located<Extended, i32>, Loc<$op>>,
            (F128, I32) => scalar::<Located<Quad, i32>, Loc<$op>>,
            (F32, F32) => scalar::<Located<f32, f32>, Loc<$op>>,
            (F64, F64) => scalar::<Located<f64, f64>, Loc<$op>>,
            _ => panic!("a pair type has no kernel"),
        }
    };
}

/// Evaluated at compile time, so its panics are build errors.
const fn choose(op: Builtin, primitive: Primitive) -> Option<Combine> {
    Some(match (op, primitive.format()) {
        (_, Format::One(number)) => return choose_for_one(op, primitive.class(), number),
        (Builtin::Sum, Format::Two(part)) => return choose_for_one(op, Class::Real, part),
        (Builtin::Prod, Format::Two(part)) => by_complex!(part, Prod),
        (Builtin::Minloc, Format::Pair(value, index)) => by_pair!(value, index, Min),
        (Builtin::Maxloc, Format::Pair(value, index)) => by_pair!(value, index, Max),
        _ => return None,
    })
}

const fn choose_for_one(op: Builtin, class: Class, number: Scalar) -> Option<Combine> {
    use Class::{Byte, Integer, Logical, Real};
    Some(match (op, class) {
        (Builtin::Sum, Integer | Real) => by_float!(number, Sum, by_width!(number, Sum)),
        (Builtin::Prod, Integer | Real) => by_float!(number, Prod, by_width!(number, Prod)),
        (Builtin::Min, Integer | Real) => by_order!(number, Min),
        (Builtin::Max, Integer | Real) => by_order!(number, Max),
        (Builtin::Land, Integer | Logical) => by_width!(number, Land),
        (Builtin::Lor, Integer | Logical) => by_width!(number, Lor),
        (Builtin::Lxor, Integer | Logical) => by_width!(number, Lxor),
        // The standard does not list reals, but MPICH takes those of C.
        (Builtin::Lxor, Real) => match number {
            F32 => scalar::<f32, Lxor>,
            F64 => scalar::<f64, Lxor>,
            F80 => scalar::<Extended, Lxor>,
            F128 => scalar::<Quad, Lxor>,
            _ => return None,
        },
        (Builtin::Band, Integer | Byte) => by_width!(number, Band),
        (Builtin::Bor, Integer | Byte) => by_width!(number, Bor),
        (Builtin::Bxor, Integer | Byte) => by_width!(number, Bxor),
        _ => return None,
    })
}
