//! Structs, derived datatypes and views.

use std::marker::PhantomData;

use oxmpi::{Blocks, Datatype, Distribution, Element, ErrorKind, Result, op, pack, unpack};
use oxmpi_tests::{run, run_everywhere};

use crate::{kind_of, ring};

/// The compiler reorders these fields, and pads them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
struct Particle {
    species: u8,
    position: [f32; 2],
    charge: Charge,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
#[repr(C)]
struct Charge(i8, f64, PhantomData<String>);

fn particle(seed: usize) -> Particle {
    let charge = Charge(-(seed as i8 & 63), seed as f64, PhantomData);
    Particle { species: seed as u8, position: [seed as f32, 0.5], charge }
}

/// The indices that `count` items select.
fn selection(datatype: &Datatype<u8>, count: usize) -> Result<Vec<u8>> {
    let mut indices = Vec::new();
    pack(&datatype.view_many(Vec::from_iter(0..=255), count)?, &mut indices)?;
    Ok(indices)
}

#[test]
fn fields_travel_in_declared_order_without_padding() -> Result<()> {
    let mut bytes = Vec::new();
    pack(&particle(3), &mut bytes)?;
    let fields =
        [&[3][..], &3_f32.to_ne_bytes(), &0.5_f32.to_ne_bytes(), &[253], &3_f64.to_ne_bytes()];
    assert_eq!(bytes, fields.concat());

    let mut copy = Particle::default();
    assert!(unpack(&bytes, &mut copy)?.is_empty() && copy == particle(3));
    assert!(unpack(&bytes[1..], &mut copy).is_err());
    Ok(())
}

#[test]
fn each_constructor_selects_what_mpi_says() -> Result<()> {
    let one = Datatype::<u8>::element();
    let pairs = one.vector(2, 2, 3)?;
    assert_eq!((pairs.size(), pairs.extent(), pairs.range()), (4, 5, 0..5));
    assert_eq!(selection(&pairs.contiguous(2)?, 1)?, [0, 1, 3, 4, 5, 6, 8, 9]);
    assert_eq!(selection(&one.indexed([5..7, 1..2])?, 2)?, [5, 6, 1, 11, 12, 7]);
    assert_eq!(selection(&one.vector(2, 1, 4)?.resized(1)?, 3)?, [0, 4, 1, 5, 2, 6]);
    assert_eq!(selection(&one.subarray(&[3, 4], &[1..3, 2..4])?, 1)?, [6, 7, 10, 11]);
    assert_eq!(selection(&Datatype::join([(9, one.clone()), (2, pairs)])?, 1)?, [9, 2, 3, 5, 6]);
    let dealt = one.darray(&[2, 6], &[Distribution::Block, Distribution::Cyclic(2)], &[2, 2], 2)?;
    assert_eq!(selection(&dealt, 1)?, [6, 7, 10, 11]);
    Ok(())
}

#[test]
fn a_datatype_cannot_reach_outside_its_buffer() -> Result<()> {
    let one = Datatype::<Particle>::element();
    let buffer = vec![Particle::default(); 7];
    let column = one.vector(3, 1, 3)?;
    assert_eq!(column.range(), 0..7);
    column.view(&buffer)?;
    assert_eq!(kind_of(column.view(&buffer[1..])), ErrorKind::Buffer);
    assert_eq!(kind_of(column.resized(1)?.view_many(&buffer, 2)), ErrorKind::Buffer);
    assert_eq!(kind_of(one.view(column.view(&buffer)?)), ErrorKind::Buffer);
    assert!(one.resized(0)?.view_many(&buffer, usize::MAX).is_err());
    assert!(one.vector(2, 1, usize::MAX).is_err() && one.resized(usize::MAX / 8).is_err());
    assert!(one.indexed([0..1, usize::MAX - 1..usize::MAX]).is_err());
    assert!(one.subarray(&[2, 2], &[0..1, 1..3]).is_err());
    assert!(one.darray(&[4], &[Distribution::Block], &[2], 2).is_err());
    Ok(())
}

/// Nests constructors at random, and compares with the indices that packing finds.
#[test]
fn a_view_can_be_written_exactly_when_its_elements_are_distinct() -> Result<()> {
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    let mut verdicts = [0; 2];
    for _ in 0..5000 {
        let mut datatype = Datatype::<u8>::element();
        for _ in 0..=below(3) {
            datatype = match below(5) {
                0 => datatype.contiguous(below(3)),
                1 => datatype.vector(below(4), below(3), below(4)),
                2 => datatype.indexed([below(3)..below(4), below(4)..below(5)]),
                3 => datatype.resized(below(4)),
                _ => Datatype::join([(below(4), datatype), (below(6), Datatype::element())]),
            }?;
        }
        for count in [1, 3, 2] {
            let Ok(mut indices) = selection(&datatype, count) else { continue };
            let needed = indices.iter().max().map_or(0, |&last| usize::from(last) + 1);
            assert!(needed == 0 || datatype.view_many(vec![0; needed - 1], count).is_err());
            let written =
                unpack(&indices, &mut datatype.view_many(vec![0; needed], count)?).is_ok();
            indices.sort_unstable();
            assert_eq!(written, indices.is_sorted_by(|a, b| a < b), "{datatype:?} × {count}");
            verdicts[usize::from(written)] += 1;
        }
    }
    assert!(verdicts.iter().all(|&cases| cases > 1000), "{verdicts:?}");
    Ok(())
}

#[test]
fn strided_structs_arrive_in_another_layout() {
    run_everywhere(2, |world| {
        let (next, previous) = ring(world);
        for len in [1, 10, 50_000] {
            let every = |stride| Datatype::element().vector(len, 1, stride);
            let source: Vec<_> = (0..3 * len).map(particle).collect();
            // The request must keep the datatype alive.
            let target = every(2)?.view(vec![Particle::default(); 2 * len])?;
            let receive = world.nonblocking().recv(target, previous, 0)?;
            world.send(&every(3)?.view(&source)?, next, 0)?;

            let (target, status) = receive.wait()?;
            let expected = (0..len).flat_map(|index| [particle(3 * index), Particle::default()]);
            assert!(status.count() == len && target.as_slice().iter().copied().eq(expected));

            world.bsend(&source, next, 1)?;
            assert!(world.recv_vec::<Particle>(previous, 1)?.0 == source);
        }
        Ok(())
    });
}

#[test]
fn collectives_take_the_columns_of_a_matrix() {
    run(3, |world| {
        let me = world.rank();
        let matrix: Vec<usize> = (0..6).collect();
        let column = Datatype::element().vector(2, 1, 3)?.resized(1)?;
        let mut mine = [0; 2];
        world.scatter(&column.view_many(&matrix, 3)?, &mut mine, 0)?;
        assert_eq!(mine, [me, me + 3]);

        let mut rebuilt = column.view_many(vec![0; 6], 3)?;
        world.allgather(&mine, &mut rebuilt)?;
        assert_eq!(rebuilt.into_inner(), matrix);

        let column_at =
            |at: usize| Datatype::element().subarray(&[2, 3], &[0..2, at..at + 1]).unwrap();
        let (columns, mut rebuilt) = (Blocks::selected((0..3).map(column_at)), [0; 6]);
        world.allgatherv(&mine, &mut rebuilt, &columns)?;
        assert_eq!(rebuilt[..], matrix);
        assert_eq!(world.scatter_vec(&matrix, &columns, 1)?, mine);
        world.alltoallv(&matrix, &mut rebuilt, &columns, &columns)?;
        assert_eq!(rebuilt, [me, me, me, me + 3, me + 3, me + 3]);

        let repeated = Blocks::selected([0, 1, 0].map(column_at));
        assert_eq!(
            kind_of(world.alltoallv(&matrix, &mut rebuilt, &columns, &repeated)),
            ErrorKind::Buffer
        );
        world.allreduce(&column.view(&matrix)?, &mut mine, op::Sum)?;
        assert_eq!(mine, [0, 9]);
        Ok(())
    });
}
