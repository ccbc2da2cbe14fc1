//! One address with new pages behind it each time, where a stale registration would move the old.

use std::ffi::c_void;

use oxmpi::op::Sum;
use oxmpi::{Communicator, Result};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use crate::context::Context;

const WORDS: usize = 1 << 17;
const BYTES: usize = 2 * WORDS * size_of::<u32>();

pub fn remap(context @ Context { world, threads, .. }: &Context) -> Result<()> {
    let threads = threads.expect("this case starts with threads");
    let iterations = context.scaled(30).max(4);
    std::thread::scope(|scope| {
        let duplicates: Vec<_> = (0..3).map(|_| world.dup()).collect::<Result<_>>()?;
        let workers: Vec<_> = (duplicates.into_iter().map(|own| threads.share(own)))
            .map(|own| scope.spawn(move || reduce_on_new_pages(&own, iterations).unwrap()))
            .collect();
        assert!(workers.into_iter().all(|worker| worker.join().is_ok()));
        Ok(())
    })
}

fn reduce_on_new_pages(comm: &Communicator, iterations: usize) -> Result<()> {
    let (rank, size) = (comm.rank() as u32, comm.size() as u32);
    let mut pages = Pages::new();
    for iteration in 0..iterations as u32 {
        let (terms, sums) = pages.words().split_at_mut(WORDS);
        terms.iter_mut().zip(iteration..).for_each(|(term, base)| *term = base + rank);
        comm.allreduce(terms, sums, Sum)?;
        let expected = (iteration..).map(|base| base * size + size * (size - 1) / 2);
        assert!(
            sums.iter().copied().eq(expected.take(WORDS)),
            "wrong sums in iteration {iteration}"
        );
        match iteration % 3 {
            0 => pages.discard(),
            1 => pages.map_over(),
            _ => {
                drop(pages);
                pages = Pages::new();
            }
        }
    }
    Ok(())
}

/// A private mapping of `BYTES` bytes.
struct Pages(*mut c_void);

impl Pages {
    const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

    fn new() -> Self {
        let anywhere = std::ptr::null_mut();
        // SAFETY: the kernel chooses an unused address.
        Self(
            unsafe { mm::mmap_anonymous(anywhere, BYTES, Self::ACCESS, MapFlags::PRIVATE) }
                .unwrap(),
        )
    }

    fn words(&mut self) -> &mut [u32] {
        // SAFETY: the mapping is ours, aligned, and zeroed at first.
        unsafe { std::slice::from_raw_parts_mut(self.0.cast(), 2 * WORDS) }
    }

    fn discard(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it.
        unsafe { mm::madvise(self.0, BYTES, Advice::LinuxDontNeed) }.unwrap();
    }

    fn map_over(&mut self) {
        let flags = MapFlags::PRIVATE | MapFlags::FIXED;
        // SAFETY: the mapping is ours, and nothing borrows it.
        unsafe { mm::mmap_anonymous(self.0, BYTES, Self::ACCESS, flags) }.unwrap();
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it.
        unsafe { mm::munmap(self.0, BYTES) }.unwrap();
    }
}
