//! Receives into a `Vec` that is allocated when the message's length is known.

use std::ptr::NonNull;

use super::Calls;
use super::mode::{Running, Single};
use crate::address::origin;
use crate::element::{Shape, datatype_of, reserved_vec};
use crate::raw::{self, Sink};
use crate::request::{ActiveRequest, Value};
use crate::{Communicator, Element, Result, Source, Status, Tag};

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
        self.call("recv_vec", || self.recv_vec_as(T::SHAPE, from.into(), tag.into()))
    }

    /// `shape` names the elements, which have the layout of `T`.
    pub(super) fn recv_vec_as<T: Element>(
        &self,
        shape: &Shape,
        from: Source,
        tag: Tag,
    ) -> Result<(Vec<T>, Status)> {
        let (from, mut target) = (origin(from, tag, shape.signature())?, Vec::new());
        // SAFETY: the target outlives the receive, and is not touched during it.
        let request = unsafe { self.raw().irecv_into(sink_for(NonNull::from(&mut target)), from) }?;
        let status = Status::of(self.raw().runtime().wait_in("MPI_Recv", request), shape)?;
        // SAFETY: it is the status of the receive into this target.
        Ok(unsafe { filled(target, status) })
    }
}

impl<'a, M: Single<'a>> Calls<M> {
    /// Starts [`Communicator::recv_vec`]. It matches in posting order, as any other receive does.
    pub fn recv_vec<T: Element>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<M::Request<(Vec<T>, Status)>> {
        self.call("recv_vec", || self.recv_vec_as(T::SHAPE, from.into(), tag.into(), Ok))
    }

    /// As [`Communicator::recv_vec_as`]. The request gives what `convert` makes of the message.
    pub(super) fn recv_vec_as<T: Element, U: Send + 'a>(
        &self,
        shape: &'static Shape,
        from: Source,
        tag: Tag,
        convert: fn((Vec<T>, Status)) -> Result<U>,
    ) -> Result<M::Request<U>> {
        let (from, target) = (origin(from, tag, shape.signature())?, AliasedVec::new());
        // SAFETY: the request's value keeps the target, untouched until the receive has ended.
        unsafe {
            let request = self.0.communicator().raw().irecv_into(sink_for(target.0), from)?;
            let value =
                Value::Deferred(Box::new(move |status| convert(filled(target.take(), status))));
            Ok(self.0.adopt(Running::new(ActiveRequest::receive(request, shape), value)))
        }
    }
}

/// A sink that replaces the `Vec` at `target` by one with capacity for the message. If there is
/// no memory for that, the message is truncated to nothing.
fn sink_for<T: Element>(target: NonNull<Vec<T>>) -> Sink {
    unsafe extern "C" fn make<T: Element>(target: *mut u8, bytes: usize) -> Sink {
        let count =
            if T::SHAPE.packed_size() == 0 { 0 } else { bytes.div_ceil(T::SHAPE.packed_size()) };
        let Ok(elements) = reserved_vec::<T>(count) else { return Sink::EMPTY };
        // SAFETY: whoever posted the receive keeps the target, and leaves it alone meanwhile.
        let target = unsafe { &mut *target.cast::<Vec<T>>() };
        *target = elements;
        raw::Buffer { base: target.as_mut_ptr().cast(), count, datatype: datatype_of::<T>() }.sink()
    }
    Sink::deferred(target.as_ptr().cast(), make::<T>)
}

/// # Safety
/// `status` is that of a receive into `target`, by way of [`sink_for`].
unsafe fn filled<T>(mut target: Vec<T>, status: Status) -> (Vec<T>, Status) {
    // SAFETY: every field of so many elements has arrived, and any bytes make an element.
    unsafe { target.set_len(status.count()) };
    (target, status)
}

/// A boxed `Vec` that the library may write to while its owner is moved, which a `Box` forbids.
struct AliasedVec<T>(NonNull<Vec<T>>);

// SAFETY: it owns the `Vec`.
unsafe impl<T: Send> Send for AliasedVec<T> {}

impl<T> AliasedVec<T> {
    fn new() -> Self {
        Self(NonNull::from(Box::leak(Box::default())))
    }

    fn take(mut self) -> Vec<T> {
        // SAFETY: it owns the `Vec`, and is used up only once the library has done with it.
        std::mem::take(unsafe { self.0.as_mut() })
    }
}

impl<T> Drop for AliasedVec<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a `Box`, and the library has done with it.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
