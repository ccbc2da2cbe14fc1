use oxmpi_datatype::{
    Datatype, DistributedAxis, Distribution, ErrorKind, FortranKind, Order, Primitive, Recipe,
    Result,
};

use crate::{for_seeds, room};

const DOUBLE: Datatype = Datatype::of(Primitive::Double);

fn refusal<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

#[test]
fn sizes_and_bounds_that_overflow_are_errors() {
    let overflow = Some(ErrorKind::Overflow);
    assert_eq!(refusal(DOUBLE.contiguous(1 << 60)), overflow);
    assert_eq!(refusal(DOUBLE.vector(1 << 31, 1 << 31, 0)), overflow);
    assert_eq!(refusal(DOUBLE.vector(2, 1, isize::MAX)), overflow);
    assert_eq!(refusal(DOUBLE.hindexed(&[(1, isize::MIN), (1, 8)])), overflow);
    assert_eq!(refusal(DOUBLE.resized(1, isize::MAX)), overflow);
    assert_eq!(
        refusal(DOUBLE.subarray(&[1 << 31; 2], &[1; 2], &[0; 2], Order::RowMajor)),
        overflow
    );
    assert_eq!(refusal(DOUBLE.packed_len(usize::MAX)), overflow);
    assert_eq!(refusal(DOUBLE.resized(0, 1 << 62).unwrap().span(3)), overflow);
}

#[test]
fn extreme_arguments_give_a_sound_type_or_an_error() {
    for_seeds(20_000, |rng| {
        let mut datatype = DOUBLE;
        for _ in 0..6 {
            let mut number = || match rng.u8(..3) {
                0 => rng.isize(-2..4),
                _ => (1_isize << rng.u32(..64)).wrapping_add(rng.isize(-1..2)),
            };
            let [x, y, z] = [number(), number(), number()];
            let [a, b, c] = [x as usize, y as usize, z as usize];
            let old = datatype.clone();
            let built = match rng.u8(..8) {
                0 => old.contiguous(a),
                1 => old.vector(a, b, z),
                2 => old.hvector(a, b, z),
                3 => old.indexed(&[(a, y), (1, z)]),
                4 => old.resized(x, y),
                5 => old.subarray(&[a], &[b], &[c], Order::RowMajor),
                6 => Datatype::structure([(a, y, old), (1, z, Datatype::BYTE)]),
                _ => {
                    let distribution = Distribution::Cyclic;
                    let axes =
                        [DistributedAxis { size: a, distribution, block: Some(b), ranks: c }];
                    let (axes, order) = (axes.into(), Order::RowMajor);
                    Datatype::new(Recipe::Darray { ranks: c, rank: c / 2, axes, order, old })
                }
            };
            datatype = built.unwrap_or(datatype);
            assert!(datatype.size() <= isize::MAX as usize && datatype.true_extent() >= 0);
            assert!(datatype.span(a).ok().is_none_or(|span| span.start <= span.end));
            if let Some(bytes) = datatype.bytes_of_elements(b) {
                assert_eq!(datatype.elements_in(bytes), Some(b));
            }
        }
    });
}

#[test]
fn a_vector_too_long_to_list_is_built_and_resumed_at_its_end() {
    let huge = Datatype::BYTE.vector(1 << 30, 1, 2).unwrap().vector(1 << 20, 1, 3).unwrap();
    assert_eq!(huge.size(), 1 << 50);
    let tail = [1_u8, 0, 2, 0, 3];
    let base = tail.as_ptr().wrapping_offset(5 - huge.true_extent());
    let mut packed = [0; 3];
    // SAFETY: the last three packed bytes stand for those of `tail`.
    unsafe { huge.layout().pack(base, huge.size() - 3, room(&mut packed)) };
    assert_eq!(packed, [1, 2, 3]);
}

#[test]
fn deep_nesting_fits_a_small_stack() {
    const DEPTH: usize = 50_000;
    let body = || {
        // Each level adds a byte after a gap, alternately in front of the rest and behind it.
        let mut datatype = Datatype::of(Primitive::Char);
        let mut expected = std::collections::VecDeque::from([0]);
        for level in 1..=DEPTH {
            let mut fields = [(1, 0, datatype), (1, 2 * level as isize, Datatype::BYTE)];
            if level % 2 == 0 {
                fields.reverse();
                expected.push_front((2 * level) as u8);
            } else {
                expected.push_back((2 * level) as u8);
            }
            datatype = Datatype::structure(fields).unwrap();
        }
        let memory: Vec<u8> = (0..=2 * DEPTH).map(|at| at as u8).collect();
        let (mut native, mut external) = (vec![0; DEPTH + 1], vec![0; DEPTH + 1]);
        // SAFETY: the memory covers the type's span.
        unsafe { datatype.pack(memory.as_ptr(), 1, room(&mut native)) }.unwrap();
        // SAFETY: likewise.
        unsafe { datatype.pack_external32(memory.as_ptr(), 1, room(&mut external)) }.unwrap();
        assert!(expected == native && expected == external);
        assert_eq!(datatype.elements_in(DEPTH / 2), Some(DEPTH / 2));
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(body).unwrap().join().unwrap();
}

#[test]
fn a_type_that_uses_another_twice_does_not_double_in_memory() {
    let mut datatype = Datatype::BYTE;
    for _ in 0..50 {
        let after = datatype.extent() + 1;
        datatype = Datatype::structure([(1, 0, datatype.clone()), (1, after, datatype)]).unwrap();
    }
    assert_eq!((datatype.size(), datatype.extent()), (1 << 50, (1 << 51) - 1));
}

#[test]
fn arrays_that_make_no_sense_are_refused() {
    let argument = Some(ErrorKind::Argument);
    assert_eq!(refusal(DOUBLE.subarray(&[], &[], &[], Order::RowMajor)), argument);
    assert_eq!(refusal(DOUBLE.subarray(&[4], &[2], &[3], Order::RowMajor)), argument);
    assert_eq!(refusal(DOUBLE.subarray(&[4, 4], &[2], &[0], Order::RowMajor)), argument);
    let darray = |ranks, rank, block| {
        let axes =
            [DistributedAxis { size: 9, distribution: Distribution::Block, block, ranks: 2 }];
        let (axes, order) = (axes.into(), Order::RowMajor);
        refusal(Datatype::new(Recipe::Darray { ranks, rank, axes, order, old: DOUBLE }))
    };
    assert_eq!(darray(2, 1, Some(5)), None);
    assert_eq!([darray(3, 1, None), darray(2, 2, None), darray(2, 1, Some(4))], [argument; 3]);
}

#[test]
fn a_short_buffer_is_refused_and_left_alone() {
    let (mut data, mut packed) = ([1.0_f64; 2], [0; 15]);
    let base = data.as_mut_ptr().cast();
    // SAFETY: there are two doubles.
    let refusals = unsafe {
        [DOUBLE.pack(base, 2, room(&mut packed)), DOUBLE.unpack(packed[..].into(), base, 2)]
    };
    assert_eq!(refusals.map(refusal), [Some(ErrorKind::Truncated); 2]);
    assert_eq!((data, packed), ([1.0; 2], [0; 15]));
}

#[test]
fn fortran_kinds_are_the_smallest_that_suffice() {
    let size = |kind, precision, range| {
        Datatype::new(Recipe::Fortran { kind, precision, range }).ok().map(|kind| kind.size())
    };
    assert_eq!(size(FortranKind::Real, Some(6), None), Some(4));
    assert_eq!(size(FortranKind::Real, Some(6), Some(38)), Some(8));
    assert_eq!(size(FortranKind::Complex, Some(33), None), Some(32));
    assert_eq!(size(FortranKind::Integer, None, Some(10)), Some(8));
    assert_eq!(size(FortranKind::Real, Some(34), None), None);
    assert_eq!(size(FortranKind::Real, None, None), None);
    assert_eq!(FortranKind::Complex.of_size(16), Some(Primitive::Complex16));
}
