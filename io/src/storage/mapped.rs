//! Accessing many short pieces of a local file with a few system calls, and nothing between them.
//!
//! The range is mapped, and the kernel copies the pieces into it. A store of our own would raise
//! `SIGBUS` if the disk were full or the file were cut meanwhile. The kernel's copy just falls short,
//! and the caller's plain writes then learn the cause.

use std::ffi::c_ulong;
use std::os::fd::BorrowedFd;

use memmap2::{Advice, MmapOptions, MmapRaw};
use oxmpi_btl::{RawBytes, RawBytesMut};
use oxmpi_datatype::Run;

/// The most pieces that one system call takes: `IOV_MAX`.
const PIECES: usize = 1024;

/// Says whether all of `data` was written to the ascending `runs`, which lie within the file.
pub(super) fn scatter(fd: BorrowedFd<'_>, runs: &[Run], data: RawBytes<'_>) -> bool {
    let Some(Ok(mapping)) = hull(runs).map(|it| it.map_raw(&fd)) else { return false };
    // It only saves a fault for each page, and kernels before 5.14 lack it.
    let _ = mapping.advise(Advice::PopulateWrite);
    // SAFETY: this only reads the data.
    unsafe { copy(libc::process_vm_readv, &mapping, runs, (data.as_ptr().cast_mut(), data.len())) }
}

/// Says whether all of `room` was filled from the ascending `runs`, which lie within the file.
pub(super) fn gather(fd: BorrowedFd<'_>, runs: &[Run], mut room: RawBytesMut<'_>) -> bool {
    let Some(Ok(mapping)) = hull(runs).map(|mut it| it.populate().map_raw_read_only(&fd)) else {
        return false;
    };
    // SAFETY: the room is writable.
    unsafe { copy(libc::process_vm_writev, &mapping, runs, (room.as_mut_ptr(), room.len())) }
}

fn hull(runs: &[Run]) -> Option<MmapOptions> {
    let (start, mut options) = (runs.first()?.offset, MmapOptions::new());
    options.offset(start as u64).len((runs.last()?.end() - start) as usize);
    Some(options)
}

type Vector = *const libc::iovec;
type Call = unsafe extern "C" fn(libc::pid_t, Vector, c_ulong, Vector, c_ulong, c_ulong) -> isize;

/// # Safety
/// `call` may access the `len` bytes at `start`, as its remote side. `mapping` has the hull of `runs`.
unsafe fn copy(
    call: Call,
    mapping: &MmapRaw,
    runs: &[Run],
    (start, len): (*mut u8, usize),
) -> bool {
    let base = mapping.as_mut_ptr().wrapping_offset(-runs[0].offset);
    let mut pieces = runs.iter().flat_map(|run| {
        let piece =
            |at| libc::iovec { iov_base: base.wrapping_offset(at).cast(), iov_len: run.len };
        run.offsets().map(piece)
    });
    let (process, mut done) = (std::process::id() as libc::pid_t, 0);
    let mut some = Vec::with_capacity(PIECES);
    while done < len {
        some.clear();
        some.extend(pieces.by_ref().take(PIECES));
        let part = some.iter().map(|piece| piece.iov_len).sum::<usize>().min(len - done);
        let packed = libc::iovec { iov_base: start.wrapping_add(done).cast(), iov_len: part };
        // SAFETY: the caller's promise, and there is no reference to the mapping.
        let copied = unsafe { call(process, some.as_ptr(), some.len() as _, &packed, 1, 0) };
        if part == 0 || copied != part as isize {
            return false;
        }
        done += part;
    }
    true
}
