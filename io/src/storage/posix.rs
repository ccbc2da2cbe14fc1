//! Files as Linux has them.

use std::io::{Error, ErrorKind, Result};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, IntoRawFd, OwnedFd};
use std::path::Path;

use oxmpi_btl::{RawBytes, RawBytesMut};
use oxmpi_datatype::Run;
use rustix::fs::{self, Advice, AtFlags, FallocateFlags, FileType, Mode, OFlags, StatxFlags};
use rustix::io::Errno;

use super::interface::{Facts, FileSystem, Kind, Lock, Storage};
use super::mapped;
use crate::mode::AccessMode;

/// The `f_type` of ext2 to ext4, XFS, Btrfs, F2FS, tmpfs and overlayfs.
const LOCAL: [u32; 6] = [0xEF53, 0x5846_5342, 0x9123_683E, 0xF2F5_2010, 0x0102_1994, 0x794C_7630];
const NFS: u32 = 0x6969;
/// That of Lustre and of GPFS.
const PARALLEL: [u32; 2] = [0x0BD0_0BD0, 0x4750_4653];

/// The operating system's files.
pub struct Posix;

struct Descriptor {
    fd: OwnedFd,
    is_mappable: bool,
    is_nfs: bool,
}

impl FileSystem for Posix {
    fn open(
        &self,
        path: &Path,
        mode: AccessMode,
        permissions: u32,
    ) -> Result<(Box<dyn Storage>, Facts)> {
        let (fd, is_readable) = match open(path, mode, permissions) {
            // An NFS client remembers that a name was missing until it sees its directory change.
            Err(Errno::NOENT) if refresh_directory(path) => open(path, mode, permissions),
            opened => opened,
        }?;
        let fd = above_standard_streams(fd)?;
        let file = std::fs::File::from(fd);
        let (facts, is_nfs) = describe(&file)?;
        if is_nfs && !mode.contains(AccessMode::READ_ONLY) {
            // A caching client widens a write to its whole page, with stale copies of what other
            // clients wrote. Direct I/O sends the given bytes, at any alignment (nfs(5), open(2)).
            fs::fcntl_setfl(&file, OFlags::DIRECT)?;
        }
        let is_mappable = is_readable && facts.kind == Kind::Local;
        Ok((Box::new(Descriptor { fd: file.into(), is_mappable, is_nfs }), facts))
    }

    fn delete(&self, path: &Path) -> Result<()> {
        std::fs::remove_file(path)
    }
}

/// Also says whether the descriptor can read, as one that is mapped must.
fn open(path: &Path, mode: AccessMode, permissions: u32) -> rustix::io::Result<(OwnedFd, bool)> {
    let mut flags = OFlags::CLOEXEC | OFlags::NOCTTY;
    flags.set(OFlags::CREATE, mode.contains(AccessMode::CREATE));
    flags.set(OFlags::EXCL, mode.contains(AccessMode::CREATE | AccessMode::EXCLUSIVE));
    let open = |direction| {
        rustix::io::retry_on_intr(|| fs::open(path, flags | direction, Mode::from(permissions)))
    };
    match open(if mode.contains(AccessMode::READ_ONLY) { OFlags::RDONLY } else { OFlags::RDWR }) {
        Err(Errno::ACCESS) if mode.contains(AccessMode::WRITE_ONLY) => {
            Ok((open(OFlags::WRONLY)?, false))
        }
        opened => Ok((opened?, true)),
    }
}

/// A file that took the number of a closed standard stream would get what the program prints.
fn above_standard_streams(fd: OwnedFd) -> Result<OwnedFd> {
    Ok(if fd.as_raw_fd() > 2 { fd } else { rustix::io::fcntl_dupfd_cloexec(fd, 3)? })
}

fn refresh_directory(path: &Path) -> bool {
    let parent = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::File::open(parent).is_ok()
}

/// Also says whether the file is on NFS.
fn describe(file: &std::fs::File) -> Result<(Facts, bool)> {
    use std::os::unix::fs::MetadataExt;
    let status = file.metadata()?;
    if status.is_dir() {
        return Err(Errno::ISDIR.into());
    }
    let magic = if status.is_file() { fs::fstatfs(file)?.f_type as u32 } else { 0 };
    let kind = match magic {
        _ if LOCAL.contains(&magic) => Kind::Local,
        _ if magic == NFS || PARALLEL.contains(&magic) => Kind::Remote,
        _ => Kind::Unknown,
    };
    let birth = status.created().ok().and_then(|it| it.duration_since(std::time::UNIX_EPOCH).ok());
    let facts = Facts {
        kind,
        device: status.dev(),
        inode: status.ino(),
        birth: birth.unwrap_or_default().as_nanos() as u64,
        size: status.len(),
        block: status.blksize() as usize,
    };
    Ok((facts, magic == NFS))
}

fn count_or_error(result: isize) -> Result<usize> {
    usize::try_from(result).map_err(|_| Error::last_os_error())
}

impl Storage for Descriptor {
    fn read_at(&self, offset: u64, mut room: RawBytesMut<'_>) -> Result<usize> {
        let (fd, start) = (self.fd.as_raw_fd(), room.as_mut_ptr().cast());
        // SAFETY: the room is writable.
        count_or_error(unsafe { libc::pread(fd, start, room.len(), offset as i64) })
    }

    fn write_at(&self, offset: u64, data: RawBytes<'_>) -> Result<usize> {
        let (fd, start) = (self.fd.as_raw_fd(), data.as_ptr().cast());
        // SAFETY: the data is readable.
        count_or_error(unsafe { libc::pwrite(fd, start, data.len(), offset as i64) })
    }

    fn scatter(&self, runs: &[Run], data: RawBytes<'_>) -> bool {
        let Some(end) = runs.last().map(Run::end).filter(|_| self.is_mappable) else {
            return false;
        };
        // A mapping cannot extend the file, and truncating could cut off what another rank wrote.
        let extend = || {
            let last = data.split_at(data.len() - 1).map(|(_, last)| last);
            last.is_some_and(|last| matches!(self.write_at(end as u64 - 1, last), Ok(1)))
        };
        (self.size().is_ok_and(|size| size >= end as u64) || extend())
            && mapped::scatter(self.fd.as_fd(), runs, data)
    }

    fn gather(&self, runs: &[Run], room: RawBytesMut<'_>) -> bool {
        // A mapping has zeros from the end of the file to that of its page.
        let is_within = |last: &Run| self.size().is_ok_and(|size| size >= last.end() as u64);
        self.is_mappable
            && runs.last().is_some_and(is_within)
            && mapped::gather(self.fd.as_fd(), runs, room)
    }

    fn size(&self) -> Result<u64> {
        if self.is_nfs {
            let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
            match fs::statx(&self.fd, c"", flags, StatxFlags::SIZE) {
                Err(Errno::NOSYS) => {}
                status => return Ok(status?.stx_size),
            }
        }
        Ok(fs::fstat(&self.fd)?.st_size as u64)
    }

    fn set_size(&self, size: u64) -> Result<()> {
        match fs::ftruncate(&self.fd, size) {
            // A device such as /dev/null has no size to set.
            Err(Errno::INVAL) if !self.is_regular()? => Ok(()),
            result => Ok(result?),
        }
    }

    fn allocate(&self, size: u64) -> Result<()> {
        fs::fallocate(&self.fd, FallocateFlags::empty(), 0, size).map_err(|cause| match cause {
            Errno::OPNOTSUPP | Errno::NODEV => ErrorKind::Unsupported.into(),
            cause => cause.into(),
        })
    }

    fn flush(&self) -> Result<()> {
        match fs::fdatasync(&self.fd) {
            Err(Errno::INVAL) if !self.is_regular()? => Ok(()),
            result => Ok(result?),
        }
    }

    fn revalidate(&self) -> Result<()> {
        if self.is_nfs {
            self.size()?;
            fs::fadvise(&self.fd, 0, None, Advice::DontNeed)?;
        }
        Ok(())
    }

    fn lock(&self, range: Range<u64>, lock: Lock) -> Result<()> {
        let request = libc::flock {
            l_type: match lock {
                Lock::Read => libc::F_RDLCK,
                Lock::Write => libc::F_WRLCK,
                Lock::Unlocked => libc::F_UNLCK,
            } as _,
            l_whence: libc::SEEK_SET as _,
            l_start: range.start as i64,
            l_len: (range.end - range.start) as i64,
            l_pid: 0,
        };
        // A lock of the process would be lost when it closed any other descriptor of the file.
        // SAFETY: this command takes a `flock`.
        let result = unsafe { libc::fcntl(self.fd.as_raw_fd(), libc::F_OFD_SETLKW, &request) };
        count_or_error(result as isize).map(drop)
    }

    fn close(self: Box<Self>) -> Result<()> {
        // SAFETY: the descriptor is ours, and is not used again.
        count_or_error(unsafe { libc::close(self.fd.into_raw_fd()) } as isize).map(drop)
    }
}

impl Descriptor {
    fn is_regular(&self) -> Result<bool> {
        Ok(FileType::from_raw_mode(fs::fstat(&self.fd)?.st_mode).is_file())
    }
}
