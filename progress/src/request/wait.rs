//! Waiting for requests, and testing them.

use std::task::{Context, Poll};

use super::handle::{Request, Watcher};
use crate::blocked::Awaited;
use crate::host::{LentWaker, Slice, forward};
use crate::progress::Progress;
use crate::status::Completion;
use crate::task;

/// How often a `wait_any` scans its requests before it sets a watcher on each instead.
const SCANS: u32 = 4;

impl Progress {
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
        loop {
            self.wait_for(call, request);
            if let Some(completion) = self.take(request) {
                return completion;
            }
        }
    }

    /// Waits, in the MPI function `call`, until the request [is complete](Self::is_complete).
    #[inline(always)]
    pub fn wait_for(&self, call: &'static str, request: Request) {
        forward!(self.wait_for(call, request));
        if !self.spin_until(|state| state.is_complete(request)) {
            self.wait_longer_for(call, request);
        }
    }

    #[inline(never)]
    fn wait_longer_for(&self, call: &'static str, request: Request) {
        let is_complete = || self.lock().is_complete(request).then_some(());
        self.wait_until(call, Awaited::Requests(&|| vec![request]), is_complete);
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
}
