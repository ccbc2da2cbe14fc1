//! The traits of a file system and of an open file.

use std::io::Result;
use std::ops::Range;
use std::path::Path;

use oxmpi_btl::{RawBytes, RawBytesMut};
use oxmpi_datatype::Run;

use crate::mode::AccessMode;

/// Where files are found by name.
pub trait FileSystem: Send + Sync {
    /// Opens a file, or creates one with these `permissions` if `mode` says so.
    fn open(
        &self,
        path: &Path,
        mode: AccessMode,
        permissions: u32,
    ) -> Result<(Box<dyn Storage>, Facts)>;

    /// Removes a file's name.
    fn delete(&self, path: &Path) -> Result<()>;
}

/// The kinds of file system that are treated differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One kernel's page cache serves all its users, and reserves space when data is written.
    Local,
    /// NFS or a parallel file system, whose inode numbers are the same on all clients.
    Remote,
    /// Nothing is assumed beyond POSIX.
    Unknown,
}

/// A file as it was when it was opened.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    /// Its file system's kind.
    pub kind: Kind,
    /// Its file system's number on this node.
    pub device: u64,
    /// Its number there.
    pub inode: u64,
    /// When it was made, in nanoseconds, or 0.
    pub birth: u64,
    /// Its length.
    pub size: u64,
    /// The unit in which it is best written: a block or a stripe.
    pub block: usize,
}

/// The states of an advisory lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are fcntl's")]
pub enum Lock {
    Read,
    Write,
    Unlocked,
}

/// An open file. Any call may fail with `Interrupted`, and is then repeated.
pub trait Storage: Send + Sync {
    /// Fills some of `room`, and says how much: 0 only at the end of the file.
    fn read_at(&self, offset: u64, room: RawBytesMut<'_>) -> Result<usize>;

    /// Writes some of `data`, and says how much.
    fn write_at(&self, offset: u64, data: RawBytes<'_>) -> Result<usize>;

    /// Writes `data` to ascending `runs` that lie close together, and nothing between them, if it has
    /// a faster way than one write for each. Says whether all was written.
    fn scatter(&self, runs: &[Run], data: RawBytes<'_>) -> bool;

    /// The reverse of [`scatter`](Self::scatter), if that is faster than reading the gaps too. Says whether
    /// all of `room` was filled.
    fn gather(&self, _runs: &[Run], _room: RawBytesMut<'_>) -> bool {
        false
    }

    /// The length, as the storage has it now.
    fn size(&self) -> Result<u64>;

    /// Cuts the file, or extends it with zeros.
    fn set_size(&self, size: u64) -> Result<()>;

    /// Reserves space for the first `size` bytes. It may fail with `Unsupported`.
    fn allocate(&self, size: u64) -> Result<()>;

    /// Waits until what was written is on the device.
    fn flush(&self) -> Result<()>;

    /// Forgets what is cached of the file, if other nodes' writes would not show otherwise.
    fn revalidate(&self) -> Result<()>;

    /// Waits for a lock on `range`, which belongs to this open file, or releases it.
    fn lock(&self, range: Range<u64>, lock: Lock) -> Result<()>;

    /// Closes it. It is not repeated.
    fn close(self: Box<Self>) -> Result<()>;
}
