//! What a file is kept in: the system calls that everything else is built on.

mod interface;
mod mapped;
mod posix;

pub use interface::{Facts, FileSystem, Kind, Lock, Storage};
pub use posix::Posix;
