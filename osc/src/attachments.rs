//! The memory of a dynamic window (MPI 4.1, 12.2.4).

use std::collections::BTreeMap;
use std::ops::Range;

use oxmpi_core::{ErrorKind, Result};

use crate::refuse;

/// The end of each region, by its start. A region of no bytes is known only by its address.
#[derive(Default)]
pub(crate) struct Attachments {
    regions: BTreeMap<isize, isize>,
    empty: Vec<isize>,
}

impl Attachments {
    pub fn attach(&mut self, start: isize, len: usize) -> Result<()> {
        let overlaps = |end| self.regions.range(..end).next_back().is_some_and(|it| *it.1 > start);
        match start.checked_add_unsigned(len) {
            _ if len == 0 => self.empty.push(start),
            Some(end) if !overlaps(end) => _ = self.regions.insert(start, end),
            _ => {
                let cause = format!("{len} bytes at {start:#x} overlap memory that is attached");
                return refuse(ErrorKind::Attachment, cause);
            }
        }
        Ok(())
    }

    pub fn detach(&mut self, start: isize) -> Result<()> {
        match self.empty.iter().position(|&it| it == start) {
            Some(index) => _ = self.empty.swap_remove(index),
            None if self.regions.remove(&start).is_some() => {}
            None => {
                return refuse(ErrorKind::Attachment, format!("nothing is attached at {start:#x}"));
            }
        }
        Ok(())
    }

    /// Whether every byte of `range` is attached.
    pub fn cover(&self, Range { mut start, end }: Range<isize>) -> bool {
        while start < end {
            match self.regions.range(..=start).next_back() {
                Some((_, &reach)) if reach > start => start = reach,
                _ => return false,
            }
        }
        true
    }
}
