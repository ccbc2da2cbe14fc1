//! A file in memory, whose calls are short, interrupted or refused as a seed decides.

use std::io::{Error, ErrorKind, Result};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use oxmpi_btl::{RawBytes, RawBytesMut};
use oxmpi_core::{Buffer, Comm, Info};
use oxmpi_datatype::{Datatype, Run};
use oxmpi_io::storage::{Facts, FileSystem, Kind, Lock, Storage};
use oxmpi_io::{Access, AccessMode, Direction, File, Position, Workspace};
use oxmpi_tuning::io::Io;

#[derive(Clone)]
pub struct Disk(Arc<Mutex<State>>);

pub struct State {
    pub bytes: Vec<u8>,
    /// Which of them have been written since it was made.
    pub is_written: Vec<bool>,
    pub writes: usize,
    /// The bytes that can still be written.
    pub space: usize,
    pub fails_flush: bool,
    /// Decides which calls are short or interrupted, if any are.
    pub random: Option<fastrand::Rng>,
}

impl Disk {
    pub fn new(bytes: Vec<u8>, seed: u64) -> Self {
        let (is_written, random) = (vec![false; bytes.len()], Some(fastrand::Rng::with_seed(seed)));
        let (writes, space, fails_flush) = (0, usize::MAX, false);
        Self(Arc::new(Mutex::new(State { bytes, is_written, writes, space, fails_flush, random })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Opens it on every rank, with these hints.
    pub async fn open_on(&self, comm: &Comm, hints: &[(&str, String)]) -> File {
        // A thread would be outside the simulation.
        let tuning = Io { inline_limit: usize::MAX, local_gap: 16, ..Io::default() };
        let workspace = Workspace::over(comm.runtime(), Box::new(self.clone()), tuning);
        let mut info = Info::new();
        hints.iter().for_each(|(key, value)| info.set(key, value).unwrap());
        File::open(&workspace, comm, "data".as_ref(), AccessMode::READ_WRITE, &info).await.unwrap()
    }
}

/// An access to `count` elements of `datatype` in `memory`.
pub fn access<'a>(
    direction: Direction,
    (position, is_collective): (Position, bool),
    (memory, count, datatype): (&mut [u8], usize, &'a Datatype),
) -> Access<'a> {
    let data = Buffer { base: memory.as_mut_ptr(), count, datatype };
    Access { direction, position, is_collective, data, datatype_handle: 0 }
}

impl State {
    /// How much of `len` bytes this call moves.
    fn share_of(&mut self, len: usize) -> Result<usize> {
        let Some(random) = self.random.as_mut().filter(|_| len > 0) else { return Ok(len) };
        match random.u8(..8) {
            0 => Err(ErrorKind::Interrupted.into()),
            1 | 2 => Ok(random.usize(1..=len)),
            _ => Ok(len),
        }
    }

    fn resize(&mut self, len: usize) {
        self.bytes.resize(len, 0);
        self.is_written.resize(len, false);
    }
}

impl FileSystem for Disk {
    fn open(&self, _: &Path, _: AccessMode, _: u32) -> Result<(Box<dyn Storage>, Facts)> {
        let size = self.size()?;
        let facts = Facts { kind: Kind::Local, device: 1, inode: 1, birth: 1, size, block: 8 };
        Ok((Box::new(self.clone()), facts))
    }

    fn delete(&self, _: &Path) -> Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}

impl Storage for Disk {
    fn read_at(&self, offset: u64, mut room: RawBytesMut<'_>) -> Result<usize> {
        let mut state = self.state();
        let start = state.bytes.len().min(offset as usize);
        let available = state.bytes.len() - start;
        let len = state.share_of(room.len().min(available))?;
        room.put(state.bytes[start..start + len].into());
        Ok(len)
    }

    fn write_at(&self, offset: u64, data: RawBytes<'_>) -> Result<usize> {
        let mut state = self.state();
        let len = state.share_of(data.len())?.min(state.space);
        if len == 0 {
            return Err(ErrorKind::StorageFull.into());
        }
        let place = offset as usize..offset as usize + len;
        let size = state.bytes.len().max(place.end);
        state.resize(size);
        // SAFETY: these tests write only bytes that they have initialised.
        let data = unsafe { std::slice::from_raw_parts(data.as_ptr(), len) };
        state.bytes[place.clone()].copy_from_slice(data);
        state.is_written[place].fill(true);
        (state.space, state.writes) = (state.space - len, state.writes + 1);
        Ok(len)
    }

    fn scatter(&self, _: &[Run], _: RawBytes<'_>) -> bool {
        false
    }

    fn size(&self) -> Result<u64> {
        Ok(self.state().bytes.len() as u64)
    }

    fn set_size(&self, size: u64) -> Result<()> {
        self.state().resize(size as usize);
        Ok(())
    }

    fn allocate(&self, _: u64) -> Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    /// Like Linux, it reports a failed write-back once.
    fn flush(&self) -> Result<()> {
        match std::mem::take(&mut self.state().fails_flush) {
            true => Err(Error::other("the device has failed")),
            false => Ok(()),
        }
    }

    fn revalidate(&self) -> Result<()> {
        Ok(())
    }

    fn lock(&self, _: Range<u64>, _: Lock) -> Result<()> {
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
