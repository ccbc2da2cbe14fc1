//! Chooses Fortran's numbers by precision and range, or by size.

use crate::error::{Error, ErrorKind, Result};
use crate::primitive::Primitive;

/// The kinds of Fortran number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FortranKind {
    /// `INTEGER`.
    Integer,
    /// `REAL`.
    Real,
    /// `COMPLEX`.
    Complex,
}

/// The smallest type with the decimal precision and exponent range asked for.
pub(crate) fn select(
    kind: FortranKind,
    precision: Option<u32>,
    range: Option<u32>,
) -> Result<Primitive> {
    use Primitive::*;
    // The x87's format is a Fortran kind of its own. Elsewhere `long double` has 128 bits.
    let choices: &[(Primitive, u32, u32)] = match kind {
        FortranKind::Integer => &[
            (Integer1, 0, 2),
            (Integer2, 0, 4),
            (Integer4, 0, 9),
            (Integer8, 0, 18),
            (Integer16, 0, 38),
        ],
        FortranKind::Real => {
            &[(Real4, 6, 37), (Real8, 15, 307), (LongDouble, 18, 4931), (Real16, 33, 4931)]
        }
        FortranKind::Complex => &[
            (Complex8, 6, 37),
            (Complex16, 15, 307),
            (LongDoubleComplex, 18, 4931),
            (Complex32, 33, 4931),
        ],
    };
    if precision.is_none() && range.is_none() {
        return Err(Error::new(ErrorKind::Argument, "a Fortran kind needs a precision or a range"));
    }
    let (precision, range) = (precision.unwrap_or(0), range.unwrap_or(0));
    let choice = choices.iter().find(|choice| choice.1 >= precision && choice.2 >= range);
    choice.map(|choice| choice.0).ok_or_else(|| {
        let message =
            format!("no Fortran {kind:?} has a precision of {precision} and a range of {range}");
        Error::new(ErrorKind::Argument, message)
    })
}

impl FortranKind {
    /// The type of this kind that takes `size` bytes, if there is one.
    pub fn of_size(self, size: usize) -> Option<Primitive> {
        use Primitive::*;
        let choices: &[Primitive] = match self {
            Self::Integer => &[Integer1, Integer2, Integer4, Integer8, Integer16],
            Self::Real => &[Real2, Real4, Real8, Real16],
            Self::Complex => &[Complex4, Complex8, Complex16, Complex32],
        };
        choices.iter().copied().find(|choice| choice.size() == size)
    }
}
