//! The benchmarks of all ranks' accesses to one file.

use oxmpi::{AccessMode, Communicator, Datatype, File, Representation, Result};

use crate::benchmark::Benchmark::{self, *};
use crate::case::Case;
use crate::options::Options;
use crate::payload::{Payload, count_wrong, fill, pattern};

pub struct FileAccess<'u> {
    kind: Benchmark,
    rank: usize,
    syncs: bool,
    file: File<'u, u8>,
    data: Payload<u8>,
}

impl<'u> FileAccess<'u> {
    pub fn new(options: &Options, world: &Communicator<'u>, size: usize) -> Result<Self> {
        let (kind, rank) = (options.benchmark, world.rank());
        let is_interleaved = matches!(kind, FileWriteAll | FileReadAll);
        let piece = if is_interleaved { options.piece.min(size) } else { size }.max(1);
        let tile = Datatype::element().contiguous(piece)?.resized(piece * world.size())?;
        // Exclusive, so that no file of the user's is overwritten and then deleted.
        let mode = AccessMode::CREATE | AccessMode::EXCLUSIVE | AccessMode::DELETE_ON_CLOSE;
        let file = world.open::<u8>(&options.file, mode | AccessMode::READ_WRITE)?;
        let mut file = file.view((rank * piece) as u64, &tile, Representation::Native)?;
        let data = Payload::new(size);
        file.write_all(0, &*data)?;
        Ok(Self { kind, rank, syncs: options.fsync, file, data })
    }

    fn is_reading(&self) -> bool {
        matches!(self.kind, FileRead | FileReadAll)
    }

    pub fn close(self) -> Result<()> {
        self.file.close()
    }
}

impl Case for FileAccess<'_> {
    fn step(&mut self, _: &Communicator<'_>) -> Result<()> {
        match self.kind {
            FileRead => self.file.read(0, &mut *self.data).map(drop),
            FileReadAll => self.file.read_all(0, &mut *self.data).map(drop),
            FileWriteAll => self.file.write_all(0, &*self.data),
            _ => self.file.write(0, &*self.data),
        }?;
        if self.syncs && !self.is_reading() { self.file.sync() } else { Ok(()) }
    }

    fn prepare(&mut self, round: usize) -> Result<()> {
        fill(&mut self.data, pattern(self.rank, round));
        if self.is_reading() {
            self.file.write(0, &*self.data)?;
            self.data.fill(0);
        }
        self.file.sync()
    }

    fn count_wrong(&mut self, round: usize) -> Result<usize> {
        if !self.is_reading() {
            self.file.sync()?;
            self.data.fill(0);
            self.file.read(0, &mut *self.data)?;
        }
        Ok(count_wrong(&self.data, pattern(self.rank, round)))
    }
}
