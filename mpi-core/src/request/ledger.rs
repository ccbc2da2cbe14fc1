//! A scope's record of its requests, by which all of them end before its borrows do.

use std::cell::{Cell, UnsafeCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use slab::Slab;

use super::held::{Keepsake, Ticket};
use crate::raw::Runtime;
use crate::universe::{PANIC_STATUS, Session};
use crate::{Error, Result};

/// How long a scope that has failed waits for what it cannot cancel.
const GRACE: Duration = Duration::from_secs(1);

struct Entry {
    ticket: Ticket,
    has_ended: bool,
    buffers: Option<Keepsake>,
}

thread_local! {
    /// The last scope's table, so that the next allocates nothing.
    static SPARE: Cell<Slab<Entry>> = const { Cell::new(Slab::new()) };
}

pub(crate) struct Ledger {
    session: &'static Session,
    entries: UnsafeCell<Slab<Entry>>,
    /// Taken only if requests can be shared with other threads.
    lock: Mutex<()>,
}

impl Ledger {
    #[inline]
    pub(crate) fn new(session: &'static Session) -> Self {
        let entries = SPARE.try_with(Cell::take).unwrap_or_default();
        Self { session, entries: UnsafeCell::new(entries), lock: Mutex::new(()) }
    }

    #[inline]
    pub(super) fn session(&self) -> &'static Session {
        self.session
    }

    #[inline]
    pub(super) fn enter(&self, ticket: Ticket) -> usize {
        self.with(|entries| entries.insert(Entry { ticket, has_ended: false, buffers: None }))
    }

    /// Forgets a request whose handle is about to wait for it.
    #[inline]
    pub(super) fn strike(&self, entry: usize) {
        self.with(|entries| entries.remove(entry));
    }

    pub(super) fn keep(&self, entry: usize, buffers: Keepsake) {
        self.with(|entries| entries[entry].buffers = Some(buffers));
    }

    /// Runs `body`. However that ends, every request has ended when this does.
    #[inline]
    pub(crate) fn run<R>(&self, body: impl FnOnce() -> Result<R>) -> Result<R> {
        let outcome = panic::catch_unwind(AssertUnwindSafe(body));
        let ending = self.close(match &outcome {
            Ok(Ok(_)) => None,
            Ok(Err(error)) => Some(Failure::Error(error)),
            Err(_) => Some(Failure::Panic),
        });
        let result = outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        ending.map(|()| result)
    }

    fn close(&self, failure: Option<Failure>) -> Result<()> {
        let (runtime, mut entries) = (&self.session.runtime, self.with(std::mem::take));
        let ending = if failure.is_none() { wait_for_all(runtime, &mut entries) } else { Ok(()) };
        if let Some(failure) = failure.or(ending.as_ref().err().map(Failure::Error)) {
            give_up(runtime, &entries, failure);
        }
        entries.clear();
        // There is no spare while the thread is exiting.
        let _ = SPARE.try_with(|spare| spare.set(entries));
        ending
    }

    #[inline]
    fn with<R>(&self, change: impl FnOnce(&mut Slab<Entry>) -> R) -> R {
        let _guard = self.session.has_threads().then(|| self.lock.lock());
        // SAFETY: one thread has the ledger, or else the lock is held. No `change` calls back.
        change(unsafe { &mut *self.entries.get() })
    }
}

#[derive(Clone, Copy)]
enum Failure<'a> {
    Error(&'a Error),
    Panic,
}

/// Receives go first: if both sides refuse each other's type, neither's send would ever end.
fn wait_for_all(runtime: &Runtime, entries: &mut Slab<Entry>) -> Result<()> {
    for receives in [true, false] {
        for (_, entry) in entries.iter_mut() {
            if entry.ticket.expects.is_some() == receives {
                entry.has_ended = true;
                entry.ticket.wait(runtime, "MPI_Waitall")?;
            }
        }
    }
    Ok(())
}

/// The peers may never do their part, and the buffers are about to be freed.
#[cold]
fn give_up(runtime: &Runtime, entries: &Slab<Entry>, failure: Failure) {
    let tickets = || entries.iter().filter(|(_, entry)| !entry.has_ended).map(|(_, it)| it.ticket);
    tickets().for_each(|ticket| ticket.cancel(runtime));
    let deadline = Instant::now() + GRACE;
    for ticket in tickets() {
        // A receive that could not be cancelled has a sender, and so will end.
        while !ticket.is_cancellable && !ticket.is_done(runtime) {
            if Instant::now() > deadline {
                let (status, cause) = match failure {
                    Failure::Error(error) => (1, error.to_string()),
                    Failure::Panic => (PANIC_STATUS, "it panicked".into()),
                };
                let message = "a scope failed with a send or collective in progress";
                runtime.abort(status, &format!("{message}: {cause}"));
            }
            std::thread::yield_now();
        }
        // Only the first failure is reported.
        let _ = ticket.wait(runtime, "MPI_Waitall");
    }
}
