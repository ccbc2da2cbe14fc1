//! Sends and receives between world ranks as futures: what collectives are written in.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use oxmpi_btl::Rank;
use oxmpi_pml::{End, Envelope, Id, Label, Mode, Outcome, Sink, Source};

use super::{Awaited, Runtime};
use crate::request::task_of;
use crate::{Error, ErrorKind, Result};

/// A send or receive that has started. It gives the bytes received, or 0 for a send. A receive fails
/// unless its message fills its room, so that no scratch memory is ever taken for data.
///
/// Dropping it early gives it up, without waiting for a matching call: its memory is not touched
/// again, though a send still arrives.
#[must_use = "dropping a transfer gives it up"]
pub struct Transfer<'a> {
    runtime: &'a Runtime,
    id: Option<Id>,
    /// The receive's own, to report a refusal with.
    signature: u64,
    may_be_short: bool,
}

impl Runtime {
    /// Starts a send.
    ///
    /// # Safety
    /// The data stays readable and unchanged until the transfer ends or is dropped.
    #[inline]
    pub unsafe fn post_send(&self, to: Rank, label: Label, source: Source) -> Transfer<'_> {
        // SAFETY: the caller's promise.
        unsafe { self.post_send_in(Mode::Standard, to, label, source) }
    }

    /// # Safety
    /// As for [`post_send`](Self::post_send).
    #[inline]
    pub(crate) unsafe fn post_send_in(
        &self,
        mode: Mode,
        to: Rank,
        label: Label,
        source: Source,
    ) -> Transfer<'_> {
        // SAFETY: the caller's promise.
        let id = self.survive(unsafe { self.enter().engine.send(to, label, source, mode) });
        Transfer { runtime: self, id, signature: label.signature, may_be_short: false }
    }

    /// Starts a receive.
    ///
    /// # Safety
    /// The room stays writable, and nothing else uses it, until the transfer ends or is dropped.
    #[inline]
    pub unsafe fn post_recv(&self, from: Rank, label: Label, sink: Sink) -> Transfer<'_> {
        // SAFETY: the caller's promise.
        let id = self.survive(unsafe { self.enter().engine.receive(from, label, sink) });
        Transfer { runtime: self, id: Some(id), signature: label.signature, may_be_short: false }
    }

    /// Starts a send and a receive. If the receive fails, the send is not waited for.
    ///
    /// # Safety
    /// As for [`post_send`](Self::post_send) and [`post_recv`](Self::post_recv).
    #[inline]
    pub unsafe fn exchange(
        &self,
        label: Label,
        to: Rank,
        source: Source,
        from: Rank,
        sink: Sink,
    ) -> impl Future<Output = Result<usize>> + Unpin + use<'_> {
        // Nothing arrives between these, so the send loses nothing by going first.
        // SAFETY: the caller's promise.
        let (send, receive) = unsafe {
            (
                self.post_send_in(Mode::Crossing, to, label, source),
                self.post_recv(from, label, sink),
            )
        };
        Exchange { send, receive, received: 0 }
    }

    /// Finishes an operation, or has its end wake the task that is being polled.
    #[inline(always)]
    pub(crate) fn poll_operation(&self, id: Id, context: &Context<'_>) -> Poll<Outcome> {
        let mut core = self.look();
        if let Some(outcome) = core.engine.finish(id) {
            return Poll::Ready(outcome);
        }
        if let Some(task) = task_of(context.waker()) {
            core.engine.watch(id, task);
        }
        Poll::Pending
    }

    /// Gives up an operation. If a transport is writing or reading its memory, that ends first.
    #[cold]
    pub(crate) fn abandon(&self, id: Id) {
        // Entering counts as a change where threads share the lock, so the wait would never poll.
        let is_given_up = || self.enter().engine.abandon(id).then_some(());
        self.wait_until("giving up a transfer", Awaited::Operations(&[id]), || {
            is_given_up().or_else(|| self.progress().then(is_given_up)?)
        });
    }
}

impl Future for Transfer<'_> {
    type Output = Result<usize>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Some(id) = self.id else { return Poll::Ready(Ok(0)) };
        let outcome = ready!(self.runtime.poll_operation(id, context));
        self.id = None;
        let Outcome { end, message, room } = outcome;
        Poll::Ready(match end {
            End::Received if message.len == room || (message.len < room && self.may_be_short) => {
                Ok(message.len)
            }
            End::Sent | End::Cancelled => Ok(0),
            _ => Err(self.failure(end, &message, room)),
        })
    }
}

/// The error of a receive with `room` for another length than its message has.
#[cold]
pub(crate) fn misfit(message: &Envelope, room: usize) -> Error {
    let (len, peer) = (message.len, message.peer);
    let text = format!(
        "world rank {peer} sent {len} bytes of a collective where this rank expects {room}: give \
         all ranks matching counts and types"
    );
    Error::new(if len > room { ErrorKind::Truncated } else { ErrorKind::Mismatch }, text)
}

impl Transfer<'_> {
    /// Lets a receive take a message that is shorter than its room.
    pub fn or_shorter(mut self) -> Self {
        self.may_be_short = true;
        self
    }

    /// Whether there is nothing to wait for, as after most short sends.
    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        self.id.is_none()
    }

    #[cold]
    fn failure(&self, end: End, message: &Envelope, room: usize) -> Error {
        if end == End::Refused {
            return crate::diagnosis::mismatch(self.runtime, self.signature, message);
        }
        misfit(message, room)
    }
}

impl Drop for Transfer<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.runtime.abandon(id);
        }
    }
}

struct Exchange<'a> {
    send: Transfer<'a>,
    receive: Transfer<'a>,
    received: usize,
}

impl Future for Exchange<'_> {
    type Output = Result<usize>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        // A transfer that has ended gives 0 from then on.
        self.received += ready!(Pin::new(&mut self.receive).poll(context))?;
        Pin::new(&mut self.send).poll(context).map_ok(|_| self.received)
    }
}
