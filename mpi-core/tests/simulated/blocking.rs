//! What blocking calls allocate. One rank runs alone, and every peer is its mirror image.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use oxmpi_btl::{Armed, Fault, Limits, Rank, RawBytesMut, Receiver, Refusal, Taken, Transport};
use oxmpi_core::Comm;
use oxmpi_core::coll::{Call, Reduction};
use oxmpi_core::simulation::Simulation;
use oxmpi_datatype::Op;

use crate::heap;
use crate::oracle::Arithmetic;
use crate::support::{blocks_of, reduction, words};

/// Each frame comes back from the peer that it was sent to.
#[derive(Default)]
struct Mirror {
    bytes: Vec<MaybeUninit<u8>>,
    frames: VecDeque<(Rank, usize)>,
}

impl Transport for Mirror {
    fn name(&self) -> &'static str {
        "mirror"
    }

    fn limits(&self) -> Limits {
        Limits { max_frame: 8192, eager: 4096, put_from: None, poll_is_costly: false }
    }

    fn reaches(&mut self, _: Rank) -> Result<bool, Fault> {
        Ok(true)
    }

    fn reserve(&mut self, peer: Rank, len: usize) -> Result<RawBytesMut<'_>, Refusal> {
        let start = self.bytes.len();
        self.bytes.resize(start + len, MaybeUninit::uninit());
        self.frames.push_back((peer, len));
        Ok((&mut self.bytes[start..]).into())
    }

    fn commit(&mut self, _: Rank) -> Result<Taken, Fault> {
        Ok(Taken::Gone)
    }

    fn poll(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        let mut at = 0;
        while let Some((peer, len)) = self.frames.pop_front() {
            // SAFETY: these calls send no padding, and the engine fills all that it reserves.
            receiver.frame(peer, unsafe { self.bytes[at..at + len].assume_init_ref() });
            at += len;
        }
        self.bytes.clear();
        Ok(at > 0)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn arm(&mut self) -> Result<Armed, Fault> {
        panic!("the call waits for a message that has no mirror image")
    }

    fn disarm(&mut self) {}
}

fn world(ranks: usize) -> Arc<Comm> {
    let transports: Vec<Box<dyn Transport>> = vec![Box::new(Mirror::default())];
    Comm::world(Simulation::calm(ranks).rank_over(0, transports))
}

/// What `rounds` calls allocate, once as many have been made.
fn allocations(world: &Comm, call: Call<'_>, rounds: usize) -> u64 {
    // SAFETY: each test keeps its buffers alive.
    let repeat = || (0..rounds).for_each(|_| unsafe { world.collective(call) }.unwrap());
    repeat();
    heap::allocations_during(repeat)
}

#[test]
fn short_calls_allocate_nothing() {
    assert_eq!(allocations(&world(2), Call::Barrier, 100), 0);
    for ranks in [2, 4, 8] {
        let (world, mut own, mut all) = (world(ranks), [1; 32], [0; 32]);
        for op in [Op::SUM, Arithmetic::UserSum.op()] {
            let data = reduction(&own, &mut all, &op);
            assert_eq!(allocations(&world, Call::Allreduce { data, count: 32 }, 100), 0);
            assert_eq!(all, [ranks as u64; 32]);
            assert_eq!(
                allocations(
                    &world,
                    Call::Allreduce { data: Reduction { send: None, ..data }, count: 32 },
                    100
                ),
                0
            );
        }
        let (send, recv) = (Some(blocks_of(1, &mut own)), blocks_of(1, &mut all));
        assert_eq!(allocations(&world, Call::Allgather { send, recv }, 100), 0);
        assert_eq!(allocations(&world, Call::Alltoall { send, recv }, 100), 0);
        assert!(all[..ranks].iter().all(|&word| word == 1));
    }
}

#[test]
fn long_calls_use_their_scratch_memory_again() {
    let (world, mut all, op) = (world(4), vec![0; 1 << 16], Arithmetic::UserSum.op());
    let data = Reduction { send: None, ..reduction(&[], &mut all, &op) };
    assert_eq!(allocations(&world, Call::Allreduce { data, count: words(&mut all).count }, 5), 0);
}
