//! Small messages and collectives allocate nothing, once their tables have grown.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use oxmpi::{Any, Communicator, Element, Result, op};
use oxmpi_tests::{Transport, job};

use crate::ring;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[derive(Clone, Copy, Default, Element)]
#[repr(C)]
struct Padded(u8, f64);

const BATCH: usize = 25;

/// Tables grow the first time that a race goes some new way, so the quietest batch is the measure.
/// An allocation in each call would show in every batch.
fn fewest_allocations(world: &Communicator, mut step: impl FnMut() -> Result<()>) -> Result<usize> {
    let mut fewest = usize::MAX;
    for _ in 0..8 {
        world.barrier()?;
        let before = ALLOCATIONS.get();
        (0..BATCH).try_for_each(|_| step())?;
        fewest = fewest.min(ALLOCATIONS.get() - before);
    }
    Ok(fewest)
}

fn small_calls_allocate_nothing(world: &Communicator) -> Result<()> {
    let (next, previous) = ring(world);
    let (mut word, mut padded) = (0_u64, [Padded::default(); 2]);
    let mut owned = Some(vec![0_u64]);
    let mut persistent = world.persistent().recv(vec![0_u64], previous, 0)?;

    let blocking = || {
        world.send(&word, next, 0)?;
        world.recv(&mut word, Any, Any)?;
        world.sendrecv(&[Padded::default(); 2], next, 0, &mut padded, previous, 0).map(drop)
    };
    assert_eq!(fewest_allocations(world, blocking)?, 0, "blocking");

    let unexpected = || {
        world.send(&1_u64, next, 1)?;
        world.probe(previous, 1)?;
        world.recv_value::<u64>(previous, 1).map(drop)
    };
    assert_eq!(fewest_allocations(world, unexpected)?, 0, "unexpected");

    let requests = || {
        world.scope(|requests| {
            requests.recv(&mut word, previous, 0)?;
            requests.send(&1_u64, next, 0).map(drop)
        })?;
        let receive = world.nonblocking().recv(owned.take().unwrap(), previous, 0)?;
        persistent.start()?;
        (0..2).try_for_each(|_| world.send(&word, next, 0))?;
        owned = Some(receive.wait()?.0);
        persistent.wait().map(drop)
    };
    assert_eq!(fewest_allocations(world, requests)?, 0, "requests");

    let collectives = || {
        world.barrier()?;
        world.broadcast(&mut word, 0)?;
        world.allgather(&word, &mut [0; 2])?;
        world.allreduce_value(1.0, op::Sum).map(drop)
    };
    assert_eq!(fewest_allocations(world, collectives)?, 0, "collectives");

    let growing = || world.send(&word, next, 0).and(world.recv_vec::<u64>(previous, 0).map(drop));
    assert_eq!(fewest_allocations(world, growing)?, BATCH, "a `Vec` is one allocation");
    Ok(())
}

#[test]
fn the_path_of_small_messages_allocates_nothing() {
    for transport in [Transport::SharedMemory, Transport::Tcp] {
        job(2, transport).run(small_calls_allocate_nothing);
    }
    job(2, Transport::SharedMemory)
        .run_with_threads(|world, _| small_calls_allocate_nothing(world));
}
