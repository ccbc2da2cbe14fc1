//! A scope's record of its requests, by which all of them end before its borrows do.

use std::cell::{Cell, UnsafeCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::held::{Course, Keepsake, Ticket};
use crate::raw::Runtime;
use crate::universe::{PANIC_STATUS, Session};
use crate::{Error, Result};

/// How long a scope that has failed waits for what it cannot cancel.
const GRACE: Duration = Duration::from_secs(1);

/// The requests that have not been waited for, each at the index that its handle has.
#[derive(Default)]
struct Entries {
    tickets: Vec<Option<Ticket>>,
    vacancies: Vec<usize>,
    /// The buffers of those whose handles are gone.
    keepsakes: Vec<Keepsake>,
}

impl Entries {
    #[inline(always)]
    fn enter(&mut self, ticket: Ticket) -> usize {
        let entry = self.vacancies.pop().unwrap_or(self.tickets.len());
        match self.tickets.get_mut(entry) {
            Some(place) => *place = Some(ticket),
            None => self.tickets.push(Some(ticket)),
        }
        entry
    }
}

thread_local! {
    /// The last scope's table, so that the next allocates nothing.
    static SPARE: Cell<Entries> = Cell::default();
}

pub(crate) struct Ledger {
    session: &'static Session,
    entries: UnsafeCell<Entries>,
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

    #[inline(always)]
    pub(super) fn enter(&self, ticket: Ticket) -> usize {
        self.with(
            #[inline(always)]
            |entries| entries.enter(ticket),
        )
    }

    /// Forgets a request whose handle is about to wait for it.
    #[inline]
    pub(super) fn strike(&self, entry: usize) {
        self.with(|entries| {
            entries.tickets[entry] = None;
            entries.vacancies.push(entry);
        });
    }

    pub(super) fn keep(&self, buffers: Keepsake) {
        self.with(|entries| entries.keepsakes.push(buffers));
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
        let ending =
            if failure.is_none() { wait_for_all(runtime, &mut entries.tickets) } else { Ok(()) };
        if let Some(failure) = failure.or(ending.as_ref().err().map(Failure::Error)) {
            give_up(runtime, &entries.tickets, failure);
        }
        entries.tickets.clear();
        entries.vacancies.clear();
        entries.keepsakes.clear();
        // There is no spare while the thread is exiting.
        let _ = SPARE.try_with(|spare| spare.set(entries));
        ending
    }

    #[inline(always)]
    fn with<R>(&self, change: impl FnOnce(&mut Entries) -> R) -> R {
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
fn wait_for_all(runtime: &Runtime, tickets: &mut [Option<Ticket>]) -> Result<()> {
    for receives in [true, false] {
        for place in &mut *tickets {
            if let Some(ticket) = place.take_if(|ticket| ticket.expects.is_some() == receives) {
                ticket.wait(runtime, "MPI_Waitall")?;
            }
        }
    }
    Ok(())
}

/// The peers may never do their part, and the buffers are about to be freed.
#[cold]
fn give_up(runtime: &Runtime, tickets: &[Option<Ticket>], failure: Failure) {
    let tickets = || tickets.iter().flatten();
    tickets().for_each(|ticket| ticket.cancel(runtime));
    let deadline = Instant::now() + GRACE;
    for ticket in tickets() {
        // A receive that could not be cancelled has a sender, and so will end.
        while ticket.course == Course::Unstoppable && !ticket.is_done(runtime) {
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
