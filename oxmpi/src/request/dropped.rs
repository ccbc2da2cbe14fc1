//! Requests that were dropped before they ended. They go on, and their buffers live until then.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::held::{ActiveRequest, Cancellation, KeepAlive};
use crate::instance::Instance;
use crate::raw::Runtime;
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct DroppedRequests(Mutex<State>);

#[derive(Default)]
struct State {
    waiting: Vec<(ActiveRequest, Option<KeepAlive>)>,
    /// How many the last sweep left. Sweeping when that has doubled keeps the cost of each constant.
    left_by_last_sweep: usize,
    first_error: Option<Error>,
}

impl DroppedRequests {
    pub(super) fn push(
        &self,
        instance: &Instance,
        active: ActiveRequest,
        buffers: Option<KeepAlive>,
    ) {
        active.cancel(instance);
        if active.cancellation == Cancellation::Advisory && !instance.is_finalized() {
            // It has no buffers, and finalize must not wait for a completer that the program keeps.
            return drop(instance.runtime.free(active.request));
        }
        let mut state = self.state();
        state.waiting.push((active, buffers));
        if state.waiting.len() > 2 * state.left_by_last_sweep && !instance.is_finalized() {
            drop(state);
            self.sweep(&instance.runtime);
        }
    }

    /// The lock is not held during progress or a drop, either of which may run a user's code.
    fn sweep(&self, runtime: &Runtime) {
        runtime.poll();
        let mut state = self.state();
        let is_complete =
            |(active, _): &mut (ActiveRequest, _)| runtime.is_complete(active.request);
        let ended: Vec<_> = state.waiting.extract_if(.., is_complete).collect();
        state.left_by_last_sweep = state.waiting.len();
        drop(state);
        for (active, _) in &ended {
            self.complete(runtime, *active);
        }
    }

    /// Returns the first error that any dropped request has had.
    pub(crate) fn wait_for_all(&self, runtime: &Runtime) -> Result<()> {
        let next = || self.state().waiting.pop();
        while let Some((active, _buffers)) = next() {
            self.complete(runtime, active);
        }
        self.state().first_error.take().map_or(Ok(()), Err)
    }

    fn complete(&self, runtime: &Runtime, active: ActiveRequest) {
        if let Err(error) = active.wait(runtime, "MPI_Finalize") {
            let message = format!("a request that was dropped failed: {error}");
            self.state().first_error.get_or_insert(Error::new(error.kind(), message));
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
