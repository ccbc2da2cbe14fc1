//! Making composite requests.

use std::pin::Pin;
use std::sync::Arc;

use oxmpi_base::{Error, ErrorKind, Result};

use super::handle::{Request, Target, Watcher};
use super::table::{Composite, Event, Generalized, Kind, Work, too_many};
use crate::host::forward;
use crate::progress::Progress;
use crate::state::State;
use crate::status::Completion;
use crate::task;
use crate::waker::OwnWaker;

impl Progress {
    /// Starts a future, polling it once before returning. `call` and `context` say what it is, if it
    /// hangs or fails.
    ///
    /// # Safety
    /// Any thread may poll and drop the future. It runs none of the program's callbacks.
    pub unsafe fn spawn(
        &self,
        call: &'static str,
        context: u64,
        future: impl Future<Output = Result<()>> + 'static,
    ) -> Request {
        let future = async move { Completion::from_result(context, future.await) };
        // SAFETY: the caller's promise.
        unsafe { self.spawn_with_status(call, future) }
    }

    /// As [`spawn`](Self::spawn), for work that has a status.
    ///
    /// # Safety
    /// As for `spawn`.
    pub unsafe fn spawn_with_status(
        &self,
        call: &'static str,
        future: impl Future<Output = Completion> + 'static,
    ) -> Request {
        // SAFETY: the caller's promise.
        unsafe { self.start_task(call, Box::pin(future), false) }
    }

    /// As [`spawn_with_status`](Self::spawn_with_status), for work that may run the program's callbacks.
    /// Below `MPI_THREAD_MULTIPLE`, that goes on only inside the program's calls (MPI 4.1, 11.6.1).
    ///
    /// # Safety
    /// Any thread may poll and drop the future or, if it `has_callbacks`, any that may call MPI.
    pub unsafe fn start_task(
        &self,
        call: &'static str,
        future: Pin<Box<dyn Future<Output = Completion>>>,
        has_callbacks: bool,
    ) -> Request {
        forward!(self.start_task(call, future, has_callbacks));
        let runs_in_background = !has_callbacks || self.options.is_threaded;
        let mut state = self.lock();
        // The first send may have been made, and its answer can travel during the first poll.
        state.engine.prefetch();
        let kind = Kind::Task { work: None, is_woken: false, call, runs_in_background };
        let key = self.insert_into(&mut state, kind);
        let spare = state.requests.spare_wakers.get_mut(key).and_then(Option::take);
        drop(state);
        let waker = spare
            .unwrap_or_else(|| OwnWaker::new(&self.sleep.wake_queue, Some(Watcher::Task(key))));
        self.background.note_float_mode();
        // This thread makes the first poll, so that what it starts later comes later.
        task::poll(self, key, Work { future, waker });
        Request::composite(key)
    }

    /// Has the task of this request, which may have been freed, polled at the next progress. Unlike a
    /// waker that is kept, this leaves no doubt in a deadlock report.
    pub fn wake(&self, task: Request) {
        forward!(self.wake(task));
        if let Target::Composite(key) = task.target() {
            self.sleep.wake_queue.wake(Some(Watcher::Task(key)));
        }
    }

    /// A request that completes when `event` has happened.
    pub fn event(&self, event: Arc<dyn Event>) -> Request {
        let key = self.insert(Kind::Event(event));
        self.lock_and_notify().requests.events.push(key);
        Request::composite(key)
    }

    /// `MPI_Grequest_start`.
    pub fn generalized(&self, callbacks: impl Generalized + 'static) -> Request {
        self.insert_generalized(Arc::new(callbacks))
    }

    pub(crate) fn insert_generalized(&self, callbacks: Arc<dyn Generalized>) -> Request {
        forward!(self.insert_generalized(callbacks));
        Request::composite(self.insert(Kind::Generalized { callbacks, is_complete: false }))
    }

    pub(super) fn insert(&self, kind: Kind) -> usize {
        self.insert_into(&mut self.lock(), kind)
    }

    #[inline(always)]
    fn insert_into(&self, state: &mut State, kind: Kind) -> usize {
        let key =
            state.requests.composites.insert(Composite { kind, is_freed: false, watcher: None });
        if key >= Request::LIMIT {
            self.abort(1, &too_many().to_string());
        }
        key
    }

    /// `MPI_Grequest_complete`.
    pub fn complete_generalized(&self, request: Request) -> Result<()> {
        forward!(self.complete_generalized(request));
        let misuse = || Error::new(ErrorKind::Request, "this is no incomplete generalized request");
        let Target::Composite(key) = request.target() else { return Err(misuse()) };
        let mut state = self.lock_and_notify();
        let composite = state.requests.composites.get_mut(key).ok_or_else(misuse)?;
        let Kind::Generalized { is_complete: is_complete @ false, .. } = &mut composite.kind else {
            return Err(misuse());
        };
        *is_complete = true;
        if composite.is_freed {
            drop(state);
            return self.remove(key);
        }
        if let Some(watcher) = composite.watcher.take() {
            self.sleep.wake_queue.wake(Some(watcher));
        }
        Ok(())
    }
}
