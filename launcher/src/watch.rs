//! What the command line asks `mpirun` to watch for.

use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub stats: bool,
    pub trace: Option<PathBuf>,
    pub deadlock_check: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { stats: false, trace: None, deadlock_check: true }
    }
}
