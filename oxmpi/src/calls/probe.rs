//! Probes and matched probes (MPI 4.1, section 3.8).

use std::fmt;
use std::marker::PhantomData;

use super::point_to_point::record_second;
use crate::address::origin;
use crate::element::{Shape, zeroed_vec};
use crate::instance::{Instance, UniverseBorrow};
use crate::request::{ActiveRequest, Held, Value};
use crate::{
    Buffer, BufferMut, Communicator, Element, Envelope, Request, Result, Source, Stable, Status,
    Tag, raw,
};

/// A probe finds messages of every element type.
const ANY_TYPE: u64 = 0;

/// # Probes
impl<'u> Communicator<'u> {
    /// Waits for a message, and describes it without receiving it.
    pub fn probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Envelope> {
        self.call("probe", || {
            self.raw().probe(origin(from.into(), tag.into(), ANY_TYPE)?).map(Envelope)
        })
    }

    /// Like [`probe`](Self::probe), but returns `None` at once if no message has come.
    pub fn try_probe(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Option<Envelope>> {
        self.call("try_probe", || {
            Ok(self.raw().iprobe(origin(from.into(), tag.into(), ANY_TYPE)?)?.map(Envelope))
        })
    }

    /// Waits for a message, and claims it so that no other receive or thread can: a matched probe.
    ///
    /// ```
    /// # let universe = oxmpi::init()?;
    /// # let world = universe.world();
    /// world.bsend(&[1_u16, 2], world.rank(), 5)?;
    /// let message = world.mprobe(oxmpi::Any, oxmpi::Any)?;
    /// assert_eq!(message.envelope().tag(), 5);
    /// assert_eq!(message.recv_vec::<u16>()?.0, [1, 2]);
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    pub fn mprobe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Message<'u>> {
        self.call("mprobe", || {
            Ok(self.wrap_message(self.raw().mprobe(origin(from.into(), tag.into(), ANY_TYPE)?)?))
        })
    }

    /// Like [`mprobe`](Self::mprobe), but returns `None` at once if no message has come.
    pub fn try_mprobe(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Option<Message<'u>>> {
        self.call("try_mprobe", || {
            let found = self.raw().improbe(origin(from.into(), tag.into(), ANY_TYPE)?)?;
            Ok(found.map(|message| self.wrap_message(message)))
        })
    }

    fn wrap_message(&self, message: raw::Message) -> Message<'u> {
        let (instance, envelope) = (self.instance(), Envelope(message.status()));
        Message { instance, envelope, matched: Some(message), universe: PhantomData }
    }
}

/// A message that [`Communicator::mprobe`] has claimed.
///
/// Dropping it discards the message, and so does receiving it as the wrong type.
/// [`Envelope::count`] checks the type beforehand.
#[must_use = "the message is discarded unless it is received"]
pub struct Message<'u> {
    instance: &'static Instance,
    envelope: Envelope,
    /// `None` once its receive has been posted.
    matched: Option<raw::Message>,
    universe: UniverseBorrow<'u>,
}

impl<'u> Message<'u> {
    /// Its source, tag and length.
    pub fn envelope(&self) -> Envelope {
        self.envelope
    }

    /// Receives it into the front of `buffer`.
    pub fn recv<B: BufferMut + ?Sized>(self, buffer: &mut B) -> Result<Status> {
        self.recv_as(B::Item::SHAPE, buffer)
    }

    /// `shape` names the elements, which have the layout of the buffer's.
    pub(super) fn recv_as<B: BufferMut + ?Sized>(
        self,
        shape: &Shape,
        buffer: &mut B,
    ) -> Result<Status> {
        let instance = self.instance;
        instance.call("recv", || {
            // SAFETY: the buffer is borrowed until the receive has ended.
            let request = unsafe { self.post(shape, buffer) }?;
            Status::of(instance.runtime.wait_in("MPI_Mrecv", request), shape)
        })
    }

    /// Receives it, whatever its length.
    pub fn recv_vec<T: Element>(self) -> Result<(Vec<T>, Status)> {
        let mut elements = zeroed_vec(self.envelope.count::<T>()?)?;
        let status = self.recv(&mut elements)?;
        Ok((elements, status))
    }

    /// Starts [`recv`](Self::recv), as a request that owns its buffer.
    pub fn start_recv<B>(self, buffer: B) -> Result<Request<'u, (B, Status)>>
    where
        B: BufferMut + Stable + 'static,
    {
        let (instance, mut held) =
            (self.instance, Held::new((buffer, Status::EMPTY), record_second));
        // SAFETY: the request holds the buffer, which is `'static`.
        unsafe {
            let request =
                instance.call("start_recv", || self.post(B::Item::SHAPE, &mut held.get_mut().0))?;
            let active = ActiveRequest::receive(request, B::Item::SHAPE);
            Ok(Request::new(instance, active, Value::Held(held)))
        }
    }

    /// # Safety
    /// The buffer's elements stay where they are, and untouched, until the request ends.
    unsafe fn post<B: BufferMut + ?Sized>(
        mut self,
        shape: &Shape,
        buffer: &mut B,
    ) -> Result<raw::Request> {
        self.envelope.check_type(shape)?;
        let region = buffer.region_mut();
        let target = region.whole()?;
        // SAFETY: the caller's promise.
        unsafe { self.matched.take().expect("a message is received once").irecv(target) }
    }
}

/// The sender may be waiting, so the message is received, into nothing.
impl Drop for Message<'_> {
    fn drop(&mut self) {
        let Some(matched) = self.matched.take().filter(|_| !self.instance.is_finalized()) else {
            return;
        };
        let nothing = <[u8]>::region(&[]);
        // SAFETY: the buffer is empty.
        let request = nothing.whole().and_then(|target| unsafe { matched.irecv(target) });
        // It fails only if the rank is out of requests, and finalizing then reports the message.
        let _ = request.and_then(|request| self.instance.runtime.free(request));
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Message").field(&self.envelope).finish()
    }
}
