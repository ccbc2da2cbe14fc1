//! Sends, receives and probes between world ranks.
//!
//! An [`Id`] that one of these gives must be [finished](Progress::finish),
//! [abandoned](Progress::abandon) or made a [request](Progress::request).

use std::hint::cold_path;
use std::task::{Context, Poll};

use oxmpi_base::Result;
use oxmpi_btl::Rank;
use oxmpi_datatype::Datatype;
use oxmpi_pml::{Envelope, Id, Label, MatchedMessage, Mode, Outcome, Sink, Source};

use crate::blocked::Awaited;
use crate::host::{LentWaker, forward};
use crate::progress::Progress;
use crate::request::{Origin, Request};
use crate::task;

/// A message that a matched probe has found.
pub struct Probed {
    /// Its envelope.
    pub envelope: Envelope,
    /// The right to receive it, if its signature is admitted.
    pub claim: Option<MatchedMessage>,
}

impl Progress {
    /// Starts a send. `None` means that it has ended already.
    ///
    /// # Safety
    /// The data stays readable and unchanged until the send ends or is abandoned.
    #[inline(always)]
    pub unsafe fn send(&self, to: Rank, label: Label, source: Source, mode: Mode) -> Option<Id> {
        forward!(self.send(to, label, source, mode));
        // SAFETY: the caller's promise.
        self.or_abort(unsafe { self.lock_and_notify().engine.send(to, label, source, mode) })
    }

    /// Makes a standard send, if it can end at once. Otherwise nothing changes.
    ///
    /// # Safety
    /// The data is readable.
    #[inline(always)]
    pub unsafe fn try_send(&self, to: Rank, label: Label, source: Source) -> bool {
        forward!(self.try_send(to, label, source));
        // SAFETY: the caller's promise.
        self.or_abort(unsafe { self.lock_and_notify().engine.try_send(to, label, source) })
    }

    /// Starts a receive.
    ///
    /// # Safety
    /// The room stays writable, and nothing else uses it, until the receive ends or is abandoned.
    #[inline(always)]
    pub unsafe fn receive(&self, from: Rank, label: Label, sink: Sink) -> Id {
        forward!(self.receive(from, label, sink));
        // SAFETY: the caller's promise.
        self.or_abort(unsafe { self.lock_and_notify().engine.receive(from, label, sink) })
    }

    /// Starts the receive of a claimed message.
    ///
    /// # Safety
    /// As for [`receive`](Self::receive), and the claim is this engine's.
    pub unsafe fn receive_claimed(&self, claim: MatchedMessage, sink: Sink) -> Id {
        forward!(self.receive_claimed(claim, sink));
        // SAFETY: the caller's promise.
        self.or_abort(unsafe { self.lock_and_notify().engine.receive_claimed(claim, sink) })
    }

    /// The fast path of a blocking receive, if its message is there or about to be. Otherwise
    /// nothing changes.
    ///
    /// # Safety
    /// The room is writable, and nothing else uses it.
    #[inline(always)]
    pub unsafe fn try_receive(&self, from: Rank, label: Label, sink: Sink) -> Option<Envelope> {
        forward!(self.try_receive(from, label, sink));
        let mut state = self.lock_and_notify();
        let may_linger = self.may_linger(&state);
        // SAFETY: the caller's promise.
        self.or_abort(unsafe { state.engine.try_receive(from, label, sink, may_linger) })
    }

    /// As [`try_receive`](Self::try_receive), from any source.
    ///
    /// # Safety
    /// As for `try_receive`.
    #[inline(always)]
    pub unsafe fn try_receive_any(&self, label: Label, sink: Sink) -> Option<Envelope> {
        forward!(self.try_receive_any(label, sink));
        let mut state = self.lock_and_notify();
        let may_linger = self.may_linger(&state);
        // SAFETY: the caller's promise.
        self.or_abort(unsafe { state.engine.try_receive_any(label, sink, may_linger) })
    }

    /// The fast path of a nonblocking receive from the communicator's `rank`, if no message has
    /// come unexpected. Otherwise nothing changes.
    ///
    /// # Safety
    /// As for [`receive`](Self::receive).
    #[inline(always)]
    pub unsafe fn try_post(
        &self,
        from: Rank,
        label: Label,
        sink: Sink,
        rank: usize,
    ) -> Option<Request> {
        forward!(self.try_post(from, label, sink, rank));
        let mut state = self.lock_and_notify();
        // SAFETY: the caller's promise.
        let id = unsafe { state.engine.try_post(from, label, sink) }?;
        if sink.len() > self.background.eager_limit {
            self.background.want();
        }
        // If there are too many, the receive has been taken back, and the slow path says so.
        state.request(id, Origin::Rank(rank), None).ok()
    }

    /// Makes an operation a request, which keeps `datatype` alive.
    #[inline(always)]
    pub fn request(&self, id: Id, origin: Origin, datatype: Option<Datatype>) -> Result<Request> {
        if let Some(host) = self.host() {
            // SAFETY: it has no preconditions.
            let request = unsafe { host.request_for_guest(id, origin) }?;
            datatype.into_iter().for_each(|datatype| host.keep(request, datatype));
            return Ok(request);
        }
        let mut state = self.lock_and_notify();
        if state.engine.is_long(id, self.background.eager_limit) {
            self.background.want();
        }
        state.request(id, origin, datatype)
    }

    /// Waits for an operation, in the MPI function `call`.
    #[inline(always)]
    pub fn finish(&self, call: &'static str, id: Id) -> Outcome {
        forward!(self.finish(call, id));
        self.wait_until(call, Awaited::Operation(id), || self.lock().engine.finish(id))
    }

    /// As [`finish`](Self::finish), if the operation has ended. It makes no progress.
    #[inline(always)]
    pub fn try_finish(&self, id: Id) -> Option<Outcome> {
        forward!(self.try_finish(id));
        self.lock().engine.finish(id)
    }

    /// Lets an operation go on, with nobody to hear of its end.
    pub fn detach(&self, id: Id) {
        forward!(self.detach(id));
        let freed = self.request(id, Origin::Rank(0), None).and_then(|it| self.free(it));
        freed.unwrap_or_else(|error| self.abort(1, &error.to_string()));
    }

    /// As [`finish`](Self::finish), for a future.
    #[inline(always)]
    pub fn poll_finish(&self, id: Id, context: &Context<'_>) -> Poll<Outcome> {
        forward!(self.poll_finish_for_guest(id, LentWaker::of(context.waker())));
        loop {
            if let Some(outcome) = self.lock().engine.finish(id) {
                return Poll::Ready(outcome);
            }
            if self.is_blocking(context.waker()) || self.watch_operation(id, context) {
                return Poll::Pending;
            }
        }
    }

    /// Returns `false` if another thread's progress has just ended the operation.
    #[inline(never)]
    fn watch_operation(&self, id: Id, context: &Context<'_>) -> bool {
        task::register(self, Request::operation(id), context.waker(), |state, watcher| {
            let is_pending = state.engine.outcome(id).is_none();
            if is_pending {
                state.engine.watch(id, watcher.token());
            }
            is_pending
        })
    }

    /// Gives up an operation. If a transport is writing or reading its memory, that ends first.
    #[cold]
    pub fn abandon(&self, id: Id) {
        forward!(self.abandon(id));
        let waker = self.take_waker(&mut self.lock(), Request::operation(id));
        drop(waker);
        // Each attempt notifies, so the wait would not poll unless this did.
        let attempt = || self.lock_and_notify().engine.abandon(id).then_some(());
        self.wait_until("giving up a transfer", Awaited::Operation(id), || {
            attempt().or_else(|| self.progress().then(attempt)?)
        });
    }

    /// Waits, in the MPI function `call`, for a message that matches, and gives the first one's envelope.
    #[inline(always)]
    pub fn probe(&self, call: &'static str, from: Rank, label: Label) -> Envelope {
        forward!(self.probe(call, from, label));
        let mut state = self.lock_and_notify();
        let may_linger = self.may_linger(&state);
        let peeked = state.engine.try_peek(from, label, may_linger);
        drop(state);
        peeked.unwrap_or_else(|| {
            let probe = || self.lock().engine.probe(from, label);
            self.wait_until(call, Awaited::Probe(from, label), probe)
        })
    }

    /// As [`probe`](Self::probe), but makes progress once instead of waiting.
    #[inline(always)]
    pub fn try_probe(&self, from: Rank, label: Label) -> Option<Envelope> {
        forward!(self.try_probe(from, label));
        let mut state = self.lock();
        if let Some(found) = state.engine.probe(from, label) {
            return Some(found);
        }
        self.poll_with(state).then(|| self.lock().engine.probe(from, label))?
    }

    /// The fast path of [`try_probe`](Self::try_probe): whether no probe could find anything. If so,
    /// this counts as its progress.
    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        if self.is_guest() {
            return false;
        }
        let mut state = self.lock();
        if state.engine.has_unexpected() || !self.skips_poll(&mut state) {
            cold_path();
            return false;
        }
        drop(state);
        self.count_idle_poll();
        true
    }

    /// Finds the first message that matches, and claims it if its signature is admitted. It waits for
    /// one if there is a `blocking_call`, and otherwise makes progress once.
    pub fn claim(
        &self,
        blocking_call: Option<&'static str>,
        from: Rank,
        label: Label,
    ) -> Option<Probed> {
        forward!(
            self.claim_for_guest(blocking_call, from, label)
                .map(|(envelope, claim)| Probed { envelope, claim })
        );
        let attempt = || {
            let engine = &mut self.lock().engine;
            let envelope = engine.probe(from, label)?;
            let may_claim = label.admits(envelope.label.signature);
            Some(Probed { envelope, claim: may_claim.then(|| engine.claim(from, label)).flatten() })
        };
        match blocking_call {
            Some(call) => Some(self.wait_until(call, Awaited::Probe(from, label), attempt)),
            None => attempt().or_else(|| self.poll().then(attempt)?),
        }
    }
}
