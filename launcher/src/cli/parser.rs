//! The words that are left of a command line, and what has been made of the others.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::options::{Options, Request, Section};
use super::values;
use crate::error::Result;
use crate::limits;

#[derive(Default)]
pub struct Parser {
    pub words: VecDeque<OsString>,
    /// What followed the `=` in the flag that is being read.
    pub attached: Option<OsString>,
    pub options: Options,
    pub section: Section,
    /// A request that makes the rest of the line needless.
    pub answer: Option<Request>,
    pub config_file: Option<PathBuf>,
}

impl Parser {
    pub fn value(&mut self) -> Result<OsString> {
        self.attached.take().or_else(|| self.words.pop_front()).ok_or("a value must follow".into())
    }

    pub fn text(&mut self) -> Result<String> {
        Ok(self.value()?.to_string_lossy().trim().to_owned())
    }

    pub fn path(&mut self) -> Result<PathBuf> {
        let path = self.value()?;
        if path.is_empty() { Err("the path is empty".into()) } else { Ok(path.into()) }
    }

    pub fn count(&mut self) -> Result<Option<u32>> {
        limits::count(&self.text()?).map(Some)
    }

    pub fn seconds(&mut self) -> Result<Option<Duration>> {
        values::seconds(&self.text()?).map(Some)
    }

    /// Reads `NAME=VALUE`, or `NAME` and then `VALUE`.
    pub fn variable(&mut self) -> Result<(OsString, OsString)> {
        let word = self.value()?;
        let (name, value) = values::variable(&word)?;
        Ok((name, value.map_or_else(|| self.value(), Ok)?))
    }
}
