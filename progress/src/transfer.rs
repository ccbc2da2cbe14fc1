//! Sends and receives between world ranks as futures: what collectives are written in.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use oxmpi_base::Result;
use oxmpi_btl::Rank;
use oxmpi_pml::{End, Envelope, Id, Label, Mode, Outcome, Sink, Source};

use crate::progress::Progress;

/// A send or receive that has started. It gives the bytes received, or 0 for a send. A receive whose
/// message does not fill its room is [judged](Progress::judge_length), so that no scratch memory is
/// ever taken for data.
///
/// Dropping it early gives it up, without waiting for a matching call: its memory is not touched
/// again, though a send still arrives.
#[must_use = "dropping a transfer gives it up"]
pub struct Transfer<'a> {
    progress: &'a Progress,
    id: Option<Id>,
    /// The receive's own, to report a mismatch with.
    signature: u64,
    may_be_short: bool,
}

impl<'a> Transfer<'a> {
    /// Starts a standard send.
    ///
    /// # Safety
    /// The data stays readable and unchanged until the transfer ends or is dropped.
    #[inline]
    pub unsafe fn send(progress: &'a Progress, to: Rank, label: Label, source: Source) -> Self {
        // SAFETY: the caller's promise.
        Self::of(progress, unsafe { progress.send(to, label, source, Mode::Standard) }, label)
    }

    /// Starts a receive.
    ///
    /// # Safety
    /// The room stays writable, and nothing else uses it, until the transfer ends or is dropped.
    #[inline]
    pub unsafe fn receive(progress: &'a Progress, from: Rank, label: Label, sink: Sink) -> Self {
        // SAFETY: the caller's promise.
        Self::of(progress, Some(unsafe { progress.receive(from, label, sink) }), label)
    }

    /// Starts a send, if there is one, and a receive. If the receive fails, the send is not waited for.
    ///
    /// # Safety
    /// As for [`send`](Self::send) and [`receive`](Self::receive).
    #[inline(always)]
    pub unsafe fn exchange(
        progress: &'a Progress,
        label: Label,
        outgoing: Option<(Rank, Source)>,
        (from, sink): (Rank, Sink),
    ) -> impl Future<Output = Result<usize>> + Unpin + use<'a> {
        // A send polls only if it lacks credit, so it loses little by going first.
        // SAFETY: the caller's promise.
        let (send, receive) = unsafe {
            let send = match outgoing {
                Some((to, source)) => progress.send(to, label, source, Mode::Exchange),
                None => None,
            };
            (Self::of(progress, send, label), Self::receive(progress, from, label, sink))
        };
        Exchange { send, receive, received: 0 }
    }

    /// Takes over an operation that was started with `label`, or stands for a send that has ended.
    #[inline(always)]
    pub fn of(progress: &'a Progress, id: Option<Id>, label: Label) -> Self {
        Self { progress, id, signature: label.signature, may_be_short: false }
    }

    /// Lets a receive take a message that is shorter than its room.
    pub fn or_shorter(mut self) -> Self {
        self.may_be_short = true;
        self
    }

    /// Whether there is nothing to wait for, as after most short sends.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.id.is_none()
    }

    fn poll_operation(&mut self, id: Id, context: &Context<'_>) -> Poll<Result<usize>> {
        let Outcome { end, message, room } = ready!(self.progress.poll_finish(id, context));
        self.id = None;
        Poll::Ready(match end {
            End::Received if message.len == room || (message.len < room && self.may_be_short) => {
                Ok(message.len)
            }
            End::Sent | End::Cancelled => Ok(0),
            _ => self.judge(end, message, room),
        })
    }

    #[cold]
    fn judge(&self, end: End, message: Envelope, room: usize) -> Result<usize> {
        if end == End::SignatureMismatch {
            return Err(self.progress.mismatch(self.signature, &message));
        }
        self.progress.judge_length(self.signature, &message, room).map(|()| message.len)
    }
}

impl Future for Transfer<'_> {
    type Output = Result<usize>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match self.id {
            Some(id) => self.poll_operation(id, context),
            None => Poll::Ready(Ok(0)),
        }
    }
}

impl Drop for Transfer<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.progress.abandon(id);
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
