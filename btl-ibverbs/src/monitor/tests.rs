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
    match Watcher::new(false) {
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

/// Watches `span`, and skips the change that this may itself report.
fn watch(watcher: &mut Watcher, span: &Span) {
    assert!(watcher.watch(span));
    while watcher.next_change().is_some() {}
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
        watch(&mut watcher, &buffer);
        change(memory);
        assert!(saw(&mut watcher, &buffer), "{name}");
    }
}

#[test]
fn freeing_a_large_allocation_is_seen() {
    let Some((mut watcher, _turn)) = watcher() else { return };
    let allocation = Vec::<u8>::with_capacity(64 << 20);
    let buffer = span(allocation.as_ptr().cast(), LEN);
    watch(&mut watcher, &buffer);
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
    watch(&mut watcher, &buffer);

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
    while probe::is_resident(address) {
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
    watch(&mut watcher, &span(memory, LEN));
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

/// Attaches a page of System V memory over the test's own at `address`.
fn attach_over(address: *mut c_void) {
    // SAFETY: it replaces only memory that the test mapped and holds no reference to.
    unsafe {
        let id = libc::shmget(libc::IPC_PRIVATE, 1, 0o600);
        let attached = libc::shmat(id, address, libc::SHM_REMAP);
        libc::shmctl(id, libc::IPC_RMID, null_mut());
        assert_eq!(attached, address);
    }
}

#[test]
fn a_page_that_shmat_replaces_is_found_even_once_its_address_is_watched_again() {
    let Some((mut watcher, _turn)) = watcher() else { return };
    let page = rustix::param::page_size();
    for offset in [0, 5 * page, LEN - page] {
        let memory = map(null_mut());
        let (buffer, replaced) = (span(memory, LEN), memory.wrapping_byte_add(offset));
        watch(&mut watcher, &buffer);
        assert!(watcher.is_watched(&buffer));
        attach_over(replaced);
        assert!(!watcher.is_watched(&buffer));

        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE);
        // SAFETY: it replaces the page that was just attached.
        unsafe { mm::mmap_anonymous(replaced, page, access, flags | MapFlags::FIXED) }.unwrap();
        assert!(watcher.watch(&span(replaced, 1)));
        assert!(saw(&mut watcher, &span(replaced, page)));
    }
}

#[test]
fn a_buffer_in_several_mappings_stays_watched_and_watching_it_again_changes_nothing() {
    let Some((mut watcher, _turn)) = watcher() else { return };
    let memory = map(null_mut());
    let (middle, page) = (memory.wrapping_byte_add(LEN / 4), rustix::param::page_size());
    // SAFETY: the advice changes no byte. It splits the mapping in three.
    unsafe { mm::madvise(middle, page, Advice::LinuxDontDump) }.unwrap();
    let buffer = span(memory.wrapping_byte_add(7), LEN - 9);
    watch(&mut watcher, &buffer);
    assert!(watcher.is_watched(&buffer) && watcher.watch(&span(middle, 1)));
    assert!(!saw(&mut watcher, &span(middle, 1)));
}

#[test]
fn there_is_no_watcher_by_default_where_a_guard_drops_pages_unseen() {
    let Some((mut watcher, _turn)) = watcher() else { return };
    let memory = map(null_mut());
    let buffer = span(memory, LEN);
    watch(&mut watcher, &buffer);
    // SAFETY: the mapping is the test's own. The advice installs a guard, and removes it.
    let is_dropped = unsafe {
        memory.cast::<u8>().write_volatile(1);
        _ = [102, 103].map(|advice| libc::madvise(memory, LEN, advice));
        memory.cast::<u8>().read_volatile() == 0
    };
    let is_unseen = is_dropped && !saw(&mut watcher, &buffer) && watcher.is_watched(&buffer);
    assert_eq!(Watcher::new(true).is_err(), is_unseen);
}
