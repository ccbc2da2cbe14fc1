//! Each collective against a serial result, in each of its forms, over real transports.

use std::ops::Range;

use oxmpi::op::{self, Op};
use oxmpi::{Blocks, Bool, Communicator, Element, ErrorKind, Located, Result, in_place};
use oxmpi_tests::{Transport, is_full, job, run};

use crate::kind_of;

/// Runs a call as a blocking one, in a scope, as an owned request and twice as a persistent one.
/// `send` and `recv` are evaluated for each, and `recv` must end equal to `expected`.
macro_rules! check {
    ($world:ident.$name:ident($send:expr, $recv:expr $(, $argument:expr)*) == $expected:expr) => {{
        let mut results = [$recv, $recv, $recv, $recv, $recv];
        let [blocking, scoped, owned, first_run, second_run] = &mut results;
        $world.$name(&$send, blocking $(, $argument)*)?;
        $world.scope(|requests| requests.$name($send, scoped $(, $argument)*).map(drop))?;
        *owned = $world.nonblocking().$name($send, $recv $(, $argument)*)?.wait()?.1;
        let mut persistent = $world.persistent().$name($send, Vec::new() $(, $argument)*)?;
        for run in [first_run, second_run] {
            std::mem::swap(run, &mut persistent.wait()?.1);
            persistent.start()?;
            std::mem::swap(run, &mut persistent.wait()?.1);
        }
        let expected = $expected;
        for (form, result) in results.iter().enumerate() {
            assert!(*result == expected, "form {form} of {} is wrong", stringify!($name));
        }
    }};
}

/// What untouched elements hold.
const BLANK: u64 = u64::MAX;

/// Elements that tell which rank they came from, and where they lay there.
fn terms(rank: usize, indices: Range<usize>) -> Vec<u64> {
    indices.map(|index| (rank as u64 + 1) << 32 | index as u64).collect()
}

fn blanks(len: usize) -> Vec<u64> {
    vec![BLANK; len]
}

/// Blocks of these lengths in reverse order, with a gap before each.
fn reversed(counts: &[usize]) -> Blocks<u64> {
    let start = |rank: usize| counts[rank + 1..].iter().map(|count| count + 1).sum::<usize>() + 1;
    Blocks::at((0..counts.len()).map(|rank| start(rank)..start(rank) + counts[rank]))
}

fn filled(blocks: &Blocks<u64>, block_of: impl Fn(usize) -> Vec<u64>) -> Vec<u64> {
    let mut all = blanks(blocks.reach());
    blocks
        .ranges()
        .enumerate()
        .for_each(|(rank, range)| all[range].copy_from_slice(&block_of(rank)));
    all
}

fn on_every_layout(body: impl Fn(&Communicator, usize) -> Result<()>) {
    use Transport::{Mixed, SharedMemory, Tcp};
    let layouts = match is_full() {
        true => {
            (1..=9).chain([16]).flat_map(|ranks| Transport::ALL.map(|it| (ranks, it))).collect()
        }
        false => {
            vec![(1, SharedMemory), (2, SharedMemory), (7, SharedMemory), (3, Tcp), (5, Mixed)]
        }
    };
    for (ranks, transport) in layouts {
        let lens = [0, 1, 700, 100_000 / ranks];
        job(ranks, transport).run(|world| lens.into_iter().try_for_each(|len| body(world, len)));
    }
}

#[test]
fn rooted_collectives_move_what_a_loop_would() {
    on_every_layout(|world, len| {
        let (me, size) = (world.rank(), world.size());
        let counts: Vec<_> = (0..size).map(|rank| len * (rank % 3) / 2).collect();
        let (even, uneven) = (Blocks::new(vec![len; size]), reversed(&counts));
        for root in [0, size * 2 / 3] {
            let at_root = |elements: Vec<u64>| if me == root { elements } else { Vec::new() };

            let mut data = terms(me, 0..len);
            world.broadcast(&mut data, root)?;
            assert!(data == terms(root, 0..len));
            assert!(world.nonblocking().broadcast(terms(me, 0..len), root)?.wait()? == data);

            let all = filled(&even, |rank| terms(rank, 0..len));
            check!(
                world.gather(terms(me, 0..len), at_root(blanks(all.len())), root)
                    == at_root(all.clone())
            );
            check!(world.scatter(at_root(all.clone()), blanks(len), root) == terms(me, 0..len));

            let mine = || terms(me, 0..counts[me]);
            let spaced = filled(&uneven, |rank| terms(rank, 0..counts[rank]));
            check!(
                world.gatherv(mine(), at_root(blanks(spaced.len())), &uneven, root)
                    == at_root(spaced.clone())
            );
            check!(
                world.scatterv(at_root(spaced.clone()), blanks(counts[me]), &uneven, root)
                    == mine()
            );

            if me == root {
                let mut gathered = blanks(all.len());
                gathered[even.range(me)].copy_from_slice(&terms(me, 0..len));
                world.gather(in_place(), &mut gathered, root)?;
                assert!(gathered == all);
                world.scatterv(&spaced, in_place(), &uneven, root)?;
            } else {
                world.gather(&terms(me, 0..len), &mut [], root)?;
                let mut share = blanks(counts[me]);
                world.scatterv(&[], &mut share, &Blocks::new([]), root)?;
                assert!(share == mine());
            }
        }
        Ok(())
    });
}

#[test]
fn exchanges_move_what_a_loop_would() {
    on_every_layout(|world, len| {
        let (me, size) = (world.rank(), world.size());
        let even = Blocks::new(vec![len; size]);
        let only_mine = |blocks: &Blocks<u64>, all: &[u64]| {
            let mut own = blanks(all.len());
            own[blocks.range(me)].copy_from_slice(&all[blocks.range(me)]);
            own
        };

        let all = filled(&even, |rank| terms(rank, 0..len));
        check!(world.allgather(terms(me, 0..len), blanks(all.len())) == all.clone());
        check!(world.allgather(in_place(), only_mine(&even, &all)) == all.clone());

        let transposed = filled(&even, |rank| terms(rank, even.range(me)));
        check!(world.alltoall(terms(me, 0..len * size), blanks(len * size)) == transposed.clone());
        check!(world.alltoall(in_place(), terms(me, 0..len * size)) == transposed.clone());

        // The counts are symmetric, as the form in place needs.
        let blocks_of = |rank: usize| {
            reversed(&(0..size).map(|peer| len * ((rank + peer) % 3) / 2).collect::<Vec<_>>())
        };
        let (mine, shared) = (blocks_of(me), blocks_of(0));
        let spaced = filled(&shared, |rank| terms(rank, shared.range(rank)));
        check!(
            world.allgatherv(terms(me, shared.range(me)), blanks(spaced.len()), &shared)
                == spaced.clone()
        );
        check!(
            world.allgatherv(in_place(), only_mine(&shared, &spaced), &shared) == spaced.clone()
        );

        let outgoing = || filled(&mine, |peer| terms(me, mine.range(peer)));
        let incoming = filled(&mine, |peer| terms(peer, blocks_of(peer).range(me)));
        check!(world.alltoallv(outgoing(), blanks(mine.reach()), &mine, &mine) == incoming.clone());
        check!(world.alltoallv(in_place(), outgoing(), &mine, &mine) == incoming.clone());
        Ok(())
    });
}

/// Composes maps `x → a × x + b`, with `a` and `b` in a word's halves. Order matters.
fn compose(first: u64, second: u64) -> u64 {
    let [(a, b), (c, d)] = [first, second].map(|map| ((map >> 32) as u32, map as u32));
    u64::from(c.wrapping_mul(a)) << 32 | u64::from(c.wrapping_mul(b).wrapping_add(d))
}

fn check_reductions(
    world: &Communicator,
    len: usize,
    op: &impl Op<u64>,
    combine: fn(u64, u64) -> u64,
) -> Result<()> {
    let (me, size) = (world.rank(), world.size());
    let serial = |ranks: Range<usize>, indices: Range<usize>| {
        let step = |left: Vec<u64>, right| {
            left.into_iter().zip(right).map(|(a, b)| combine(a, b)).collect()
        };
        ranks.map(|rank| terms(rank, indices.clone())).reduce(step).unwrap_or(blanks(indices.len()))
    };
    let (mine, total, root) = (|| terms(me, 0..len), serial(0..size, 0..len), size / 2);

    check!(world.allreduce(mine(), blanks(len), op) == total.clone());
    check!(world.allreduce(in_place(), mine(), op) == total.clone());
    check!(
        world.reduce(mine(), blanks(len), op, root) == if me == root { total } else { blanks(len) }
    );
    check!(world.scan(mine(), blanks(len), op) == serial(0..me + 1, 0..len));
    check!(world.scan(in_place(), mine(), op) == serial(0..me + 1, 0..len));
    check!(world.exscan(mine(), blanks(len), op) == serial(0..me, 0..len));

    let share = serial(0..size, me * len..(me + 1) * len);
    check!(world.reduce_scatter_block(terms(me, 0..len * size), blanks(len), op) == share.clone());
    let mut all = terms(me, 0..len * size);
    world.reduce_scatter_block(in_place(), &mut all, op)?;
    assert!(all[..len] == share);

    let counts: Vec<_> = (0..size).map(|rank| len * (rank % 3) / 2).collect();
    let blocks = Blocks::<u64>::new(counts.clone());
    let share = serial(0..size, blocks.range(me));
    check!(
        world.reduce_scatter(terms(me, 0..blocks.reach()), blanks(counts[me]), &counts, op)
            == share.clone()
    );
    let mut all = terms(me, 0..blocks.reach());
    world.reduce_scatter(in_place(), &mut all, &counts, op)?;
    assert!(all[..counts[me]] == share);
    Ok(())
}

#[test]
fn reductions_give_what_a_loop_would() {
    on_every_layout(|world, len| {
        check_reductions(world, len, &op::Sum, u64::wrapping_add)?;
        check_reductions(world, len, &op::ordered(compose), compose)
    });
}

#[test]
fn collectives_of_vecs_work_out_the_counts() {
    on_every_layout(|world, len| {
        let (me, size, root) = (world.rank(), world.size(), world.size() - 1);
        let of = |rank: usize| terms(rank, 0..len * (rank % 3));
        let expected: Vec<_> = (0..size).flat_map(of).collect();

        let (all, blocks) = world.allgather_vec(&of(me))?;
        assert!(all == expected && all[blocks.range(root)] == of(root));
        let gathered = world.gather_vec(&of(me), root)?;
        assert!(gathered.map(|(all, _)| all) == (me == root).then_some(expected));
        assert!(world.scatter_vec(&all, &blocks, root)? == of(me));
        assert!(world.alltoall_vec(&all, &blocks)?.0 == of(me).repeat(size));

        let mut data = of(me);
        world.broadcast_vec(&mut data, root)?;
        assert!(data == of(root));
        Ok(())
    });
}

#[test]
fn each_predefined_operation_does_what_it_says() {
    run(3, |world| {
        let me = world.rank();
        let number = [0b1110_u8, 0b0111, 250][me];
        assert_eq!(world.allreduce_value(number, op::Sum)?, 15);
        assert_eq!(world.allreduce_value(number, op::Product)?, (14 * 7 * 250_u32) as u8);
        assert_eq!(world.allreduce_value(number, op::Max)?, 250);
        assert_eq!(world.allreduce_value(number as i8, op::Min)?, -6);
        assert_eq!(world.allreduce_value(number, op::BitAnd)?, 0b0010);
        assert_eq!(world.allreduce_value(number, op::BitOr)?, 255);
        assert_eq!(world.allreduce_value(number, op::BitXor)?, 14 ^ 7 ^ 250);
        assert_eq!(world.allreduce_value(i128::MAX / 4, op::Sum)?, i128::MAX / 4 * 3);
        assert_eq!(world.allreduce_value([[me as f32; 2]; 2], op::Max)?, [[2.0; 2]; 2]);

        // A peer may send any byte for true.
        let mut flags = [Bool::default(); 3];
        oxmpi::unpack(&[[2, 4, 8], [0, 1, 16], [0, 0, 32]][me], &mut flags)?;
        assert_eq!(
            world.allreduce_value(flags, op::LogicalAnd)?.map(Bool::get),
            [false, false, true]
        );
        assert_eq!(world.allreduce_value(flags, op::LogicalOr)?.map(Bool::get), [true; 3]);
        assert_eq!(
            world.allreduce_value(flags, op::LogicalXor)?.map(Bool::get),
            [true, false, true]
        );

        let found = [Located { value: [2.0, 1.0, 2.0][me], index: me as i32 }; 500];
        assert_eq!(
            world.allreduce_value(found, op::MinLoc)?,
            [Located { value: 1.0, index: 1 }; 500]
        );
        assert_eq!(
            world.allreduce_value(found, op::MaxLoc)?,
            [Located { value: 2.0, index: 0 }; 500]
        );

        let mut share = [[0; 2]; 1];
        world.reduce_scatter(&[[1, 2], [3, 4], [5, 6]], &mut share, &[1; 3], op::Sum)?;
        assert_eq!(share, [[[3, 6], [9, 12], [15, 18]][me]]);
        Ok(())
    });
}

#[test]
fn a_closure_combines_structs_that_have_padding() {
    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    #[repr(C, align(32))]
    struct Tally {
        flags: u8,
        total: f64,
        count: u16,
    }

    run(5, |world| {
        let merge = op::commutative(|a: Tally, b: Tally| Tally {
            flags: a.flags | b.flags,
            total: a.total + b.total,
            count: a.count + b.count,
        });
        for len in [1, 3, 30_000] {
            let tally = |flags, scale: u16, index| Tally {
                flags,
                total: f64::from(scale) * index as f64,
                count: scale,
            };
            let mut tallies: Vec<_> =
                (0..len).map(|index| tally(1 << world.rank(), 1, index)).collect();
            world.allreduce(in_place(), &mut tallies, &merge)?;
            assert!(tallies.into_iter().eq((0..len).map(|index| tally(31, 5, index))));
        }
        Ok(())
    });
}

#[test]
fn buffers_that_do_not_fit_a_call_are_refused_before_anything_moves() {
    use ErrorKind::{Buffer, Count, Root, Topology};
    run(2, |world| {
        let (me, mut four) = (world.rank(), [0_u8; 4]);
        assert_eq!(kind_of(world.allreduce(&[0; 5], &mut four, op::Sum)), Count);
        assert_eq!(kind_of(world.reduce(&[0; 5], &mut four, op::Sum, me)), Count);
        assert_eq!(kind_of(world.reduce(in_place(), &mut four, op::Sum, 1 - me)), Buffer);
        assert_eq!(kind_of(world.reduce_scatter_block(&[0; 7], &mut four, op::Sum)), Count);
        assert_eq!(kind_of(world.reduce_scatter(&[0; 8], &mut four, &[4], op::Sum)), Count);
        assert_eq!(kind_of(world.reduce_scatter(&[0; 10], &mut four, &[5, 5], op::Sum)), Count);
        assert_eq!(
            kind_of(world.reduce_scatter(&[0; 3], &mut four, &[usize::MAX, 4], op::Sum)),
            Count
        );
        assert_eq!(kind_of(world.allgather(&[0], &mut four[..3])), Count);
        assert_eq!(kind_of(world.gather(&[0; 4], &mut four, me)), ErrorKind::Truncated);
        assert_eq!(kind_of(world.broadcast(&mut four, 2)), Root);
        assert_eq!(kind_of(world.broadcast(&mut four, oxmpi::Root::HERE)), Root);
        assert_eq!(kind_of(world.neighbor_allgather(&[0], &mut four)), Topology);
        for (blocks, kind) in [
            (Blocks::new([2]), Count),
            (Blocks::new([2, 3]), Buffer),
            (Blocks::new([2, usize::MAX]), Buffer),
            (Blocks::at([0..2, 9..9]), Buffer),
            (Blocks::at([1..3, 0..2]), Buffer),
        ] {
            assert_eq!(kind_of(world.allgatherv(&[0; 2], &mut four, &blocks)), kind, "{blocks:?}");
            assert_eq!(
                kind_of(world.nonblocking().gatherv(vec![0; 2], vec![0; 4], &blocks, me)),
                kind
            );
        }

        // Blocks that are only read may overlap.
        assert_eq!(world.scatter_vec(&[1, 2, 3], &Blocks::at([0..2, 1..3]), 0)?, [me + 1, me + 2]);
        Ok(())
    });
}
