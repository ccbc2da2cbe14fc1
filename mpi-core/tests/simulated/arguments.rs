//! Calls that one rank can tell are wrong.

use oxmpi_core::Buffer;
use oxmpi_core::ErrorKind;
use oxmpi_core::coll::{Blocks, Call, Datatypes, Numbers, Reduction, Root, reduce_local};
use oxmpi_core::simulation::{Simulation, completion};
use oxmpi_datatype::{Op, Primitive};

use crate::oracle::Arithmetic;
use crate::support::{blocks_of, reduction, words};

#[test]
fn a_bad_argument_has_its_own_kind_in_every_form_and_costs_no_turn() {
    Simulation::calm(2).run(async |world| {
        let (mut send, mut recv) = ([1; 8], [0; 8]);
        let (sum, minloc) = (Op::SUM, Op::MINLOC);
        let data = reduction(&send, &mut recv, &sum);
        let (one, each, two) =
            (words(&mut send[..1]), blocks_of(1, &mut recv), words(&mut send[..2]));
        let blocks = |counts| Blocks {
            base: each.base,
            counts: Numbers::I32(counts),
            displacements: Numbers::I32(&[0, 1]),
            datatypes: Datatypes::Same(each.datatype),
        };
        let (here, there) = (Root::Rank(0), Root::Rank(1));
        let null = Buffer { base: std::ptr::null_mut(), ..one };
        let cases = [
            (Call::Bcast { data: Some(one), root: Root::Rank(2) }, ErrorKind::Root),
            (Call::Bcast { data: Some(one), root: Root::Here }, ErrorKind::Root),
            (Call::Bcast { data: None, root: here }, ErrorKind::Buffer),
            (Call::Bcast { data: Some(null), root: here }, ErrorKind::Buffer),
            (Call::Gather { send: None, recv: Some(each), root: there }, ErrorKind::Buffer),
            (Call::Gather { send: Some(one), recv: None, root: here }, ErrorKind::Buffer),
            (Call::Gather { send: Some(two), recv: Some(each), root: here }, ErrorKind::Truncated),
            (Call::Allgather { send: Some(words(&mut recv[1..2])), recv: each }, ErrorKind::Buffer),
            (
                Call::Allgather { send: None, recv: Buffer { count: usize::MAX / 8, ..each } },
                ErrorKind::Count,
            ),
            (Call::Allgatherv { send: Some(one), recv: blocks(&[1, -1]) }, ErrorKind::Count),
            (Call::Allgatherv { send: Some(one), recv: blocks(&[1]) }, ErrorKind::Argument),
            (Call::Alltoall { send: Some(each), recv: each }, ErrorKind::Buffer),
            (
                Call::Alltoallv { send: Some(blocks(&[1, 1])), recv: blocks(&[1, 1]) },
                ErrorKind::Buffer,
            ),
            (
                Call::Allreduce { data: Reduction { op: &minloc, ..data }, count: 1 },
                ErrorKind::Operation,
            ),
            (
                Call::Allreduce { data: Reduction { send: Some(data.recv), ..data }, count: 1 },
                ErrorKind::Buffer,
            ),
            (Call::Allreduce { data, count: usize::MAX }, ErrorKind::Count),
            (
                Call::Reduce { data: Reduction { send: None, ..data }, count: 1, root: there },
                ErrorKind::Buffer,
            ),
            (Call::ReduceScatter { data, counts: Numbers::I64(&[i64::MAX; 2]) }, ErrorKind::Count),
            (Call::NeighborAlltoall { send: one, recv: each }, ErrorKind::Topology),
        ];
        for (index, (call, kind)) in cases.into_iter().enumerate().filter(|_| world.rank() == 0) {
            // SAFETY: each call is refused before it touches a buffer.
            let errors = unsafe {
                [
                    world.collective(call).err(),
                    world.start_collective(call).err(),
                    world.persistent_collective(call).err(),
                ]
            };
            assert_eq!(
                errors.map(|error| error.map(|error| error.kind())),
                [Some(kind); 3],
                "case {index}"
            );
        }
        // SAFETY: the buffers outlive the request.
        let request =
            unsafe { world.start_collective(Call::Allreduce { data, count: 1 }) }.unwrap();
        assert_eq!(completion(&world, request).await.error, None);
        assert_eq!(recv, [2, 0, 0, 0, 0, 0, 0, 0]);
    });
}

#[test]
fn reduce_local_puts_the_first_buffer_on_the_left() {
    let (left, mut right) = ([3 << 32 | 5], [7 << 32 | 11]);
    let op = Arithmetic::Compose.op();
    let data = reduction(&left, &mut right, &op);
    let wrong_type = Reduction { op: &Op::BAND, datatype: Primitive::Double.datatype(), ..data };
    // SAFETY: each buffer holds one word.
    unsafe {
        reduce_local(data, 1).unwrap();
        assert_eq!(reduce_local(wrong_type, 1).unwrap_err().kind(), ErrorKind::Operation);
        assert_eq!(
            reduce_local(Reduction { send: None, ..data }, 1).unwrap_err().kind(),
            ErrorKind::Buffer
        );
    }
    assert_eq!(right, [21 << 32 | (7 * 5 + 11)]);
}
