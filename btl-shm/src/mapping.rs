//! Memory that processes share, and that goes with the last of them.
//!
//! It is a `memfd` where it can be. But that counts as a file against `ulimit -f`, and growing it past
//! the limit raises `SIGXFSZ`. System V memory has no such limit, but needs one IPC namespace.

use std::ffi::c_int;
use std::io;
use std::os::fd::OwnedFd;

use memmap2::{MmapOptions, MmapRaw};
use oxmpi_btl::Fault;
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::mm::Advice;
use rustix::process::{Resource, getrlimit};

use crate::failure::failure;

const OTHER_JOB: &str = "it was made for another job or version";

/// What another process needs to map the same memory.
pub(crate) enum Handle {
    Memfd(OwnedFd),
    /// In another IPC namespace the id names other memory, so a cookie follows the last byte.
    SystemV {
        id: c_int,
        cookie: u64,
    },
}

/// Shared memory, which starts on a page and is all zeros at first.
pub(crate) enum Mapping {
    Memfd(MmapRaw),
    SystemV(Attachment),
}

pub(crate) fn memfd_name(cookie: u64) -> String {
    format!("oxmpi-{cookie:x}")
}

impl Mapping {
    /// Makes `len` bytes, which take up memory only as they are touched. `cookie` tells them from others.
    pub(crate) fn create(len: usize, cookie: u64) -> Result<(Self, Handle), Fault> {
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < len as u64) {
            let (attachment, id) = Attachment::create(len, cookie).map_err(|cause| {
                let remedy = "raise `ulimit -f`, or kernel.shmmax, shmall and shmmni";
                let what = format!("get {len} bytes of System V memory");
                failure(&what, format!("{cause}: {remedy}"))
            })?;
            return Ok((Self::SystemV(attachment).undumped(len), Handle::SystemV { id, cookie }));
        }
        let handle = memfd_create(memfd_name(cookie), MemfdFlags::CLOEXEC)
            .and_then(|file| ftruncate(&file, len as u64).map(|()| Handle::Memfd(file)))
            .map_err(|cause| failure("make a memfd", cause))?;
        Ok((Self::open(&handle, len)?, handle))
    }

    /// Maps memory that was [created](Self::create) with the same `len`.
    pub(crate) fn open(handle: &Handle, len: usize) -> Result<Self, Fault> {
        let mapping = match *handle {
            Handle::Memfd(ref file) => {
                if !rustix::fs::fstat(file).is_ok_and(|stat| stat.st_size as usize == len) {
                    return Err(failure("use the node's segment", OTHER_JOB));
                }
                let map = MmapOptions::new().len(len).map_raw(file);
                Self::Memfd(map.map_err(|cause| failure(&format!("map {len} bytes"), cause))?)
            }
            Handle::SystemV { id, cookie } => {
                Self::SystemV(Attachment::open(id, len, cookie).map_err(|cause| {
                    let remedy = format!(
                        "run the node's ranks in one IPC namespace, or raise `ulimit -f` to {} KiB",
                        len.div_ceil(1024)
                    );
                    failure("attach the node's System V memory", format!("{cause}: {remedy}"))
                })?)
            }
        };
        Ok(mapping.undumped(len))
    }

    #[inline]
    pub(crate) fn start(&self) -> *mut u8 {
        match self {
            Self::Memfd(map) => map.as_mut_ptr(),
            Self::SystemV(attachment) => attachment.0,
        }
    }

    /// Keeps it out of core dumps, which would make every page real.
    fn undumped(self, len: usize) -> Self {
        // SAFETY: the advice changes no byte. A refusal only makes core dumps larger.
        let _ = unsafe { rustix::mm::madvise(self.start().cast(), len, Advice::LinuxDontDump) };
        self
    }
}

/// A System V segment that this process has attached.
pub(crate) struct Attachment(*mut u8);

// SAFETY: any thread may use or detach the memory.
unsafe impl Send for Attachment {}

impl Attachment {
    fn create(len: usize, cookie: u64) -> io::Result<(Self, c_int)> {
        let flags = libc::SHM_NORESERVE | 0o600;
        // SAFETY: the call takes no pointer.
        let id = check(unsafe { libc::shmget(libc::IPC_PRIVATE, len + size_of::<u64>(), flags) })?;
        let attachment = Self::attach(id);
        // It now goes with its last user, even after a crash. Linux still lets others attach it.
        // SAFETY: this command takes no buffer.
        check(unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) })?;
        let attachment = attachment?;
        // SAFETY: the segment has room for it, and no other process knows of the segment yet.
        unsafe { attachment.0.add(len).cast::<u64>().write_unaligned(cookie) };
        Ok((attachment, id))
    }

    fn open(id: c_int, len: usize, cookie: u64) -> io::Result<Self> {
        let attachment = Self::attach(id)?;
        // SAFETY: zeros are a valid `shmid_ds`, which is what the kernel writes.
        let size = unsafe {
            let mut stat: libc::shmid_ds = std::mem::zeroed();
            check(libc::shmctl(id, libc::IPC_STAT, &mut stat))?;
            stat.shm_segsz
        };
        // SAFETY: it is read only if the segment has room for it.
        let is_ours = size == len + size_of::<u64>()
            && unsafe { attachment.0.add(len).cast::<u64>().read_unaligned() } == cookie;
        if is_ours { Ok(attachment) } else { Err(io::Error::other(OTHER_JOB)) }
    }

    fn attach(id: c_int) -> io::Result<Self> {
        // SAFETY: the kernel chooses an unused address.
        let start = unsafe { libc::shmat(id, std::ptr::null(), 0) };
        if start.addr() == usize::MAX {
            return Err(io::Error::last_os_error());
        }
        Ok(Self(start.cast()))
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        // SAFETY: the address came from `shmat`, and nothing outlives its owner's use of it.
        unsafe { libc::shmdt(self.0.cast()) };
    }
}

fn check(status: c_int) -> io::Result<c_int> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn system_v_memory_is_shared_checked_and_gone_with_its_last_user() {
        const LEN: usize = 1 << 20;
        let (first, id) = Attachment::create(LEN, 7).unwrap();
        let second = Mapping::open(&Handle::SystemV { id, cookie: 7 }, LEN).unwrap();
        // SAFETY: both are `LEN` bytes that only this test uses.
        unsafe {
            first.0.add(LEN - 1).write_volatile(42);
            assert_eq!(second.start().add(LEN - 1).read_volatile(), 42);
        }
        for (cookie, len) in [(8, LEN), (7, 2 * LEN)] {
            let fault = Mapping::open(&Handle::SystemV { id, cookie }, len).err().unwrap();
            assert!(fault.to_string().contains("IPC namespace"), "{fault}");
        }
        drop((first, second));
        assert!(Attachment::attach(id).is_err());
    }
}
