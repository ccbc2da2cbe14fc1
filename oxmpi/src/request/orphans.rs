//! Requests that were dropped before they ended. They go on, and their buffers live until then.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::held::{Keepsake, Ticket};
use crate::raw::Runtime;
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct Orphans(Mutex<State>);

#[derive(Default)]
struct State {
    waiting: Vec<(Ticket, Option<Keepsake>)>,
    /// How many the last sweep left. Sweeping when that has doubled keeps the cost of each constant.
    survivors: usize,
    first_error: Option<Error>,
}

impl Orphans {
    pub(super) fn adopt(&self, runtime: &Runtime, ticket: Ticket, buffers: Option<Keepsake>) {
        ticket.cancel(runtime);
        let mut state = self.state();
        state.waiting.push((ticket, buffers));
        if state.waiting.len() > 2 * state.survivors {
            drop(state);
            self.sweep(runtime);
        }
    }

    /// The lock is not held during progress or a drop, either of which may run a user's code.
    fn sweep(&self, runtime: &Runtime) {
        runtime.poll();
        let mut state = self.state();
        let is_complete = |(ticket, _): &mut (Ticket, _)| runtime.is_complete(ticket.request);
        let ended: Vec<_> = state.waiting.extract_if(.., is_complete).collect();
        state.survivors = state.waiting.len();
        drop(state);
        for (ticket, _) in &ended {
            self.conclude(runtime, *ticket);
        }
    }

    /// Returns the first error that any orphan has had.
    pub(crate) fn wait_for_all(&self, runtime: &Runtime) -> Result<()> {
        let next = || self.state().waiting.pop();
        while let Some((ticket, _buffers)) = next() {
            self.conclude(runtime, ticket);
        }
        self.state().first_error.take().map_or(Ok(()), Err)
    }

    fn conclude(&self, runtime: &Runtime, ticket: Ticket) {
        if let Err(error) = ticket.wait(runtime, "MPI_Finalize") {
            let message = format!("a request that was dropped failed: {error}");
            self.state().first_error.get_or_insert(Error::new(error.kind(), message));
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
