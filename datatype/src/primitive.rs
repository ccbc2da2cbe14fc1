//! The predefined types, and how each is stored.

use std::ffi::c_char;

use Format::{Marker, One, Pair, Two};
use Scalar::{Bf16, F16, F32, F64, F80, F128, I8, I16, I32, I64, I128, U8, U16, U32, U64, U128};

/// A number as the machine stores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    U128,
    F16,
    Bf16,
    F32,
    F64,
    /// The x87's extended format, padded to 16 bytes.
    F80,
    F128,
}

const CHAR: Scalar = if c_char::MIN == 0 { U8 } else { I8 };
const LONG_DOUBLE: Scalar = if cfg!(target_arch = "x86_64") { F80 } else { F128 };

impl Scalar {
    /// Its size, which is also its alignment.
    pub const fn size(self) -> usize {
        match self {
            I8 | U8 => 1,
            I16 | U16 | F16 | Bf16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
            I128 | U128 | F80 | F128 => 16,
        }
    }
}

/// The numbers that make up a predefined type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    One(Scalar),
    /// A real and an imaginary part, which MPI counts as one element.
    Two(Scalar),
    /// A value and an index, laid out as a C struct, which MPI counts as two elements.
    Pair(Scalar, Scalar),
    /// No data: a bound.
    Marker,
}

/// Decides which reductions apply. As in MPICH, narrow characters count as integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Integer,
    Real,
    Complex,
    Logical,
    Byte,
    Pair,
    Opaque,
}

macro_rules! primitives {
    ($($variant:ident = $name:literal, $class:ident, $format:expr;)*) => {
        /// A predefined type of MPI's, from C, C++ or Fortran.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Primitive {
            $(#[doc = concat!("`", $name, "`.")] $variant,)*
        }

        impl Primitive {
            /// Every predefined type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in MPI, or in Rust where MPI has none.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            #[inline]
            pub(crate) const fn class(self) -> Class {
                match self { $(Self::$variant => Class::$class,)* }
            }

            #[inline]
            pub(crate) const fn format(self) -> Format {
                match self { $(Self::$variant => $format,)* }
            }
        }
    };
}

/// Calls a macro with the table of predefined types: variant, name, class and format.
macro_rules! with_primitives {
    ($receiver:ident) => {
        $receiver! {
            Byte = "MPI_BYTE", Byte, One(U8);
            Packed = "MPI_PACKED", Opaque, One(U8);
            Char = "MPI_CHAR", Integer, One(CHAR);
            SignedChar = "MPI_SIGNED_CHAR", Integer, One(I8);
            UnsignedChar = "MPI_UNSIGNED_CHAR", Integer, One(U8);
            Wchar = "MPI_WCHAR", Opaque, One(U32);
            Short = "MPI_SHORT", Integer, One(I16);
            UnsignedShort = "MPI_UNSIGNED_SHORT", Integer, One(U16);
            Int = "MPI_INT", Integer, One(I32);
            Unsigned = "MPI_UNSIGNED", Integer, One(U32);
            Long = "MPI_LONG", Integer, One(I64);
            UnsignedLong = "MPI_UNSIGNED_LONG", Integer, One(U64);
            LongLong = "MPI_LONG_LONG_INT", Integer, One(I64);
            UnsignedLongLong = "MPI_UNSIGNED_LONG_LONG", Integer, One(U64);
            Int8 = "MPI_INT8_T", Integer, One(I8);
            Int16 = "MPI_INT16_T", Integer, One(I16);
            Int32 = "MPI_INT32_T", Integer, One(I32);
            Int64 = "MPI_INT64_T", Integer, One(I64);
            Uint8 = "MPI_UINT8_T", Integer, One(U8);
            Uint16 = "MPI_UINT16_T", Integer, One(U16);
            Uint32 = "MPI_UINT32_T", Integer, One(U32);
            Uint64 = "MPI_UINT64_T", Integer, One(U64);
            Uint128 = "u128", Integer, One(U128);
            Aint = "MPI_AINT", Integer, One(I64);
            Offset = "MPI_OFFSET", Integer, One(I64);
            Count = "MPI_COUNT", Integer, One(I64);
            Bool = "MPI_C_BOOL", Logical, One(U8);
            Float16 = "MPIX_C_FLOAT16", Real, One(F16);
            Bfloat16 = "MPIX_BFLOAT16", Real, One(Bf16);
            Float = "MPI_FLOAT", Real, One(F32);
            Double = "MPI_DOUBLE", Real, One(F64);
            LongDouble = "MPI_LONG_DOUBLE", Real, One(LONG_DOUBLE);
            FloatComplex = "MPI_C_COMPLEX", Complex, Two(F32);
            DoubleComplex = "MPI_C_DOUBLE_COMPLEX", Complex, Two(F64);
            LongDoubleComplex = "MPI_C_LONG_DOUBLE_COMPLEX", Complex, Two(LONG_DOUBLE);
            CxxBool = "MPI_CXX_BOOL", Logical, One(U8);
            CxxFloatComplex = "MPI_CXX_FLOAT_COMPLEX", Complex, Two(F32);
            CxxDoubleComplex = "MPI_CXX_DOUBLE_COMPLEX", Complex, Two(F64);
            CxxLongDoubleComplex = "MPI_CXX_LONG_DOUBLE_COMPLEX", Complex, Two(LONG_DOUBLE);
            Character = "MPI_CHARACTER", Integer, One(CHAR);
            Integer = "MPI_INTEGER", Integer, One(I32);
            Integer1 = "MPI_INTEGER1", Integer, One(I8);
            Integer2 = "MPI_INTEGER2", Integer, One(I16);
            Integer4 = "MPI_INTEGER4", Integer, One(I32);
            Integer8 = "MPI_INTEGER8", Integer, One(I64);
            Integer16 = "MPI_INTEGER16", Integer, One(I128);
            Logical = "MPI_LOGICAL", Logical, One(U32);
            Logical1 = "MPI_LOGICAL1", Logical, One(U8);
            Logical2 = "MPI_LOGICAL2", Logical, One(U16);
            Logical4 = "MPI_LOGICAL4", Logical, One(U32);
            Logical8 = "MPI_LOGICAL8", Logical, One(U64);
            Logical16 = "MPI_LOGICAL16", Logical, One(U128);
            Real = "MPI_REAL", Real, One(F32);
            DoublePrecision = "MPI_DOUBLE_PRECISION", Real, One(F64);
            Real2 = "MPI_REAL2", Real, One(F16);
            Real4 = "MPI_REAL4", Real, One(F32);
            Real8 = "MPI_REAL8", Real, One(F64);
            Real16 = "MPI_REAL16", Real, One(F128);
            Complex = "MPI_COMPLEX", Complex, Two(F32);
            DoublePrecisionComplex = "MPI_DOUBLE_COMPLEX", Complex, Two(F64);
            Complex4 = "MPI_COMPLEX4", Complex, Two(F16);
            Complex8 = "MPI_COMPLEX8", Complex, Two(F32);
            Complex16 = "MPI_COMPLEX16", Complex, Two(F64);
            Complex32 = "MPI_COMPLEX32", Complex, Two(F128);
            ShortInt = "MPI_SHORT_INT", Pair, Pair(I16, I32);
            TwoInt = "MPI_2INT", Pair, Pair(I32, I32);
            LongInt = "MPI_LONG_INT", Pair, Pair(I64, I32);
            FloatInt = "MPI_FLOAT_INT", Pair, Pair(F32, I32);
            DoubleInt = "MPI_DOUBLE_INT", Pair, Pair(F64, I32);
            LongDoubleInt = "MPI_LONG_DOUBLE_INT", Pair, Pair(LONG_DOUBLE, I32);
            TwoInteger = "MPI_2INTEGER", Pair, Pair(I32, I32);
            TwoReal = "MPI_2REAL", Pair, Pair(F32, F32);
            TwoDoublePrecision = "MPI_2DOUBLE_PRECISION", Pair, Pair(F64, F64);
            LowerBound = "MPI_LB", Opaque, Marker;
            UpperBound = "MPI_UB", Opaque, Marker;
        }
    };
}
pub(crate) use with_primitives;

with_primitives!(primitives);

impl Primitive {
    /// The predefined pair of such a value and such an index, if there is one.
    pub fn pair(value: Self, index: Self) -> Option<Self> {
        Some(match (value, index) {
            (Self::Short, Self::Int) => Self::ShortInt,
            (Self::Int, Self::Int) => Self::TwoInt,
            (Self::Long, Self::Int) => Self::LongInt,
            (Self::Float, Self::Int) => Self::FloatInt,
            (Self::Double, Self::Int) => Self::DoubleInt,
            (Self::LongDouble, Self::Int) => Self::LongDoubleInt,
            (Self::Integer, Self::Integer) => Self::TwoInteger,
            (Self::Real, Self::Real) => Self::TwoReal,
            (Self::DoublePrecision, Self::DoublePrecision) => Self::TwoDoublePrecision,
            _ => return None,
        })
    }

    /// Its bytes of data, padding aside.
    #[inline]
    pub const fn size(self) -> usize {
        match self.format() {
            One(scalar) => scalar.size(),
            Two(part) => 2 * part.size(),
            Pair(value, index) => value.size() + index.size(),
            Marker => 0,
        }
    }

    /// Its size in the external32 format.
    pub(crate) const fn external_size(self) -> usize {
        match self.format() {
            One(first) | Two(first) | Pair(first, _) => {
                self.size() - first.size() + self.external_width(first)
            }
            Marker => 0,
        }
    }

    /// The size in external32 of one of its numbers. Only the first can differ from the native size.
    pub(crate) const fn external_width(self, scalar: Scalar) -> usize {
        match self {
            Self::Long | Self::UnsignedLong | Self::LongInt => 4,
            Self::Wchar => 2,
            _ => scalar.size(),
        }
    }
}
