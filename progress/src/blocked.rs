//! What a waiting thread waits for, and the list of those that have waited long enough to sleep.

use std::sync::{Mutex, MutexGuard, PoisonError};

use oxmpi_btl::Rank;
use oxmpi_pml::{Id, Label};
use slab::Slab;

use crate::request::Request;

/// What reports say in place of a call, where another executor awaits requests.
pub(crate) const AWAIT: &str = "MPI_Wait (by await)";

/// What a thread is blocked on, for diagnosis.
#[derive(Clone, Copy)]
pub(crate) enum Awaited<'a> {
    Operation(Id),
    /// The operations in this context that are neither requests nor tasks'.
    Context(u64),
    /// Any of these requests.
    Requests(&'a dyn Fn() -> Vec<Request>),
    /// Any request that the `wait_any` with this serial number watches.
    Watched(u32),
    Probe(Rank, Label),
    /// That what has been sent should leave, in finalize.
    Drain,
}

/// An [`Awaited`] that another thread can read.
#[derive(Clone)]
pub(crate) enum Subject {
    Operation(Id),
    Context(u64),
    Requests(Vec<Request>),
    Watched(u32),
    Probe(Rank, Label),
    Drain,
}

#[derive(Clone)]
pub(crate) struct Sleeper {
    pub(crate) call: &'static str,
    pub(crate) subject: Subject,
    /// The engine's version when the thread last found that it must wait.
    version: u32,
}

#[derive(Default)]
pub(crate) struct Sleepers(Mutex<List>);

#[derive(Default)]
struct List {
    sleepers: Slab<Sleeper>,
    /// Counts the threads that have come and gone.
    epoch: u64,
}

/// A thread's entry in the list, until it is dropped.
pub(crate) struct Entry<'a>(&'a Sleepers, usize);

impl Sleepers {
    pub(crate) fn add(&self, call: &'static str, awaited: Awaited<'_>, version: u32) -> Entry<'_> {
        let subject = match awaited {
            Awaited::Operation(id) => Subject::Operation(id),
            Awaited::Context(context) => Subject::Context(context),
            Awaited::Requests(list) => Subject::Requests(list()),
            Awaited::Watched(serial) => Subject::Watched(serial),
            Awaited::Probe(rank, label) => Subject::Probe(rank, label),
            Awaited::Drain => Subject::Drain,
        };
        Entry(self, self.change(|all| all.insert(Sleeper { call, subject, version })))
    }

    /// A number that stays the same for as long as the same threads sleep.
    pub(crate) fn epoch(&self) -> u64 {
        self.list().epoch
    }

    /// The epoch, and the threads that have seen the engine's `version`. The rest are about to wake.
    pub(crate) fn up_to_date(&self, version: impl FnOnce() -> u32) -> (u64, Vec<Sleeper>) {
        let list = self.list();
        let (all, version) = (list.sleepers.iter().map(|(_, sleeper)| sleeper), version());
        (list.epoch, all.filter(|sleeper| sleeper.version == version).cloned().collect())
    }

    fn change<T>(&self, change: impl FnOnce(&mut Slab<Sleeper>) -> T) -> T {
        let mut list = self.list();
        list.epoch += 1;
        change(&mut list.sleepers)
    }

    fn list(&self) -> MutexGuard<'_, List> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.0.change(|all| all.remove(self.1));
    }
}
