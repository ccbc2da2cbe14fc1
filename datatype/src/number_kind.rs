//! What a reduction takes an element's bits for, whichever name its type has.

use std::fmt;

use crate::primitive::{Format, Scalar};
use crate::{Datatype, Primitive};

/// A kind of number, as a code below 32 that is the same in every process.
///
/// Signed and unsigned integers of one width are one kind, since they add alike. A pair of one kind
/// is that kind, as in its type signature (MPI 4.1, 6.9.4).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NumberKind(pub u8);

const SCALARS: [&str; 11] = [
    "8-bit integers",
    "16-bit integers",
    "32-bit integers",
    "64-bit integers",
    "128-bit integers",
    "16-bit floats",
    "bfloat16 floats",
    "32-bit floats",
    "64-bit floats",
    "80-bit floats",
    "128-bit floats",
];
const FIRST_FLOAT: u8 = 6;
/// Added to a float's code for a complex number of it.
const COMPLEX: u8 = SCALARS.len() as u8 + 1 - FIRST_FLOAT;
/// Added to a scalar's code for a pair of it and an `int`.
const WITH_INDEX: u8 = SCALARS.len() as u8 + COMPLEX;

const fn code(scalar: Scalar) -> u8 {
    match scalar {
        Scalar::F16 => FIRST_FLOAT,
        Scalar::Bf16 => FIRST_FLOAT + 1,
        Scalar::F32 => FIRST_FLOAT + 2,
        Scalar::F64 => FIRST_FLOAT + 3,
        Scalar::F80 => FIRST_FLOAT + 4,
        Scalar::F128 => FIRST_FLOAT + 5,
        integer => integer.size().ilog2() as u8 + 1,
    }
}

const KINDS: [u8; Primitive::ALL.len()] = {
    let (mut kinds, mut index) = ([0; Primitive::ALL.len()], 0);
    while index < kinds.len() {
        kinds[index] = match Primitive::ALL[index].format() {
            Format::One(scalar) => code(scalar),
            Format::Two(part) => code(part) + COMPLEX,
            Format::Pair(first, second) if code(first) == code(second) => code(first),
            Format::Pair(value, _) => code(value) + WITH_INDEX,
            Format::Marker => 0,
        };
        assert!(kinds[index] < 32);
        index += 1;
    }
    kinds
};

impl Datatype {
    /// The kind of all its numbers, if they are of one predefined type.
    #[inline]
    pub fn number_kind(&self) -> Option<NumberKind> {
        self.uniform_primitive().map(|primitive| NumberKind(KINDS[primitive as usize]))
    }
}

impl fmt::Display for NumberKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (before, scalar, after) = match self.0 {
            code if code > WITH_INDEX => ("", code - WITH_INDEX, " with indices"),
            code if code >= FIRST_FLOAT + COMPLEX => ("complex ", code - COMPLEX, ""),
            code => ("", code, ""),
        };
        let name = SCALARS.get(usize::from(scalar).wrapping_sub(1)).unwrap_or(&"unknown numbers");
        write!(out, "{before}{name}{after}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_one_kind_of_number_agree_and_others_differ() {
        use Primitive::*;
        let kinds: [(&str, &[Primitive]); 6] = [
            ("32-bit integers", &[Int, Int32, Unsigned, Integer, TwoInt]),
            ("64-bit integers", &[Long, LongLong, Uint64, Aint]),
            ("64-bit floats", &[Double, DoublePrecision, Real8]),
            ("complex 32-bit floats", &[FloatComplex, Complex]),
            ("64-bit floats with indices", &[DoubleInt]),
            ("64-bit integers with indices", &[LongInt]),
        ];
        for (name, primitives) in kinds {
            for primitive in primitives {
                assert_eq!(primitive.datatype().number_kind().unwrap().to_string(), name);
            }
        }
    }
}
