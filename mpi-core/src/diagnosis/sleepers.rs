//! The threads that have waited long enough to sleep, and what each waits for.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use oxmpi_btl::Rank;
use oxmpi_pml::{Id, Label};
use slab::Slab;

use super::attendant;
use crate::runtime::{Awaited, Waiting};
use crate::{Request, Runtime};

/// An [`Awaited`] that another thread can read.
#[derive(Clone)]
pub(super) enum Want {
    Operations(Vec<Id>),
    Context(u64),
    Requests(Vec<Request>),
    Probe(Rank, Label),
    Departure,
}

#[derive(Clone)]
pub(super) struct Sleeper {
    pub(super) call: &'static str,
    pub(super) want: Want,
    /// The runtime's activity when the thread last found that it must wait.
    seen: u32,
}

#[derive(Default)]
pub(super) struct Sleepers(Mutex<Roll>);

#[derive(Default)]
struct Roll {
    sleepers: Slab<Sleeper>,
    /// Counts the threads that have come and gone.
    spell: u64,
}

impl Sleepers {
    /// A number that stays the same for as long as the same threads sleep, undisturbed.
    pub(super) fn spell(&self) -> u64 {
        self.roll().spell
    }

    /// The spell, and the threads that are not about to look at what has changed.
    pub(super) fn undisturbed(&self, runtime: &Runtime) -> (u64, Vec<Sleeper>) {
        let roll = self.roll();
        let all = roll.sleepers.iter().map(|(_, sleeper)| sleeper);
        (roll.spell, all.filter(|sleeper| sleeper.seen == runtime.activity()).cloned().collect())
    }

    fn change<T>(&self, change: impl FnOnce(&mut Slab<Sleeper>) -> T) -> T {
        let mut roll = self.roll();
        roll.spell += 1;
        change(&mut roll.sleepers)
    }

    fn roll(&self) -> MutexGuard<'_, Roll> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A thread that has waited long enough to sleep, until something changes. It holds no lock.
pub(crate) struct Blocked<'a> {
    runtime: &'a Runtime,
    entry: usize,
}

impl<'a> Blocked<'a> {
    pub(crate) fn new(runtime: &'a Runtime, seen: u32, waiting: &Waiting<'_>) -> Self {
        let want = match waiting.awaited {
            Awaited::Operations(ids) => Want::Operations(ids.into()),
            Awaited::Context(context) => Want::Context(context),
            Awaited::Requests(list) => Want::Requests(list()),
            Awaited::Probe(rank, label) => Want::Probe(rank, label),
            Awaited::Departure => Want::Departure,
        };
        let sleeper = Sleeper { call: waiting.call, want, seen };
        Self { runtime, entry: runtime.diagnosis().sleepers.change(|all| all.insert(sleeper)) }
    }

    /// Reads the control channel, and says how long the thread may sleep, if there is a limit.
    pub(crate) fn before_sleep(&self) -> Option<Duration> {
        attendant::before_sleep(self.runtime)
    }
}

impl Drop for Blocked<'_> {
    fn drop(&mut self) {
        self.runtime.diagnosis().sleepers.change(|all| all.remove(self.entry));
    }
}
