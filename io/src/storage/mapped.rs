//! Writing many short pieces of a local file with a few system calls, and nothing between them.
//!
//! The range is mapped, and the kernel copies the pieces into it. A store of our own would raise
//! `SIGBUS` if the disk were full or the file were cut meanwhile. The kernel's copy just falls short,
//! and the caller's plain writes then learn the cause.

use std::os::fd::BorrowedFd;

use memmap2::{Advice, MmapOptions};
use oxmpi_btl::RawBytes;
use oxmpi_datatype::Run;

/// The most pieces that one system call takes: `IOV_MAX`.
const PIECES: usize = 1024;

/// Says whether all of `data` was written to the ascending `runs`, which lie within the file.
pub(super) fn scatter(fd: BorrowedFd<'_>, runs: &[Run], data: RawBytes<'_>) -> bool {
    let (Some(first), Some(last)) = (runs.first(), runs.last()) else { return false };
    let len = (last.end() - first.offset) as usize;
    let Ok(mapping) = MmapOptions::new().offset(first.offset as u64).len(len).map_raw(&fd) else {
        return false;
    };
    // It only saves a fault for each page, and kernels before 5.14 lack it.
    let _ = mapping.advise(Advice::PopulateWrite);
    let base = mapping.as_mut_ptr().wrapping_offset(-first.offset);
    let mut pieces = runs.iter().flat_map(|run| {
        let piece =
            |at| libc::iovec { iov_base: base.wrapping_offset(at).cast(), iov_len: run.len };
        run.offsets().map(piece)
    });
    let (process, mut rest) = (std::process::id() as libc::pid_t, data);
    let mut targets = Vec::with_capacity(PIECES);
    loop {
        targets.clear();
        targets.extend(pieces.by_ref().take(PIECES));
        let len = targets.iter().map(|piece| piece.iov_len).sum();
        let Some((now, later)) = rest.split_at(len).filter(|_| len > 0) else { return len == 0 };
        let source = libc::iovec { iov_base: now.as_ptr().cast_mut().cast(), iov_len: len };
        // SAFETY: ascending runs lie within the mapping, to which there is no reference.
        let copied = unsafe {
            libc::process_vm_readv(process, targets.as_ptr(), targets.len() as _, &source, 1, 0)
        };
        if copied != len as isize {
            return false;
        }
        rest = later;
    }
}
