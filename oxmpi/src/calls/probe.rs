//! Looking at a message before receiving it.

use std::fmt;
use std::marker::PhantomData;

use super::point_to_point::record_second;
use crate::address::origin;
use crate::element::zeroed_vec;
use crate::request::{Held, Ticket, Value};
use crate::universe::Session;
use crate::{
    Buffer, BufferMut, Communicator, Element, Envelope, Request, Result, Source, Stable, Status,
    Tag, Universe, raw,
};

/// A probe finds messages of every element type.
const ANY_TYPE: u64 = 0;

/// # Probes
impl<'u> Communicator<'u> {
    /// Waits for a message, and describes it without receiving it.
    pub fn probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Envelope> {
        self.raw().probe(origin(from.into(), tag.into(), ANY_TYPE)?).map(Envelope)
    }

    /// Like [`probe`](Self::probe), but returns `None` at once if no message has come.
    pub fn try_probe(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Option<Envelope>> {
        Ok(self.raw().iprobe(origin(from.into(), tag.into(), ANY_TYPE)?)?.map(Envelope))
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
        Ok(self.claimed(self.raw().mprobe(origin(from.into(), tag.into(), ANY_TYPE)?)?))
    }

    /// Like [`mprobe`](Self::mprobe), but returns `None` at once if no message has come.
    pub fn try_mprobe(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Option<Message<'u>>> {
        let found = self.raw().improbe(origin(from.into(), tag.into(), ANY_TYPE)?)?;
        Ok(found.map(|message| self.claimed(message)))
    }

    fn claimed(&self, message: raw::Message) -> Message<'u> {
        let (session, envelope) = (self.session(), Envelope(message.status()));
        Message { session, envelope, claim: Some(message), universe: PhantomData }
    }
}

/// A message that [`Communicator::mprobe`] has claimed.
///
/// Dropping it discards the message, and so does receiving it as the wrong type.
/// [`Envelope::count`] checks the type beforehand.
#[must_use = "the message is discarded unless it is received"]
pub struct Message<'u> {
    session: &'static Session,
    envelope: Envelope,
    /// It is taken only by what consumes the message.
    claim: Option<raw::Message>,
    universe: PhantomData<&'u Universe>,
}

impl<'u> Message<'u> {
    /// Its source, tag and length.
    pub fn envelope(&self) -> Envelope {
        self.envelope
    }

    /// Receives it into the front of `buffer`.
    pub fn recv<B: BufferMut + ?Sized>(self, buffer: &mut B) -> Result<Status> {
        let runtime = &self.session.runtime;
        // SAFETY: the buffer is borrowed until the receive has ended.
        let request = unsafe { self.post(buffer) }?;
        Status::of(runtime.wait_in("MPI_Mrecv", request), B::Item::SHAPE)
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
        let (session, mut held) = (self.session, Held::new((buffer, Status::EMPTY), record_second));
        // SAFETY: the request holds the buffer, which is `'static`.
        unsafe {
            let ticket = Ticket::receive(self.post(&mut held.get_mut().0)?, B::Item::SHAPE);
            Ok(Request::new(session, ticket, Value::Held(held)))
        }
    }

    /// # Safety
    /// The buffer's elements stay where they are, and untouched, until the request ends.
    unsafe fn post<B: BufferMut + ?Sized>(mut self, buffer: &mut B) -> Result<raw::Request> {
        self.envelope.check_type(B::Item::SHAPE)?;
        let region = buffer.region_mut();
        let room = region.whole()?;
        // SAFETY: the caller's promise.
        unsafe { self.claim.take().expect("a message is received once").irecv(room) }
    }
}

/// The sender may be waiting, so the message is received, into nothing.
impl Drop for Message<'_> {
    fn drop(&mut self) {
        let Some(claim) = self.claim.take() else { return };
        let nothing = <[u8]>::region(&[]);
        // SAFETY: the room is empty.
        let request = nothing.whole().and_then(|room| unsafe { claim.irecv(room) });
        // It fails only if the rank is out of requests, and finalizing then reports the message.
        let _ = request.and_then(|request| self.session.runtime.free(request));
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Message").field(&self.envelope).finish()
    }
}
