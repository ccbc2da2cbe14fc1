//! The seam between the head's main loop and whatever looks into a running job.

use std::path::PathBuf;
use std::time::Instant;

use crate::Result;
use crate::diagnosis::Diagnosis;
use crate::head::Roster;
use crate::protocol::Variables;

/// What the command line asks for.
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

/// Asks ranks about themselves, and acts on their answers. No method may block.
pub trait Watcher {
    /// Variables that every rank gets.
    fn environment(&self) -> Variables {
        Variables::new()
    }

    /// When [`tick`](Self::tick) should next be called.
    fn deadline(&self) -> Option<Instant> {
        None
    }

    /// The deadline has passed, and the job is not ending.
    fn tick(&mut self, _roster: &mut Roster) {}

    /// `rank` has sent `bytes`, asked or not. All its reports come before its exit.
    fn report(&mut self, _roster: &mut Roster, _rank: u32, _bytes: Vec<u8>) {}

    /// The user wants the job's state, by Ctrl-\ or because `--timeout` has run out.
    fn describe(&mut self, _roster: &mut Roster) {}

    /// Whether a description is still to come. A job that is out of time waits briefly for it.
    fn is_describing(&self) -> bool {
        false
    }

    /// No rank is left. An error fails a job that had succeeded.
    fn finish(&mut self, _roster: &mut Roster) -> Result<()> {
        Ok(())
    }
}

/// The watcher for a job of `size` ranks.
pub fn start(options: &Options, size: u32) -> Result<Box<dyn Watcher>> {
    Ok(Box::new(Diagnosis::new(options, size)?))
}
