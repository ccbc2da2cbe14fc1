//! A scope's table of requests, which completes all of them before the scope's borrows end.

use std::cell::{Cell, UnsafeCell};
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::held::{ActiveRequest, Cancellation, KeepAlive};
use crate::instance::{Instance, PANIC_STATUS, without_unwinding};
use crate::raw::Runtime;
use crate::{Error, Result};

/// How long a scope that has failed waits for what it cannot cancel.
const GRACE_PERIOD: Duration = Duration::from_secs(1);

/// The requests that have not been waited for, each at the index that its handle has.
#[derive(Default)]
struct Entries {
    requests: Vec<Option<ActiveRequest>>,
    free_slots: Vec<usize>,
    /// The buffers of those whose handles are gone.
    keep_alive: Vec<KeepAlive>,
}

impl Entries {
    #[inline(always)]
    fn insert(&mut self, active: ActiveRequest) -> usize {
        let entry = self.free_slots.pop().unwrap_or(self.requests.len());
        match self.requests.get_mut(entry) {
            Some(slot) => *slot = Some(active),
            None => self.requests.push(Some(active)),
        }
        entry
    }
}

thread_local! {
    /// The last scope's table, so that the next allocates nothing.
    static SPARE: Cell<Entries> = Cell::default();
}

pub(crate) struct ScopeTable {
    instance: &'static Instance,
    entries: UnsafeCell<Entries>,
    /// Taken only if requests can be shared with other threads.
    lock: Mutex<()>,
}

impl ScopeTable {
    #[inline]
    pub(crate) fn new(instance: &'static Instance) -> Self {
        let entries = SPARE.try_with(Cell::take).unwrap_or_default();
        Self { instance, entries: UnsafeCell::new(entries), lock: Mutex::new(()) }
    }

    #[inline]
    pub(super) fn instance(&self) -> &'static Instance {
        self.instance
    }

    #[inline(always)]
    pub(crate) fn insert(&self, active: ActiveRequest) -> usize {
        self.with(
            #[inline(always)]
            |entries| entries.insert(active),
        )
    }

    /// Forgets a request whose handle is about to wait for it.
    #[inline]
    pub(super) fn remove(&self, entry: usize) {
        self.with(|entries| {
            entries.requests[entry] = None;
            entries.free_slots.push(entry);
        });
    }

    pub(super) fn keep(&self, buffers: KeepAlive) {
        self.with(|entries| entries.keep_alive.push(buffers));
    }

    /// Runs `body`. However that ends, every request has ended when this does.
    #[inline]
    pub(crate) fn run<R, E: From<Error> + Display>(
        &self,
        body: impl FnOnce() -> Result<R, E>,
    ) -> Result<R, E> {
        let outcome = panic::catch_unwind(AssertUnwindSafe(body));
        let completed = self.close(match &outcome {
            Ok(Ok(_)) => None,
            Ok(Err(error)) => Some(Failure::Error(error)),
            Err(_) => Some(Failure::Panic),
        });
        let result = outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        completed?;
        Ok(result)
    }

    fn close(&self, failure: Option<Failure>) -> Result<()> {
        let (runtime, mut entries) = (&self.instance.runtime, self.with(std::mem::take));
        let completed = if failure.is_none() {
            wait_for_all(runtime, &mut entries.requests)
                .or_else(|error| self.instance.call("scope", || Err(error)))
        } else {
            Ok(())
        };
        if let Some(failure) =
            failure.or(completed.as_ref().err().map(|error| Failure::Error(error)))
        {
            cancel_or_abort(self.instance, &entries.requests, failure);
        }
        entries.requests.clear();
        entries.free_slots.clear();
        entries.keep_alive.clear();
        // There is no spare while the thread is exiting.
        let _ = SPARE.try_with(|spare| spare.set(entries));
        completed
    }

    #[inline(always)]
    fn with<R>(&self, change: impl FnOnce(&mut Entries) -> R) -> R {
        let _guard = self.instance.has_threads().then(|| self.lock.lock());
        // SAFETY: one thread has the table, or else the lock is held. No `change` calls back.
        change(unsafe { &mut *self.entries.get() })
    }
}

#[derive(Clone, Copy)]
enum Failure<'a> {
    Error(&'a dyn Display),
    Panic,
}

/// Receives go first: if both sides refuse each other's type, neither's send would ever end.
fn wait_for_all(runtime: &Runtime, requests: &mut [Option<ActiveRequest>]) -> Result<()> {
    for receives in [true, false] {
        for slot in &mut *requests {
            if let Some(active) = slot.take_if(|active| active.expects.is_some() == receives) {
                active.wait(runtime, "MPI_Waitall")?;
            }
        }
    }
    Ok(())
}

/// Ends the requests of a scope that has failed. Their buffers are about to be freed, and their
/// peers may never make the matching calls, so one that does not complete in time aborts the job.
#[cold]
fn cancel_or_abort(instance: &Instance, requests: &[Option<ActiveRequest>], failure: Failure) {
    let runtime = &instance.runtime;
    let requests = || requests.iter().flatten();
    requests().for_each(|active| active.cancel(instance));
    let deadline = Instant::now() + GRACE_PERIOD;
    for active in requests() {
        // A receive that could not be cancelled has a sender, and so will end.
        while active.cancellation == Cancellation::Impossible && !active.is_done(instance) {
            if Instant::now() > deadline {
                let (status, cause) = match failure {
                    Failure::Error(error) => (
                        1,
                        without_unwinding("an error could not be printed", || format!("{error:#}")),
                    ),
                    Failure::Panic => (PANIC_STATUS, "it panicked".into()),
                };
                let message = "a scope failed with a send or collective in progress";
                runtime.abort(status, &format!("{message}: {cause}"));
            }
            std::thread::yield_now();
        }
        // Only the first failure is reported.
        let _ = active.wait(runtime, "MPI_Waitall");
    }
}
