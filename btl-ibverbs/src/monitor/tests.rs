//! The monitor against the real kernel.

use std::ffi::c_void;
use std::ptr::null_mut;

use memmap2::{MmapMut, MmapOptions};
use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};

use super::*;

const LEN: usize = 1 << 20;

type Change = fn(*mut c_void);

/// Tests take turns, since they share the process's monitor.
static TURN: Mutex<()> = Mutex::new(());

fn watcher() -> Option<(Watcher, MutexGuard<'static, ()>)> {
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    match Watcher::new() {
        Ok(watcher) => Some((watcher, turn)),
        Err(why) => {
            assert!(std::env::var_os("CI").is_none(), "{why}");
            eprintln!("not run: {why}");
            None
        }
    }
}

/// Maps fresh pages, over the test's own at `address` if that is not null.
fn map(address: *mut c_void) -> *mut c_void {
    let fixed = if address.is_null() { MapFlags::empty() } else { MapFlags::FIXED };
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: it replaces only memory that the test mapped and holds no reference to.
    unsafe { mm::mmap_anonymous(address, LEN, access, MapFlags::PRIVATE | fixed) }.unwrap()
}

fn span(start: *const c_void, len: usize) -> Span {
    start.addr()..start.addr() + len
}

fn saw(watcher: &mut Watcher, wanted: &Span) -> bool {
    let changes: Vec<_> = std::iter::from_fn(|| watcher.next_change()).collect();
    changes.iter().any(|change| change.start <= wanted.start && wanted.end <= change.end)
}

#[test]
fn every_way_of_replacing_pages_is_seen_by_the_time_it_returns() {
    let Some((mut watcher, _turn)) = watcher() else { return };
    // SAFETY: each is given a mapping of `LEN` bytes that nothing else uses.
    let changes: [(&str, Change); 6] = unsafe {
        [
            ("munmap", |at| mm::munmap(at, LEN).unwrap()),
            ("fixed mmap", |at| _ = map(at)),
            ("MADV_DONTNEED", |at| mm::madvise(at, LEN, Advice::LinuxDontNeed).unwrap()),
            ("MADV_FREE", |at| mm::madvise(at, LEN, Advice::LinuxFree).unwrap()),
            ("mremap away", |at| {
                mm::mremap_fixed(at, LEN, LEN, MremapFlags::MAYMOVE, map(null_mut())).unwrap();
            }),
            ("mremap onto", |at| {
                mm::mremap_fixed(map(null_mut()), LEN, LEN, MremapFlags::MAYMOVE, at).unwrap();
            }),
        ]
    };
    for (name, change) in changes {
        let memory = map(null_mut());
        // Only a part, to show that watching leaves the mapping whole for mremap.
        let buffer = span(memory.wrapping_byte_add(LEN / 4), LEN / 4);
        assert!(watcher.watch(&buffer));
        change(memory);
        assert!(saw(&mut watcher, &buffer), "{name}");
    }
}

#[test]
fn freeing_a_large_allocation_is_seen() {
    let Some((mut watcher, _turn)) = watcher() else { return };
    let allocation = Vec::<u8>::with_capacity(64 << 20);
    let buffer = span(allocation.as_ptr().cast(), LEN);
    assert!(watcher.watch(&buffer));
    drop(allocation);
    assert!(saw(&mut watcher, &buffer));
}

#[test]
fn a_change_whose_event_is_unread_leaves_the_monitor_unsettled() {
    let Some((mut watcher, _turn)) = watcher() else { return };
    let mut memory = MmapMut::map_anon(LEN).unwrap();
    let first = memory.as_mut_ptr();
    let buffer = span(first.cast(), LEN);
    memory[0] = 1;
    assert!(watcher.watch(&buffer));

    let go = Arc::new(std::sync::Barrier::new(2));
    let (address, started) = (first.expose_provenance(), Arc::clone(&go));
    let remapper = thread::spawn(move || {
        started.wait();
        started.wait();
        map(std::ptr::with_exposed_provenance_mut(address));
    });
    go.wait();
    let held_up = watcher.monitor.log();
    go.wait();
    while trial::is_resident(address) {
        thread::yield_now();
    }
    let was_settled = watcher.is_settled();
    drop(held_up);
    remapper.join().unwrap();
    assert!(!was_settled && saw(&mut watcher, &buffer));
}

#[test]
fn a_reader_that_falls_behind_hears_that_everything_changed() {
    let Some((mut watcher, _turn)) = watcher() else { return };
    let memory = map(null_mut());
    assert!(watcher.watch(&span(memory, LEN)));
    for _ in 0..=LOG_LEN {
        // SAFETY: the mapping is the test's own, and holds nothing.
        unsafe { mm::madvise(memory, LEN, Advice::LinuxDontNeed) }.unwrap();
    }
    assert_eq!(watcher.next_change(), Some(EVERYTHING));
}

#[test]
fn memory_with_a_file_behind_it_is_not_watched() {
    let Some((watcher, _turn)) = watcher() else { return };
    let file =
        File::from(rustix::fs::memfd_create("data", rustix::fs::MemfdFlags::CLOEXEC).unwrap());
    file.set_len(LEN as u64).unwrap();
    // SAFETY: no one else has the file.
    let mappings = unsafe { [MmapMut::map_mut(&file), MmapOptions::new().map_copy(&file)] };
    for mapping in mappings {
        assert!(!watcher.watch(&span(mapping.as_ref().unwrap().as_ptr().cast(), LEN)));
    }
}
