//! Cutting an operation into commands of bounded size.

use oxmpi_datatype::{Datatype, Run};

use crate::wire::{Action, Command};

/// A command takes no more runs than this, but to end on a whole element.
const RUNS: usize = 512;

/// What is left of an operation.
pub(crate) struct Fragments<'a> {
    action: Action,
    /// The target's datatype, and where in the window its base is.
    datatype: &'a Datatype,
    base: isize,
    /// Where its bytes start, if they are one run.
    start: Option<isize>,
    len: usize,
    done: usize,
    longest: usize,
    element: usize,
    runs: Vec<Run>,
}

impl<'a> Fragments<'a> {
    /// The first `len` packed bytes of `count` elements, in commands of about `longest` in a batch.
    #[inline]
    pub fn new(
        action: Action,
        (base, count, datatype): (isize, usize, &'a Datatype),
        len: usize,
        longest: usize,
    ) -> Self {
        let (longest, element) = match action {
            Action::SeparatePut | Action::SeparateGet | Action::CompareAndSwap => (len, 1),
            Action::Put | Action::Get => (longest, 1),
            Action::Accumulate(it) | Action::GetAccumulate(it) => (it.whole(longest), it.whole(1)),
        };
        let start = datatype.contiguous_at(count).map(|offset| base + offset);
        Self { action, datatype, base, start, len, done: 0, longest, element, runs: Vec::new() }
    }

    #[inline]
    pub fn are_done(&self) -> bool {
        self.done == self.len
    }

    /// The next command, and how many packed bytes come before it.
    #[inline]
    pub fn advance(&mut self) -> (Command<'_>, usize) {
        let (offset, most) = (self.done, self.longest.min(self.len - self.done));
        self.runs.clear();
        let extent = if let Some(start) = self.start {
            self.done += most;
            if most < self.len {
                self.runs.push(Run::block(start + offset as isize, most));
            }
            // So that a target refuses all fragments, or none.
            start..start + self.len as isize
        } else {
            while self.done < offset + most
                && (self.runs.len() < RUNS || !self.done.is_multiple_of(self.element))
            {
                let run = self.datatype.run_at(self.done, offset + most - self.done);
                self.runs.push(Run { offset: self.base + run.offset, ..run });
                self.done += run.size();
            }
            0..0
        };
        (Command { action: self.action, len: self.done - offset, extent, runs: &self.runs }, offset)
    }
}
