//! Sends and receives.

use std::sync::Arc;

use super::Calls;
use super::mode::Mode;
use crate::address::{destination, origin};
use crate::element::{Shape, zeroed};
use crate::raw::{Comm, Mode as SendMode};
use crate::request::ActiveRequest;
use crate::{
    Buffer, BufferMut, Communicator, Element, Error, ErrorKind, Result, Source, Stable, Status, Tag,
};

macro_rules! sends {
    ($($(#[$doc:meta])* fn $name:ident = $mode:ident;)*) => {
        /// # Sends
        ///
        /// A tag is from 0 to `i32::MAX`. A send to `None` does nothing.
        impl Communicator<'_> {$(
            $(#[$doc])*
            #[inline]
            pub fn $name<B: Buffer + ?Sized>(
                &self,
                data: &B,
                to: impl Into<Option<usize>>,
                tag: i32,
            ) -> Result<()> {
                self.call(
                    stringify!($name),
                    #[inline(always)]
                    || self.send_as(B::Item::SHAPE, data, to.into(), tag, SendMode::$mode),
                )
            }
        )*}

        /// # Sends
        impl<'a, M: Mode<'a>> Calls<M> {$(
            #[doc = concat!("Starts [`Communicator::", stringify!($name), "`].")]
            #[inline]
            pub fn $name<B: Stable + 'a>(
                &self,
                data: B,
                to: impl Into<Option<usize>>,
                tag: i32,
            ) -> Result<M::Request<B>> {
                let to = destination(to.into(), tag, B::Item::SHAPE);
                let start = move |data: &mut B, comm: &Arc<Comm>| {
                    let data = B::region(data);
                    // SAFETY: the request holds the data.
                    unsafe { comm.isend(data.whole()?, to, SendMode::$mode) }.map(ActiveRequest::plain)
                };
                self.call(stringify!($name), #[inline(always)] || self.message(data, |_, _| {}, start))
            }
        )*}
    };
}

sends! {
    /// Sends `data`. A large message waits for its receive, so two ranks must not both send first.
    ///
    /// ```
    /// # let universe = oxmpi::init()?;
    /// # let world = universe.world();
    /// if world.rank() == 1 {
    ///     world.send(&[1.5, 2.5], 0, 7)?;
    /// } else if world.rank() == 0 && world.size() > 1 {
    ///     let mut pair = [0.0; 2];
    ///     world.recv(&mut pair, 1, 7)?;
    /// }
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    fn send = Standard;

    /// Sends `data`, and waits until a receive has matched it: a synchronous send.
    fn ssend = Synchronous;

    /// Sends a copy of `data`, and so never waits: a buffered send. No buffer need be attached.
    fn bsend = Buffered;

    /// A ready send, for a receive that is already posted. It is the same as [`send`](Self::send).
    fn rsend = Standard;
}

/// # Receives
///
/// The source is a rank, [`Any`](crate::Any) or `None`, and the tag a number or `Any`.
///
/// A message that is longer than its buffer is consumed, and is an [`ErrorKind::Truncated`]. One of
/// another element type is an [`ErrorKind::Type`] that names both types, and is left to be received
/// as the right one.
impl Communicator<'_> {
    /// Receives a message into the front of `buffer`.
    ///
    /// ```
    /// # let universe = oxmpi::init()?;
    /// # let world = universe.world();
    /// world.bsend(&[1.5_f32, 2.5], world.rank(), 7)?;
    ///
    /// let error = world.recv(&mut [0_u32; 2], oxmpi::Any, 7).unwrap_err();
    /// assert!(error.to_string().ends_with("holds f32, but the receiver asked for u32"));
    ///
    /// let mut numbers = [0.0_f32; 8];
    /// let status = world.recv(&mut numbers, oxmpi::Any, 7)?;
    /// assert_eq!(numbers[..status.count()], [1.5, 2.5]);
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    #[inline]
    pub fn recv<B: BufferMut + ?Sized>(
        &self,
        buffer: &mut B,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Status> {
        self.call(
            "recv",
            #[inline(always)]
            || {
                let from = origin(from.into(), tag.into(), B::Item::SHAPE.signature())?;
                let target = buffer.region_mut();
                // SAFETY: the buffer is borrowed exclusively, and any bytes make its elements.
                Status::of(unsafe { self.raw().recv(target.whole()?, from) }, B::Item::SHAPE)
            },
        )
    }

    /// Receives a message of exactly one element.
    #[inline]
    pub fn recv_value<T: Element>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Status)> {
        let mut value = [zeroed()];
        let status = self.recv(&mut value, from, tag)?;
        let is_sizeless = T::SHAPE.packed_size() == 0;
        if status.count() == 1 || is_sizeless {
            Ok((value[0], status))
        } else {
            self.call("recv_value", || Err(no_value(status)))
        }
    }

    /// Sends and receives at once, so that ranks can pass data round a ring without deadlock.
    #[inline]
    pub fn sendrecv<S: Buffer + ?Sized, R: BufferMut + ?Sized>(
        &self,
        data: &S,
        to: impl Into<Option<usize>>,
        send_tag: i32,
        buffer: &mut R,
        from: impl Into<Source>,
        recv_tag: impl Into<Tag>,
    ) -> Result<Status> {
        self.call(
            "sendrecv",
            #[inline(always)]
            || {
                let to = destination(to.into(), send_tag, S::Item::SHAPE);
                let from = origin(from.into(), recv_tag.into(), R::Item::SHAPE.signature())?;
                let (data, target) = (data.region(), buffer.region_mut());
                // SAFETY: the data is borrowed, and the buffer exclusively.
                let completion =
                    unsafe { self.raw().sendrecv(data.whole()?, to, target.whole()?, from) };
                Status::of(completion, R::Item::SHAPE)
            },
        )
    }

    /// Like [`sendrecv`](Self::sendrecv), with what arrives replacing what was sent.
    pub fn sendrecv_replace<B: BufferMut + ?Sized>(
        &self,
        buffer: &mut B,
        to: impl Into<Option<usize>>,
        send_tag: i32,
        from: impl Into<Source>,
        recv_tag: impl Into<Tag>,
    ) -> Result<Status> {
        self.call("sendrecv_replace", || {
            let to = destination(to.into(), send_tag, B::Item::SHAPE);
            let from = origin(from.into(), recv_tag.into(), to.signature)?;
            let data = buffer.region_mut();
            // SAFETY: the data is borrowed exclusively.
            Status::of(
                unsafe { self.raw().sendrecv_replace(data.whole()?, to, from) },
                B::Item::SHAPE,
            )
        })
    }

    #[inline(always)]
    pub(super) fn send_as(
        &self,
        shape: &Shape,
        data: &(impl Buffer + ?Sized),
        to: Option<usize>,
        tag: i32,
        mode: SendMode,
    ) -> Result<()> {
        // SAFETY: the data is borrowed until the send has ended.
        unsafe { self.raw().send(data.region().whole()?, destination(to, tag, shape), mode) }
    }
}

#[cold]
fn no_value(status: Status) -> Error {
    let message = match status.source() {
        Some(rank) => format!("the message from rank {rank} with tag {} is empty", status.tag()),
        None => "no value comes from `None`: use `recv`, which leaves its buffer as it was".into(),
    };
    Error::new(ErrorKind::Count, message)
}

/// # Receives
impl<'a, M: Mode<'a>> Calls<M> {
    /// Starts [`Communicator::recv`].
    #[inline(always)]
    pub fn recv<B: BufferMut + Stable + 'a>(
        &self,
        buffer: B,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<M::Request<(B, Status)>> {
        self.call(
            "recv",
            #[inline(always)]
            || {
                let from = origin(from.into(), tag.into(), B::Item::SHAPE.signature())?;
                self.message((buffer, Status::EMPTY), record_second, move |(buffer, _), comm| {
                    // SAFETY: the request holds the buffer, and any bytes make its elements.
                    let request = unsafe { comm.irecv(B::region_mut(buffer).whole()?, from) }?;
                    Ok(ActiveRequest::receive(request, B::Item::SHAPE))
                })
            },
        )
    }

    /// Starts [`Communicator::sendrecv`]. It cannot be cancelled.
    pub fn sendrecv<S: Stable + 'a, R: BufferMut + Stable + 'a>(
        &self,
        data: S,
        to: impl Into<Option<usize>>,
        send_tag: i32,
        buffer: R,
        from: impl Into<Source>,
        recv_tag: impl Into<Tag>,
    ) -> Result<M::Request<(S, R, Status)>> {
        self.call("sendrecv", || {
            let to = destination(to.into(), send_tag, S::Item::SHAPE);
            let from = origin(from.into(), recv_tag.into(), R::Item::SHAPE.signature())?;
            let record = |held: &mut (S, R, Status), status| held.2 = status;
            self.message((data, buffer, Status::EMPTY), record, move |(data, buffer, _), comm| {
                let (data, target) = (S::region(data), R::region_mut(buffer));
                // SAFETY: the request holds both buffers.
                let request = unsafe { comm.isendrecv(data.whole()?, to, target.whole()?, from) }?;
                Ok(ActiveRequest { expects: Some(R::Item::SHAPE), ..ActiveRequest::plain(request) })
            })
        })
    }

    /// Starts [`Communicator::sendrecv_replace`]. It cannot be cancelled.
    pub fn sendrecv_replace<B: BufferMut + Stable + 'a>(
        &self,
        buffer: B,
        to: impl Into<Option<usize>>,
        send_tag: i32,
        from: impl Into<Source>,
        recv_tag: impl Into<Tag>,
    ) -> Result<M::Request<(B, Status)>> {
        self.call("sendrecv_replace", || {
            let to = destination(to.into(), send_tag, B::Item::SHAPE);
            let from = origin(from.into(), recv_tag.into(), to.signature)?;
            self.message((buffer, Status::EMPTY), record_second, move |(buffer, _), comm| {
                // SAFETY: the request holds the buffer.
                let request =
                    unsafe { comm.isendrecv_replace(B::region_mut(buffer).whole()?, to, from) }?;
                Ok(ActiveRequest { expects: Some(B::Item::SHAPE), ..ActiveRequest::plain(request) })
            })
        })
    }
}

#[inline]
pub(super) fn record_second<B>(held: &mut (B, Status), status: Status) {
    held.1 = status;
}
