//! Receives into a `Vec` that is allocated when the message's length is known.

use std::ptr::NonNull;

use super::{Calls, mode};
use crate::address::origin;
use crate::element::{Shape, datatype_of, reserved_vec};
use crate::raw::{self, Sink};
use crate::request::{Ticket, Value};
use crate::{Communicator, Element, Request, Result, Source, Status, Tag};

impl Communicator<'_> {
    /// Receives a message of any length.
    ///
    /// ```
    /// # let universe = oxmpi::init()?;
    /// # let world = universe.world();
    /// world.bsend("any length".as_bytes(), world.rank(), 0)?;
    /// let (bytes, _) = world.recv_vec::<u8>(oxmpi::Any, 0)?;
    /// assert_eq!(bytes, b"any length");
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    pub fn recv_vec<T: Element>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(Vec<T>, Status)> {
        self.recv_vec_as(T::SHAPE, from.into(), tag.into())
    }

    /// `shape` names the elements, which have the layout of `T`.
    pub(super) fn recv_vec_as<T: Element>(
        &self,
        shape: &Shape,
        from: Source,
        tag: Tag,
    ) -> Result<(Vec<T>, Status)> {
        let (from, mut room) = (origin(from, tag, shape.signature())?, Vec::new());
        // SAFETY: the room outlives the receive, and is not touched during it.
        let request = unsafe { self.raw().irecv_into(sink_for(NonNull::from(&mut room)), from) }?;
        let status = Status::of(self.raw().runtime().wait_in("MPI_Recv", request), shape)?;
        // SAFETY: it is the status of the receive into this room.
        Ok(unsafe { filled(room, status) })
    }
}

impl<'u> Calls<mode::Owned<'_, 'u>> {
    /// Starts [`Communicator::recv_vec`]. It matches in its turn, as any other receive does.
    pub fn recv_vec<T: Element>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Request<'u, (Vec<T>, Status)>> {
        let (comm, room) = (self.communicator(), Parked::new());
        let from = origin(from.into(), tag.into(), T::SHAPE.signature())?;
        // SAFETY: the request's value keeps the room, and touches it only when the receive has ended.
        unsafe {
            let request = comm.raw().irecv_into(sink_for(room.0), from)?;
            let value = Value::Later(Box::new(move |status| Ok(filled(room.take(), status))));
            Ok(Request::new(comm.session(), Ticket::receive(request, T::SHAPE), value))
        }
    }
}

/// A sink that replaces the `Vec` at `room` by one with capacity for the message. If there is no
/// memory for that, the message is truncated to nothing.
fn sink_for<T: Element>(room: NonNull<Vec<T>>) -> Sink {
    unsafe fn make<T: Element>(room: *mut u8, bytes: usize) -> Sink {
        let count =
            if T::SHAPE.packed_size() == 0 { 0 } else { bytes.div_ceil(T::SHAPE.packed_size()) };
        let Ok(elements) = reserved_vec::<T>(count) else { return Sink::EMPTY };
        // SAFETY: whoever posted the receive keeps the room, and leaves it alone meanwhile.
        let room = unsafe { &mut *room.cast::<Vec<T>>() };
        *room = elements;
        raw::Buffer { base: room.as_mut_ptr().cast(), count, datatype: datatype_of::<T>() }.sink()
    }
    Sink::deferred(room.as_ptr().cast(), make::<T>)
}

/// # Safety
/// `status` is that of a receive into `room`, by way of [`sink_for`].
unsafe fn filled<T>(mut room: Vec<T>, status: Status) -> (Vec<T>, Status) {
    // SAFETY: every field of so many elements has arrived, and any bytes make an element.
    unsafe { room.set_len(status.count()) };
    (room, status)
}

/// A boxed `Vec` that the library may write to while its owner is moved, which a `Box` forbids.
struct Parked<T>(NonNull<Vec<T>>);

// SAFETY: it owns the `Vec`.
unsafe impl<T: Send> Send for Parked<T> {}

impl<T> Parked<T> {
    fn new() -> Self {
        Self(NonNull::from(Box::leak(Box::default())))
    }

    fn take(mut self) -> Vec<T> {
        // SAFETY: it owns the `Vec`, and is used up only once the library has done with it.
        std::mem::take(unsafe { self.0.as_mut() })
    }
}

impl<T> Drop for Parked<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a `Box`, and the library has done with it.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
