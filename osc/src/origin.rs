//! All of a rank's links on one window.

use std::collections::BTreeMap;
use std::task::Context;

use oxmpi_core::{Comm, Result};
use oxmpi_tuning::osc::OneSided;

use crate::link::{Link, not_attached};
use crate::wire::Flags;

/// With no more links than this, idle ones keep their buffers.
const KEPT: usize = 32;

pub(crate) struct Origin {
    pub links: BTreeMap<usize, Link>,
    /// The targets that have commands unsent, or requests outstanding.
    listed: Vec<usize>,
    /// Whether the window's task has been woken for them, and has yet to run.
    is_task_due: bool,
    /// The targets that an `MPI_Win_lock_all` has asked for their locks so far.
    pub locked: Vec<usize>,
    /// The number of the last batch, to any target.
    pub serial: u64,
    tuning: OneSided,
}

/// What a rank waits for, of the operations that it has issued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// That their buffers can be used again.
    Local,
    /// That they have taken effect at their targets.
    Remote,
}

impl Origin {
    pub fn new(tuning: OneSided) -> Self {
        let (links, listed, is_task_due, locked, serial) = Default::default();
        Self { links, listed, is_task_due, locked, serial, tuning }
    }

    #[inline]
    pub fn link(&mut self, target: usize) -> &mut Link {
        self.links.entry(target).or_default()
    }

    /// Sends a link's batch if it is full or `is_urgent`. Says whether the window's task must be woken,
    /// to send it should no flush come first.
    #[inline]
    pub fn send_or_list(&mut self, comm: &Comm, target: usize, is_urgent: bool) -> bool {
        let link = self.links.entry(target).or_default();
        if is_urgent || link.is_full(&self.tuning) {
            self.serial += 1;
            link.send((comm, target), self.serial, &self.tuning);
        }
        if !link.has_commands() && link.requests == 0 {
            return false;
        }
        if !std::mem::replace(&mut link.is_listed, true) {
            self.listed.push(target);
        }
        !std::mem::replace(&mut self.is_task_due, true)
    }

    /// Whether `target` is so far behind that further operations should wait.
    #[inline]
    pub fn is_congested(&mut self, comm: &Comm, target: usize) -> bool {
        let limit = self.tuning.unacknowledged;
        self.links.get_mut(&target).filter(|link| link.unacknowledged > limit).is_some_and(|link| {
            link.reap((comm, target), None);
            link.unacknowledged > limit
        })
    }

    /// Sends whatever a `completion` needs, with these `flags`. Says whether [`has_ended`](Self::has_ended)
    /// has anything to do.
    pub fn send(
        &mut self,
        comm: &Comm,
        target: usize,
        flags: Flags,
        completion: Completion,
    ) -> bool {
        if flags.is_empty() && !self.links.contains_key(&target) {
            return false;
        }
        let is_kept = self.links.len() < KEPT;
        let link = self.links.entry(target).or_default();
        link.flags |= flags;
        if completion == Completion::Remote
            && (link.has_commands() || !link.flags.is_empty() || link.is_dirty)
        {
            link.flags |= Flags::REPLY;
        }
        if link.has_commands() || !link.flags.is_empty() {
            self.serial += 1;
            link.send((comm, target), self.serial, &self.tuning);
        }
        link.awaits(self.serial) || link.is_sending() || link.was_refused || !is_kept
    }

    /// Whether the batches to `target`, up to `serial`, have their replies. It fails once for any
    /// number of commands that were refused.
    pub fn has_ended(&mut self, comm: &Comm, target: usize, serial: u64) -> Option<Result<()>> {
        let Some(link) = self.links.get_mut(&target) else { return Some(Ok(())) };
        link.reap((comm, target), None);
        if link.awaits(serial) {
            return None;
        }
        let was_refused = std::mem::take(&mut link.was_refused);
        if link.is_idle() && self.links.len() > KEPT {
            self.links.remove(&target);
        }
        Some(if was_refused { Err(not_attached(comm, target)) } else { Ok(()) })
    }

    /// The task's part: sends the commands that wait, and completes requests.
    pub fn attend(&mut self, comm: &Comm, context: &Context<'_>) {
        self.is_task_due = false;
        let Self { links, listed, serial, tuning, .. } = self;
        listed.retain(|&target| {
            let Some(link) = links.get_mut(&target) else { return false };
            if link.has_commands() {
                *serial += 1;
                link.send((comm, target), *serial, tuning);
            }
            if link.requests > 0 {
                link.reap((comm, target), Some(context));
            }
            link.is_listed = link.requests > 0;
            link.is_listed
        });
    }
}
