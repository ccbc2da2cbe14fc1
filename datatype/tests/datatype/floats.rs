//! Every float format against LLVM's software floats.

use fastrand::Rng;
use oxmpi_datatype::{Op, Primitive};
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert};

use crate::external32::{export, import};
use crate::for_seeds;
use crate::reductions::reduced;

#[cfg(target_arch = "x86_64")]
type LongDouble = rustc_apfloat::ieee::X87DoubleExtended;
#[cfg(not(target_arch = "x86_64"))]
type LongDouble = Quad;

/// Favours what is hard to round: long runs of equal bits, and the ends of the range.
fn float<F: Float>(rng: &mut Rng) -> F {
    let precision = F::PRECISION as i32;
    let digits = match rng.u8(..3) {
        0 => rng.u128(..),
        1 => u128::MAX << rng.u32(..128) ^ 1 << rng.u32(..128),
        _ => 1 << 127 | 1 << rng.u32(..128) | 1 << rng.u32(..128),
    };
    let exponent = match rng.u8(..6) {
        0 => F::MIN_EXP + rng.i32(-precision - 1..3),
        1 => F::MAX_EXP - rng.i32(0..2),
        2 => rng.i32(-precision - 3..precision + 3),
        _ => rng.i32(-1..2),
    };
    let finite = F::from_u128(digits >> (128 - precision)).value.scalbn(exponent + 1 - precision);
    let magnitude = [F::ZERO, F::INFINITY, F::NAN].get(rng.usize(..40)).copied().unwrap_or(finite);
    if rng.bool() { -magnitude } else { magnitude }
}

/// The bytes of `values`, with any NaN made the usual one if `settle`.
fn bytes<F: Float>(values: impl IntoIterator<Item = F>, settle: bool) -> Vec<u8> {
    let size = (F::BITS / 8).next_power_of_two();
    let bits = |value: F| if settle && value.is_nan() { F::NAN } else { value }.to_bits();
    values.into_iter().flat_map(|value| bits(value).to_le_bytes().into_iter().take(size)).collect()
}

fn check_real<F: Float>(primitive: Primitive) {
    type Case<F> = (Op, fn(F, F) -> F);
    let cases: [Case<F>; 4] = [
        (Op::SUM, |left, right| (left + right).value),
        (Op::PROD, |left, right| (left * right).value),
        (Op::MIN, F::minimum),
        (Op::MAX, F::maximum),
    ];
    for_seeds(300, |rng| {
        let pairs: Vec<(F, F)> = (0..rng.usize(..200)).map(|_| (float(rng), float(rng))).collect();
        let left = bytes(pairs.iter().map(|pair| pair.0), false);
        let right = bytes(pairs.iter().map(|pair| pair.1), false);
        for (op, oracle) in &cases {
            let expected = bytes(pairs.iter().map(|&(left, right)| oracle(left, right)), true);
            let result = reduced(op, primitive.datatype(), &left, &right);
            assert!(result == expected, "{op:?} of {primitive:?}");
        }
    });
}

fn check_complex<F: Float>(primitive: Primitive) {
    for_seeds(3000, |rng| {
        let [a, b, c, d]: [F; 4] = std::array::from_fn(|_| float(rng));
        let (left, right) = (bytes([a, b], false).repeat(9), bytes([c, d], false).repeat(9));
        let sum = [(a + c).value, (b + d).value];
        let product =
            [((a * c).value - (b * d).value).value, ((a * d).value + (b * c).value).value];
        for (op, expected) in [(Op::SUM, sum), (Op::PROD, product)] {
            let result = reduced(&op, primitive.datatype(), &left, &right);
            assert!(result == bytes(expected, true).repeat(9), "{op:?} of {primitive:?}");
        }
    });
}

#[test]
fn reals_round_as_ieee_754_says() {
    check_real::<Half>(Primitive::Float16);
    check_real::<BFloat>(Primitive::Bfloat16);
    check_real::<Single>(Primitive::Float);
    check_real::<Double>(Primitive::Double);
    check_real::<LongDouble>(Primitive::LongDouble);
    check_real::<Quad>(Primitive::Real16);
}

#[test]
fn complex_numbers_add_and_multiply_part_by_part() {
    check_complex::<Half>(Primitive::Complex4);
    check_complex::<Single>(Primitive::FloatComplex);
    check_complex::<Double>(Primitive::DoubleComplex);
    check_complex::<LongDouble>(Primitive::LongDoubleComplex);
    check_complex::<Quad>(Primitive::Complex32);
}

#[test]
fn long_double_is_binary128_in_external32() {
    let datatype = Primitive::LongDouble.datatype();
    for_seeds(20_000, |rng| {
        let (native, external) = (float::<LongDouble>(rng), float::<Quad>(rng));
        let widened: Quad = native.convert(&mut false).value;
        let narrowed: LongDouble = external.convert(&mut false).value;
        assert_eq!(export(datatype, &[native.to_bits()]).unwrap(), widened.to_bits().to_be_bytes());
        assert_eq!(
            import::<u128>(datatype, &external.to_bits().to_be_bytes()),
            [narrowed.to_bits()]
        );
    });
}
