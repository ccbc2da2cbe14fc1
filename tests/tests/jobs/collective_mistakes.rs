//! Collectives that break the standard: those that are errors, and those that MPICH lets pass.

use std::process::Output;

use oxmpi::op::Sum;
use oxmpi::{Communicator, Element, ErrorKind, Result, Root, in_place};
use oxmpi_tests::{Job, Transport, job};

fn plain(ranks: usize) -> Job {
    job(ranks, Transport::SharedMemory)
}

/// Checks whether a job `succeeds`, and returns how many lines it has on standard error.
#[track_caller]
fn assert_ends(output: Option<Output>, succeeds: bool, phrases: &[&str]) -> Option<usize> {
    let output = output?;
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(phrases.iter().all(|phrase| report.contains(phrase)), "{phrases:#?}\n{report}");
    assert_eq!(output.status.success(), succeeds, "{report}");
    Some(report.lines().count())
}

#[track_caller]
fn assert_names(outcome: Result<()>, types: [&str; 2]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Mismatch);
    let is_named = |name| error.to_string().contains(&format!("with elements of {name}"));
    assert!(types.into_iter().all(is_named), "{error}");
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Point {
    x: f32,
    y: f32,
}

#[test]
fn other_element_types_of_one_size_are_an_error_that_names_both() {
    plain(2).run(|world| {
        if world.rank() == 0 {
            assert_names(world.allreduce_value(1.0_f64, Sum).map(drop), ["f64", "u64"]);
            assert_names(world.allreduce_value(1_i64, Sum).map(drop), ["i64", "u64"]);
            world.broadcast(&mut 1.0_f32, 0)?;
            world.nonblocking().broadcast(vec![Point { x: 1.0, y: 2.0 }], 0)?.wait()?;
            return world.gather(&1_u8, &mut [0_u8; 0], 1);
        }
        assert_names(world.allreduce_value(1_u64, Sum).map(drop), ["f64", "u64"]);
        assert_names(world.allreduce_value(1_u64, Sum).map(drop), ["i64", "u64"]);
        let mut number = 7_i32;
        assert_names(world.broadcast(&mut number, 0), ["f32", "i32"]);
        assert_eq!(number, 7);
        let started = world.nonblocking().broadcast(vec![0.0_f64], 0)?;
        assert_names(started.wait().map(drop), ["Point", "f64"]);
        assert_names(world.gather(&1_i8, &mut [0_i8; 2], 1), ["i8", "u8"]);
        Ok(())
    });
}

#[test]
fn arrays_match_their_items() {
    plain(2).run(|world| {
        let mut flat = [1.0, 2.0];
        match world.rank() {
            0 => world.allreduce(&in_place(), &mut flat[..], Sum)?,
            _ => flat = world.allreduce_value(flat, Sum)?,
        }
        assert_eq!(flat, [2.0, 4.0]);
        Ok(())
    });
}

/// Each rank of four has room for two words where it is sent one.
fn receive_short_blocks(world: &Communicator<'_>) -> Result<()> {
    const GAP: usize = usize::MAX;
    let rank = world.rank();
    let spaced = |words: &[usize]| Vec::from_iter(words.iter().flat_map(|&word| [word, GAP]));

    let mut all = vec![GAP; 8];
    world.alltoall(&[rank; 4][..], &mut all)?;
    assert_eq!(all, spaced(&[0, 1, 2, 3]));
    let (_, mine) = world.nonblocking().scatter(vec![5, 6, 7, 8], vec![GAP; 2], 1)?.wait()?;
    assert_eq!(mine, [5 + rank, GAP]);

    // Names of different lengths, each in a slot of the same size.
    let mut names = [b'.'; 16];
    world.allgather(&b"abcd"[..=rank], &mut names[..])?;
    assert_eq!(&names, b"a...ab..abc.abcd");

    let half = world.split(rank / 2, 0)?;
    let inter = half.create_inter(0, world, 2 - rank / 2 * 2, 0)?;
    let mut theirs = vec![GAP; 4];
    inter.allgather(&rank, &mut theirs)?;
    assert_eq!(theirs, spaced(if rank < 2 { &[2, 3] } else { &[0, 1] }));
    let mut mine = vec![GAP; 2];
    inter.scatter(&[8, 9][..], &mut mine, [Root::HERE, Root::BESIDE, 0.into(), 0.into()][rank])?;
    assert_eq!(mine[0], [GAP, GAP, 8, 9][rank]);

    // Both neighbours in the second dimension are one rank.
    let grid = world.cartesian(&[2, 2], &[false, true])?;
    let mut halo = vec![GAP; 8];
    grid.neighbor_alltoall(&[0, 1, 2, 3].map(|side| 10 * rank + side)[..], &mut halo)?;
    assert_eq!(halo[4..], spaced(&[10 * (rank ^ 1) + 3, 10 * (rank ^ 1) + 2]));
    Ok(())
}

#[test]
fn receive_counts_larger_than_what_is_sent_get_one_warning() {
    for transport in Transport::ALL {
        let output = job(4, transport).output(receive_short_blocks);
        let lines = assert_ends(output, true, &["warning", "--strict"]);
        lines.inspect(|&lines| assert_eq!(lines, 1));
    }
    let output = plain(4).args(["--strict"]).output(receive_short_blocks);
    assert_ends(output, false, &["8 bytes as sent, but 16 as received"]);
}

#[test]
fn a_block_that_is_longer_than_its_room_is_an_error() {
    let output =
        plain(2).output(|world| world.gather(&[1, 2][..=world.rank()], &mut [0; 2][..], 0));
    assert_ends(output, false, &["called gather of 4 bytes", "called gather of 8 bytes"]);
}

#[test]
fn ranks_may_skip_collectives_of_no_bytes() {
    let body = |world: &Communicator<'_>| {
        let (none, mut room) = (Vec::<u32>::new(), Vec::<u32>::new());
        if world.rank() != 1 {
            world.broadcast(&mut room, 0)?;
            world.gather(&none, &mut room, 1)?;
            world.scatter(&none, &mut room, 1)?;
            world.allgather(&none, &mut room)?;
            world.alltoall(&none, &mut room)?;
            world.reduce(&none, &mut room, Sum, 2)?;
            world.allreduce(&none, &mut room, Sum)?;
            world.reduce_scatter_block(&none, &mut room, Sum)?;
            world.scan(&none, &mut room, Sum)?;
            world.exscan(&none, &mut room, Sum)?;
            world.nonblocking().broadcast(room, 1)?.wait()?;
        }
        assert_eq!(world.allreduce_value(1, Sum)?, 3);
        Ok(())
    };
    assert_ends(plain(3).output(body), true, &[]).inspect(|&lines| assert_eq!(lines, 0));
    assert_ends(plain(3).args(["--strict"]).output(body), false, &["bcast of 0 bytes"]);
}

#[test]
fn no_bytes_against_some_is_reported_whatever_follows() {
    let phrases = ["bcast of 0 bytes", "bcast of 4 bytes"];
    for next in 0..3 {
        let output = plain(2).output(|world| {
            world.broadcast(&mut [7][world.rank()..], 0)?;
            match next {
                0 => Ok(()),
                1 => world.barrier(),
                _ => world.broadcast(&mut 8, 0),
            }
        });
        assert_ends(output, false, &phrases);
    }
    let output = plain(2).output(|world| world.broadcast(&mut [7][..world.rank()], 0));
    assert_ends(output, false, &["deadlock", "bcast of 4 bytes", "rank 0 has called finalize"]);
}
