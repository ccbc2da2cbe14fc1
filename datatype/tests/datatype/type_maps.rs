use std::collections::HashSet;

use fastrand::Rng;
use oxmpi_datatype::{Datatype, ErrorKind, Primitive, copy};

use crate::model::sample;
use crate::{for_seeds, random_bytes, room};

/// Random memory around an array of a random type.
struct Array {
    datatype: Datatype,
    count: usize,
    memory: Vec<u8>,
    /// The base's offset from the start of `memory`.
    origin: isize,
    /// Where in `memory` each packed byte is.
    places: Vec<usize>,
}

impl Array {
    fn random(rng: &mut Rng) -> Self {
        let (datatype, map) = sample(rng, 3);
        let small = datatype.size() < 500 && datatype.extent().abs() < 2000;
        let count = if small && rng.bool() { rng.usize(..300) } else { rng.usize(..4) };
        let offsets = map.times(count).bytes();
        let lowest = offsets.iter().copied().min().unwrap_or(0);
        let end = offsets.iter().map(|at| at + 1).max().unwrap_or(0);
        assert_eq!(datatype.span(count).unwrap(), lowest..end);
        let origin = 64 - lowest;
        let memory = random_bytes(rng, (origin + end) as usize + 64);
        let places = offsets.iter().map(|at| (origin + at) as usize).collect();
        Self { datatype, count, memory, origin, places }
    }

    /// One that can be received into.
    fn without_overlaps(rng: &mut Rng) -> Self {
        let is_disjoint =
            |array: &Self| array.places.iter().collect::<HashSet<_>>().len() == array.places.len();
        std::iter::repeat_with(|| Self::random(rng)).find(is_disjoint).unwrap()
    }

    fn base(&mut self) -> *mut u8 {
        self.memory.as_mut_ptr().wrapping_offset(self.origin)
    }

    fn packed(&self) -> Vec<u8> {
        self.places.iter().map(|&at| self.memory[at]).collect()
    }

    /// The memory as it should be once `packed`, from `offset` on, has arrived.
    fn with(&self, offset: usize, packed: &[u8]) -> Vec<u8> {
        let mut memory = self.memory.clone();
        self.places[offset..].iter().zip(packed).for_each(|(&at, &byte)| memory[at] = byte);
        memory
    }

    /// The whole, and some ranges that start and end anywhere.
    fn ranges(&self, rng: &mut Rng) -> Vec<std::ops::Range<usize>> {
        let len = self.places.len();
        let random = |most: usize| {
            let start = rng.usize(..=len);
            start..start + rng.usize(..=most.min(len - start))
        };
        [1, 7, 40, 300, len, len].map(random).into_iter().chain(std::iter::once(0..len)).collect()
    }
}

#[test]
fn sizes_and_bounds_are_the_type_maps() {
    for_seeds(5000, |rng| {
        let (datatype, map) = sample(rng, 4);
        let bytes = map.bytes();
        assert_eq!(datatype.size(), bytes.len());
        assert_eq!((datatype.lower_bound(), datatype.extent()), map.bounds());
        let lowest = bytes.iter().copied().min().unwrap_or(0);
        assert_eq!(datatype.true_lower_bound(), lowest);
        assert_eq!(datatype.true_extent(), bytes.iter().max().map_or(0, |at| at + 1 - lowest));
    });
}

#[test]
fn data_is_called_contiguous_only_if_it_is() {
    for_seeds(5000, |rng| {
        let (datatype, map) = sample(rng, 3);
        for count in 1..4 {
            let bytes = map.times(count).bytes();
            let is_run = bytes.windows(2).all(|pair| pair[1] == pair[0] + 1);
            let start = is_run.then(|| bytes.first().copied().unwrap_or(0));
            assert_eq!(datatype.contiguous_at(count), start);
        }
    });
}

#[test]
fn any_range_packs_as_the_type_map_says() {
    for_seeds(4000, |rng| {
        let mut array = Array::random(rng);
        let (base, expected) = (array.base(), array.packed());
        for range in array.ranges(rng) {
            let mut out = vec![0xee; range.len() + 128];
            let inside = 64..64 + range.len();
            // SAFETY: the memory covers the array's span.
            unsafe { array.datatype.layout().pack(base, range.start, room(&mut out[inside])) };
            assert!(out == [&[0xee; 64], &expected[range], &[0xee; 64]].concat());
        }
    });
}

#[test]
fn any_range_unpacks_to_its_own_bytes_and_no_others() {
    for_seeds(2000, |rng| {
        let mut array = Array::without_overlaps(rng);
        for range in array.ranges(rng) {
            let packed = random_bytes(rng, range.len());
            let (expected, base) = (array.with(range.start, &packed), array.base());
            // SAFETY: the memory covers the array's span.
            unsafe { array.datatype.layout().unpack(base, range.start, packed[..].into()) };
            assert!(array.memory == expected);
        }
    });
}

#[test]
fn a_copy_between_types_delivers_the_data_or_refuses_whole() {
    for_seeds(1000, |rng| {
        let (mut from, mut to) = (Array::random(rng), Array::without_overlaps(rng));
        let fits = from.places.len() <= to.places.len();
        let expected = to.with(0, &if fits { from.packed() } else { Vec::new() });
        let (source, target) = (from.base(), to.base());
        // SAFETY: each memory covers its array's span.
        let copied =
            unsafe { copy(source, from.count, &from.datatype, target, to.count, &to.datatype) };
        let outcome = if fits { Ok(from.places.len()) } else { Err(ErrorKind::Truncated) };
        assert_eq!(copied.map_err(|error| error.kind()), outcome);
        assert!(to.memory == expected);
    });
}

#[test]
fn elements_are_counted_exactly_at_their_boundaries() {
    for_seeds(1000, |rng| {
        let (datatype, map) = sample(rng, 3);
        let mut bytes = 0;
        for (elements, entry) in map.times(2).entries.iter().enumerate() {
            assert_eq!(datatype.elements_in(bytes), Some(elements));
            assert_eq!(datatype.bytes_of_elements(elements), Some(bytes));
            if entry.size > 1 {
                assert_eq!(datatype.elements_in(bytes + rng.usize(1..entry.size)), None);
            }
            bytes += entry.size;
        }
    });
}

#[test]
fn markers_set_the_bounds_as_in_the_standards_example() {
    let field = |at, primitive| (1, at, Datatype::of(primitive));
    let fields = [
        field(-3, Primitive::LowerBound),
        field(0, Primitive::Int),
        field(6, Primitive::UpperBound),
    ];
    let two = Datatype::structure(fields).unwrap().contiguous(2).unwrap();
    assert_eq!((two.size(), two.lower_bound(), two.extent()), (8, -3, 18));
    assert_eq!((two.true_lower_bound(), two.true_extent()), (0, 13));
    assert_eq!(two.elements_in(8), Some(2));
}

#[test]
fn absolute_addresses_work_from_a_null_base() {
    let (first, second) = (Box::new(7_u8), Box::new(9_u8));
    let block = |byte: &u8| (1, std::ptr::from_ref(byte).expose_provenance() as isize);
    let both = Datatype::BYTE.hindexed(&[block(&first), block(&second)]).unwrap();
    let mut packed = [0; 2];
    // SAFETY: the displacements are the addresses of live bytes.
    unsafe { both.pack(std::ptr::null(), 1, room(&mut packed)) }.unwrap();
    assert_eq!(packed, [7, 9]);
}
