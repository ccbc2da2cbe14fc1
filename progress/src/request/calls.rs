//! Making, completing and freeing requests.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use oxmpi_base::{Error, ErrorKind, Result};
use oxmpi_pml::End;

use super::handle::{Request, Target, Watcher};
use super::table::{Composite, Event, Generalized, Kind, Origin, Work, too_many};
use crate::blocked::Awaited;
use crate::host::{LentWaker, Slice, forward};
use crate::progress::Progress;
use crate::state::State;
use crate::status::{Completion, Peer, Status, stale};
use crate::task;
use crate::waker::OwnWaker;

/// How often a `wait_any` scans its requests before it sets a watcher on each instead.
const SCANS: u32 = 4;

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
        self.start_task(call, Box::pin(future), false)
    }

    /// As [`spawn_with_status`](Self::spawn_with_status), for work that runs the program's callbacks.
    /// Below `MPI_THREAD_MULTIPLE`, it goes on only inside the program's calls (MPI 4.1, 11.6.1).
    ///
    /// # Safety
    /// Any thread that the thread level lets call MPI may poll and drop the future.
    pub unsafe fn spawn_with_callbacks(
        &self,
        call: &'static str,
        future: impl Future<Output = Completion> + 'static,
    ) -> Request {
        self.start_task(call, Box::pin(future), true)
    }

    pub(crate) fn start_task(
        &self,
        call: &'static str,
        future: Pin<Box<dyn Future<Output = Completion>>>,
        has_callbacks: bool,
    ) -> Request {
        forward!(self.start_task(call, future, has_callbacks));
        let runs_in_background = !has_callbacks || self.options.is_threaded;
        let mut state = self.lock();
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

    /// An inactive persistent request, which calls `start` each time that it is started.
    ///
    /// # Safety
    /// Any thread that may call MPI may call and drop `start`.
    pub unsafe fn persistent(&self, start: impl FnMut() -> Result<Request> + 'static) -> Request {
        let start = Some(Box::new(start) as Box<_>);
        Request::composite(self.insert(Kind::Persistent { start, active: None }))
    }

    /// `MPI_Grequest_start`.
    pub fn generalized(&self, callbacks: impl Generalized + 'static) -> Request {
        self.insert_generalized(Arc::new(callbacks))
    }

    pub(crate) fn insert_generalized(&self, callbacks: Arc<dyn Generalized>) -> Request {
        forward!(self.insert_generalized(callbacks));
        Request::composite(self.insert(Kind::Generalized { callbacks, is_complete: false }))
    }

    fn insert(&self, kind: Kind) -> usize {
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

    /// `MPI_Start`.
    pub fn start_request(&self, request: Request) -> Result<()> {
        let taken = self.with_composite(request, |kind| match kind {
            Kind::Persistent { start, active: None } => start.take(),
            _ => None,
        });
        let Some(mut start) = taken else {
            let text = "only a persistent request that is not active can be started";
            return Err(Error::new(ErrorKind::Request, text));
        };
        let started = start();
        let mut returned = Some(start);
        self.with_composite(request, |kind| {
            if let Kind::Persistent { start: start @ None, active } = kind {
                (*start, *active) = (returned.take(), started.as_ref().ok().copied());
            }
            Some(())
        });
        started.map(drop)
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

    /// Whether the request is persistent, and so outlives its completions.
    #[inline]
    pub fn is_persistent(&self, request: Request) -> bool {
        self.activation(request).is_some()
    }

    /// Whether the request is persistent and has not been started since it last completed.
    #[inline]
    pub fn is_inactive(&self, request: Request) -> bool {
        self.activation(request) == Some(None)
    }

    /// Whether a wait would return at once, as it does for a stale or inactive request. This makes
    /// no progress.
    #[inline]
    pub fn is_complete(&self, request: Request) -> bool {
        forward!(self.is_complete(request));
        self.lock().is_complete(request)
    }

    /// Reports and ends the request if it is complete, without making progress.
    #[inline(always)]
    pub fn take(&self, request: Request) -> Option<Completion> {
        forward!(self.take(request));
        match request.target() {
            Target::Sent => Some(Completion::EMPTY),
            Target::NullReceive => Some(Completion::NULL),
            Target::Operation(id) => self.lock().take_operation(id),
            Target::Composite(key) => self.take_composite(key),
        }
    }

    /// The fast path of [`take`](Self::take): a send, or a receive from a named peer, that has
    /// ended well.
    #[inline(always)]
    pub fn try_take(&self, request: Request) -> Option<Status> {
        forward!(self.try_take(request));
        let id = match request.target() {
            Target::Sent => return Some(Status::EMPTY),
            Target::Operation(id) => id,
            Target::NullReceive | Target::Composite(_) => return None,
        };
        let mut state = self.lock();
        let outcome = state.engine.outcome(id)?;
        if !matches!(outcome.end, End::Sent | End::Received) || outcome.message.len > outcome.room {
            return None;
        }
        let source = state.requests.take_plain(id)?;
        state.engine.finish(id);
        Some(Status::of(&outcome.message, Peer::Rank(source)))
    }

    /// As [`take`](Self::take), for a future, whose waker is woken when the request completes.
    pub fn poll_request(&self, request: Request, context: &Context<'_>) -> Poll<Completion> {
        forward!(self.poll_request_for_guest(request, LentWaker::of(context.waker())));
        loop {
            if let Some(completion) = self.take(request) {
                return Poll::Ready(completion);
            }
            let waker = context.waker();
            if self.is_blocking(waker)
                || task::register(self, request, waker, |state, it| state.watch(request, it))
            {
                return Poll::Pending;
            }
        }
    }

    /// As [`poll_request`](Self::poll_request), for an executor that never makes progress itself. The
    /// background thread does so until the request is complete.
    pub fn await_request(&self, request: Request, context: &Context<'_>) -> Poll<Completion> {
        forward!(self.await_request_for_guest(request, LentWaker::of(context.waker())));
        self.is_complete_after_poll(request);
        let polled = self.poll_request(request, context);
        if polled.is_pending() && !self.hand_over() {
            context.waker().wake_by_ref();
        }
        polled
    }

    /// `MPI_Wait`.
    #[inline(always)]
    pub fn wait(&self, request: Request) -> Completion {
        self.wait_in("MPI_Wait", request)
    }

    /// As [`wait`](Self::wait), as a part of the MPI function `call`.
    #[inline(always)]
    pub fn wait_in(&self, call: &'static str, request: Request) -> Completion {
        forward!(self.wait_in(call, request));
        match self.try_take(request) {
            Some(status) => Completion { status, ..Completion::EMPTY },
            None => self.wait_slow(call, request),
        }
    }

    #[inline(never)]
    fn wait_slow(&self, call: &'static str, request: Request) -> Completion {
        self.wait_until(
            call,
            Awaited::Requests(&|| vec![request]),
            #[inline(always)]
            || self.take(request),
        )
    }

    /// Waits, in the MPI function `call`, until one of `requests` is complete, and gives the first
    /// such one's label. `None` if there are none. Leave inactive ones out, and [`take`](Self::take)
    /// what is wanted afterwards.
    ///
    /// It takes time in proportion to their number, however much else happens meanwhile.
    #[inline]
    pub fn wait_any<T>(
        &self,
        call: &'static str,
        requests: impl Iterator<Item = (T, Request)> + Clone,
    ) -> Option<T> {
        requests.clone().next()?;
        if let Some(host) = self.host() {
            let all = Vec::from_iter(requests.clone().map(|(_, request)| request));
            // SAFETY: the list outlives the call.
            let index = unsafe { host.wait_any_for_guest(call, Slice::of(&all)) }?;
            return requests.map(|(label, _)| label).nth(index);
        }
        let all = || requests.clone().map(|(_, request)| request);
        let first_complete = || requests.clone().find(|&(_, request)| self.is_complete(request));
        let mut scans = 0;
        let mut found = self.wait_until(call, Awaited::Requests(&|| all().collect()), || {
            scans += 1;
            let found = first_complete();
            (found.is_some() || scans == SCANS).then_some(found)
        });
        while found.is_none() {
            self.wait_for_watcher(call, &mut all());
            found = first_complete();
        }
        found.map(|(label, _)| label)
    }

    /// The watchers stay when it returns, and then do nothing.
    #[inline(never)]
    fn wait_for_watcher(&self, call: &'static str, requests: &mut dyn Iterator<Item = Request>) {
        let mut state = self.lock();
        let serial = state.requests.next_serial;
        state.requests.next_serial = (serial + 1) & Watcher::MASK;
        state.requests.waiting_for_any.push(serial);
        drop(state);
        // The iterator may take the lock.
        for request in requests {
            let mut state = self.lock();
            if !state.watch(request, Watcher::WaitAny(serial)) {
                return state.requests.waiting_for_any.retain(|&it| it != serial);
            }
        }
        self.wait_until(call, Awaited::Watched(serial), || {
            (!self.lock().requests.waiting_for_any.contains(&serial)).then_some(())
        });
    }

    /// `MPI_Test`.
    #[inline]
    pub fn test(&self, request: Request) -> Option<Completion> {
        self.is_complete_after_poll(request).then(|| self.take(request))?
    }

    /// As [`is_complete`](Self::is_complete), but makes progress once if it is not.
    #[inline(always)]
    pub fn is_complete_after_poll(&self, request: Request) -> bool {
        let state = self.lock();
        state.is_complete(request) || (self.poll_with(state) && self.is_complete(request))
    }

    /// `MPI_Request_get_status`: as [`test`](Self::test), but the request stays as it is.
    pub fn peek(&self, request: Request) -> Option<Completion> {
        self.is_complete_after_poll(request).then(|| self.completion(request))?
    }

    /// `MPI_Cancel`. The request must still be completed, and its status says whether this worked.
    pub fn cancel(&self, request: Request) -> Result<()> {
        forward!(self.cancel(request));
        let mut state = self.lock_and_notify();
        match state.current_run(request).target() {
            Target::Sent | Target::NullReceive => Ok(()),
            Target::Operation(id) if !state.requests.has(id) => Err(stale()),
            Target::Operation(id) => {
                self.or_abort(state.engine.cancel(id));
                Ok(())
            }
            Target::Composite(key) => match state.requests.live(key).ok_or_else(stale)? {
                Kind::Generalized { callbacks, is_complete } => {
                    let (callbacks, is_complete) = (callbacks.clone(), *is_complete);
                    drop(state);
                    callbacks.cancel(is_complete)
                }
                _ => Ok(()),
            },
        }
    }

    /// `MPI_Request_free`: the work goes on, and nobody hears of its end.
    pub fn free(&self, request: Request) -> Result<()> {
        forward!(self.free(request));
        let mut state = self.lock();
        match request.target() {
            Target::Sent | Target::NullReceive => {}
            Target::Operation(id) if !state.requests.has(id) => return Err(stale()),
            Target::Operation(id) => {
                if state.take_operation(id).is_none() {
                    let origin = state.requests.notes[id.0 as usize].origin.take();
                    if let Some(Origin::Among(senders)) = origin {
                        state.requests.freed_wildcards.insert(id.0, senders);
                    }
                    state.engine.watch(id, Watcher::Freed(id).token());
                    state.requests.freed += 1;
                }
            }
            Target::Composite(key) => match state.requests.live(key).ok_or_else(stale)? {
                Kind::Task { .. }
                | Kind::Event(_)
                | Kind::Generalized { is_complete: false, .. } => {
                    state.requests.composites[key].is_freed = true;
                }
                _ => {
                    drop(state);
                    self.remove(key)?;
                    state = self.lock();
                }
            },
        }
        let waker = self.take_waker(&mut state, request);
        drop(state);
        drop(waker);
        Ok(())
    }

    /// Waits, in the MPI function `call`, until no send or receive whose request was freed uses its buffer.
    pub fn wait_for_freed(&self, call: &'static str) {
        let have_ended = || (self.lock().requests.freed == 0).then_some(());
        self.wait_until(call, Awaited::Requests(&Vec::new), have_ended);
    }

    /// For a persistent request, the request of its current run.
    #[inline]
    fn activation(&self, request: Request) -> Option<Option<Request>> {
        self.with_composite(request, |kind| match kind {
            &mut Kind::Persistent { active, .. } => Some(active),
            _ => None,
        })
    }

    #[inline]
    fn with_composite<T>(
        &self,
        request: Request,
        then: impl FnOnce(&mut Kind) -> Option<T>,
    ) -> Option<T> {
        let Target::Composite(key) = request.target() else { return None };
        then(&mut self.lock().requests.composites.get_mut(key).filter(|it| !it.is_freed)?.kind)
    }

    /// What the request reports, if it is complete.
    fn completion(&self, request: Request) -> Option<Completion> {
        let state = self.lock();
        let key = match state.current_run(request).target() {
            Target::Sent => return Some(Completion::EMPTY),
            Target::NullReceive => return Some(Completion::NULL),
            Target::Operation(id) => return state.peek_operation(id),
            Target::Composite(key) => key,
        };
        match state.requests.live(key) {
            None => Some(Completion::stale()),
            Some(Kind::Task { .. } | Kind::Event(_)) => None,
            Some(Kind::Generalized { is_complete: false, .. }) => None,
            Some(Kind::Ended(completion)) => Some(completion.clone()),
            Some(Kind::Persistent { .. }) => Some(Completion::EMPTY),
            Some(Kind::Generalized { callbacks, .. }) => {
                let callbacks = callbacks.clone();
                drop(state);
                let (status, result) = callbacks.query();
                Some(Completion { status, ..Completion::from_result(0, result) })
            }
        }
    }

    #[inline(never)]
    fn take_composite(&self, key: usize) -> Option<Completion> {
        let request = Request::composite(key);
        let mut state = self.lock();
        match state.requests.live(key) {
            Some(Kind::Task { .. } | Kind::Event(_)) => return None,
            Some(Kind::Ended(_)) => match state.requests.composites.remove(key).kind {
                Kind::Ended(completion) => return Some(completion),
                _ => unreachable!("it has just been seen to have ended"),
            },
            Some(&Kind::Persistent { active, .. }) => {
                drop(state);
                let completion = self.take(active.unwrap_or(Request::SENT))?;
                return self.with_composite(request, |kind| {
                    if let Kind::Persistent { active, .. } = kind {
                        *active = None;
                    }
                    Some(completion)
                });
            }
            Some(Kind::Generalized { .. }) | None => drop(state),
        }
        let mut completion = self.completion(request)?;
        if self.lock().requests.live(key).is_some() {
            completion.error = self.remove(key).err().or(completion.error);
        }
        Some(completion)
    }

    fn remove(&self, key: usize) -> Result<()> {
        let composite = self.lock().requests.composites.try_remove(key).ok_or_else(stale)?;
        match composite.kind {
            Kind::Persistent { active: Some(run), .. } => self.free(run),
            Kind::Generalized { callbacks, .. } => callbacks.free(),
            _ => Ok(()),
        }
    }
}
