//! Access modes (MPI 4.1, 14.2.1).

use oxmpi_core::{ErrorKind, Result};

use crate::error::refuse;

bitflags::bitflags! {
    /// How a file is opened: one of the first three, and any of the rest, joined with `|`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct AccessMode: u32 {
        /// For reading only.
        const READ_ONLY = 1 << 0;
        /// For writing only.
        const WRITE_ONLY = 1 << 1;
        /// For reading and writing.
        const READ_WRITE = 1 << 2;
        /// Creates the file if there is none. One that exists keeps its contents.
        const CREATE = 1 << 3;
        /// With `CREATE`, fails if the file exists.
        const EXCLUSIVE = 1 << 4;
        /// Deletes the file when it is closed.
        const DELETE_ON_CLOSE = 1 << 5;
        /// Promises that nothing else opens the file meanwhile.
        const UNIQUE_OPEN = 1 << 6;
        /// Starts all file pointers at the end.
        const APPEND = 1 << 7;
        /// Allows access only through the shared file pointer.
        const SEQUENTIAL = 1 << 8;
    }
}

impl AccessMode {
    pub(crate) fn check(self) -> Result<()> {
        let directions = self & (Self::READ_ONLY | Self::WRITE_ONLY | Self::READ_WRITE);
        let cause = if directions.bits().count_ones() != 1 {
            "the access mode must have just one of read-only, write-only and read-write"
        } else if self.contains(Self::READ_ONLY) && self.intersects(Self::CREATE | Self::EXCLUSIVE)
        {
            "a file that is opened read-only cannot be created"
        } else if self.contains(Self::READ_WRITE | Self::SEQUENTIAL) {
            "a sequential file is either read or written"
        } else {
            return Ok(());
        };
        refuse(ErrorKind::AccessMode, cause)
    }
}
