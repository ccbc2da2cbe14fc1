use oxmpi_datatype::{Datatype, ErrorKind, Op, Primitive};

use crate::{for_seeds, random_bytes};

/// `left ∘ right`, for as many elements as they hold.
pub fn reduced(op: &Op, datatype: &Datatype, left: &[u8], right: &[u8]) -> Vec<u8> {
    assert_eq!(left.len(), right.len());
    op.check(datatype).unwrap();
    let mut out = right.to_vec();
    let count = left.len() / datatype.extent() as usize;
    // SAFETY: both hold `count` elements.
    unsafe { op.apply(left.as_ptr(), out.as_mut_ptr(), count, datatype) };
    out
}

fn every_reduction() -> impl Iterator<Item = (&'static Op, &'static Datatype)> {
    let of = |op| Primitive::ALL.iter().map(move |primitive| (op, primitive.datatype()));
    Op::PREDEFINED.iter().flat_map(of).filter(|(op, datatype)| op.check(datatype).is_ok())
}

macro_rules! check_integers {
    ($($primitive:ident: $integer:ty),*) => {$(for_seeds(30, |rng| {
        type Case = (Op, fn($integer, $integer) -> $integer);
        let cases: [Case; 10] = [
            (Op::SUM, <$integer>::wrapping_add),
            (Op::PROD, <$integer>::wrapping_mul),
            (Op::MIN, Ord::min),
            (Op::MAX, Ord::max),
            (Op::LAND, |left, right| (left != 0 && right != 0).into()),
            (Op::LOR, |left, right| (left != 0 || right != 0).into()),
            (Op::LXOR, |left, right| ((left == 0) != (right == 0)).into()),
            (Op::BAND, |left, right| left & right),
            (Op::BOR, |left, right| left | right),
            (Op::BXOR, |left, right| left ^ right),
        ];
        let count = rng.usize(..200);
        let mut value = || rng.u128(..).unbounded_shl(rng.u32(..4) * rng.u32(..64)) as $integer;
        let pairs: Vec<_> = (0..count).map(|_| (value(), value())).collect();
        let bytes = |of: fn($integer, $integer) -> $integer| -> Vec<u8> {
            pairs.iter().flat_map(|&(left, right)| of(left, right).to_ne_bytes()).collect()
        };
        let (left, right) = (bytes(|left, _| left), bytes(|_, right| right));
        for (op, oracle) in cases {
            let result = reduced(&op, Primitive::$primitive.datatype(), &left, &right);
            assert!(result == bytes(oracle), "{op:?} of {}", stringify!($integer));
        }
    });)*};
}

#[test]
fn integers_wrap_and_compare_by_their_sign() {
    check_integers!(Int8: i8, Int16: i16, Int32: i32, Int64: i64, Integer16: i128);
    check_integers!(Uint8: u8, Uint16: u16, Uint32: u32, Uint64: u64, Uint128: u128);
}

#[test]
fn every_reduction_gives_the_same_bits_in_either_order_and_at_any_length() {
    for_seeds(3, |rng| {
        for (op, datatype) in every_reduction() {
            // Few distinct bytes make for ties, zeros of both signs, and NaNs.
            let extent = datatype.extent() as usize;
            let mut operand = || -> Vec<u8> {
                (0..150 * extent).map(|_| rng.choice([0, 0, 0x80, 0xff, 0x7f]).unwrap()).collect()
            };
            let (left, right) = (operand(), operand());
            let whole = reduced(op, datatype, &left, &right);
            let swapped = reduced(op, datatype, &right, &left);
            let elements = left.chunks(extent).zip(right.chunks(extent));
            let singly = elements.flat_map(|(left, right)| reduced(op, datatype, left, right));
            assert!(singly.eq(whole.iter().copied()), "{op:?} of {datatype}");
            let is_data = |at: usize| match datatype.primitive() {
                Some(Primitive::ShortInt) => !(2..4).contains(&at),
                _ => at < datatype.size(),
            };
            for (at, &byte) in whole.iter().enumerate() {
                let expected = if is_data(at % extent) { swapped[at] } else { right[at] };
                assert_eq!(byte, expected, "{op:?} of {datatype}");
            }
        }
    });
}

#[test]
fn kernels_take_unaligned_buffers_and_write_to_either_input_or_neither() {
    let mut rng = fastrand::Rng::with_seed(0);
    for (op, datatype) in every_reduction() {
        let Some(kernel) = op.combine(datatype) else {
            assert_ne!(datatype.size() as isize, datatype.extent(), "{op:?} of {datatype}");
            continue;
        };
        let len = 224;
        let before = random_bytes(&mut rng, 1 + 3 * len);
        let expected = reduced(op, datatype, &before[1..][..len], &before[1 + len..][..len]);
        for target in [1, 1 + len, 1 + 2 * len] {
            let (mut memory, mut after) = (before.clone(), before.clone());
            after[target..][..len].copy_from_slice(&expected);
            let base = memory.as_mut_ptr();
            // SAFETY: all three ranges lie in `memory`, and are the same or disjoint.
            unsafe { kernel(base.add(1), base.add(1 + len), base.add(target), len) };
            assert!(memory == after, "{op:?} of {datatype}");
        }
    }
}

#[test]
fn minloc_and_maxloc_keep_the_lowest_index_of_the_best_value() {
    let pairs = |pairs: [(f64, i32); 4]| {
        let pair = |(value, index): (f64, i32)| {
            [&value.to_ne_bytes()[..], &index.to_ne_bytes(), &[0; 4]].concat()
        };
        pairs.map(pair).concat().repeat(200)
    };
    let left = pairs([(1.0, 5), (2.0, 5), (0.0, 1), (f64::NAN, 9)]);
    let right = pairs([(2.0, 3), (2.0, -3), (-0.0, 2), (4.0, 0)]);
    let datatype = Primitive::DoubleInt.datatype();
    let least = pairs([(1.0, 5), (2.0, -3), (-0.0, 1), (f64::NAN, 9)]);
    let greatest = pairs([(2.0, 3), (2.0, -3), (0.0, 1), (f64::NAN, 9)]);
    assert!(reduced(&Op::MINLOC, datatype, &left, &right) == least);
    assert!(reduced(&Op::MAXLOC, datatype, &left, &right) == greatest);
}

#[test]
fn exclusive_or_takes_any_real_but_zero_as_true() {
    let doubles = |values: [f64; 4]| values.map(f64::to_ne_bytes).concat();
    let (left, right) = (doubles([2.5, 0.0, -0.0, f64::NAN]), doubles([1.0, -0.0, 4.0, 0.0]));
    let result = reduced(&Op::LXOR, Primitive::Double.datatype(), &left, &right);
    assert_eq!(result, doubles([0.0, 0.0, 1.0, 1.0]));

    let (one, sign): (u128, u128) = match cfg!(target_arch = "x86_64") {
        true => (0x3fff << 64 | 1 << 63, 1 << 79),
        false => (0x3fff << 112, 1 << 127),
    };
    let longs = |values: [u128; 3]| values.map(u128::to_ne_bytes).concat();
    let (left, right) = (longs([one, sign, sign]), longs([sign | one, 0, one + 1]));
    let result = reduced(&Op::LXOR, Primitive::LongDouble.datatype(), &left, &right);
    assert_eq!(result, longs([0, 0, one]));
}

#[test]
fn a_derived_type_of_one_primitive_is_reduced_around_its_gaps() {
    let odd = Primitive::Uint8.datatype().hindexed(&[(1, 1)]).unwrap().resized(0, 2).unwrap();
    assert!(Op::SUM.combine(&odd).is_none());
    let result = reduced(&Op::SUM, &odd, &[1, 2].repeat(5000), &[10, 20].repeat(5000));
    assert!(result == [10, 22].repeat(5000));
}

#[test]
fn operations_apply_to_the_types_that_mpi_lists() {
    let ops = |datatype: &Datatype| {
        let fitting = Op::PREDEFINED.iter().filter(|op| op.check(datatype).is_ok());
        fitting.map(|op| &op.name()[4..]).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(ops(Primitive::Aint.datatype()), "MAX MIN SUM PROD LAND BAND LOR BOR LXOR BXOR");
    assert_eq!(ops(Primitive::Real.datatype()), "MAX MIN SUM PROD LXOR");
    assert_eq!(ops(Primitive::CxxDoubleComplex.datatype()), "SUM PROD");
    assert_eq!(ops(Primitive::Logical.datatype()), "LAND LOR LXOR");
    assert_eq!(ops(&Datatype::BYTE), "BAND BOR BXOR");
    assert_eq!(ops(Primitive::TwoReal.datatype()), "MINLOC MAXLOC");
    assert_eq!(ops(Primitive::Packed.datatype()), "");
    let fields = [(1, 0, Datatype::of(Primitive::Int)), (1, 4, Datatype::of(Primitive::Float))];
    assert_eq!(ops(&Datatype::structure(fields).unwrap()), "");

    let error = Op::BXOR.check(Primitive::Double.datatype()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Operation);
    assert!(error.to_string().starts_with("MPI_BXOR does not apply to MPI_DOUBLE"));
}

#[test]
fn a_users_operation_gets_its_operands_in_order() {
    let subtract = Op::user(false, |left, right, count, datatype| {
        assert_eq!(*datatype, Datatype::BYTE);
        // SAFETY: each has `count` bytes.
        (0..count).for_each(|at| unsafe { *right.add(at) = *left.add(at) - *right.add(at) });
    });
    assert_eq!(reduced(&subtract, &Datatype::BYTE, &[9, 8], &[2, 3]), [7, 5]);
    assert!(!subtract.is_commutative() && subtract.combine(&Datatype::BYTE).is_none());
    assert_eq!((subtract.id(), subtract.name()), (15, "a user's operation"));
}
