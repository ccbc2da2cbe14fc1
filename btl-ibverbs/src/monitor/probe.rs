//! Proves that this kernel behaves as the monitor needs, before anything is cached.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use memmap2::MmapMut;
use rustix::mm::{MapFlags, ProtFlags};

use super::spawn::spawn;
use super::userfault::Userfault;

const LIMIT: Duration = Duration::from_secs(10);

/// Has two threads replace a watched page each, and checks that the kernel reports an unsettled
/// change until both events are read. Before Linux 5.15 it kept a flag, which the first read cleared.
pub fn run() -> io::Result<()> {
    let page = rustix::param::page_size();
    let mut memory = MmapMut::map_anon(2 * page)?;
    memory.fill(1);
    let start = memory.as_mut_ptr().expose_provenance();
    let memory = Arc::new(memory);
    // Opened after the memory so that it closes first: unmapping would wait for a reader.
    let userfault = Userfault::open()?;
    let span = start..start + 2 * page;
    let was_watched = userfault.is_watched(&span);
    userfault.watch(&span)?;
    if was_watched || !userfault.is_watched(&span) {
        return Err(io::Error::other("the kernel does not tell which mappings are watched"));
    }

    let replace = |address: usize| {
        let memory = Arc::clone(&memory);
        spawn(move || {
            let (access, kind) = (ProtFlags::READ, MapFlags::PRIVATE | MapFlags::FIXED);
            let address = std::ptr::with_exposed_provenance_mut(address);
            // SAFETY: the page is part of `memory`, which is kept mapped and is not used again.
            let _ = unsafe { rustix::mm::mmap_anonymous(address, page, access, kind) };
            drop(memory);
        })
    };
    let threads = [replace(start), replace(start + page)];
    let finished =
        || threads.iter().flatten().filter(|&thread| JoinHandle::is_finished(thread)).count();
    let read_until =
        |count| eventually(|| userfault.read().is_ok()) && eventually(|| finished() == count);
    let counts_changes = threads.iter().all(Result::is_ok)
        && eventually(|| !is_resident(start) && !is_resident(start + page))
        && read_until(1)
        && !userfault.is_settled()
        && read_until(2)
        && userfault.is_settled();
    // A forked child may hold the descriptor too, so closing it is not sure to free the threads.
    while userfault.read().is_ok() {}
    if counts_changes {
        Ok(())
    } else {
        Err(io::Error::other("the kernel does not count unread events, as Linux 5.15 and later do"))
    }
}

/// Whether the kernel has guard regions, as Linux 6.13 and later do.
pub fn has_guard_regions() -> bool {
    const MADV_GUARD_INSTALL: libc::c_int = 102;
    // SAFETY: the range is empty, so the kernel only checks that it knows the advice.
    unsafe { libc::madvise(std::ptr::null_mut(), 0, MADV_GUARD_INSTALL) == 0 }
}

pub fn is_resident(page: usize) -> bool {
    let mut state = 0;
    // SAFETY: one page is asked about, so one byte is written.
    unsafe { libc::mincore(std::ptr::without_provenance_mut(page), 1, &mut state) };
    state & 1 == 1
}

fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !holds() {
        if began.elapsed() > LIMIT {
            return false;
        }
        thread::sleep(Duration::from_micros(50));
    }
    true
}
