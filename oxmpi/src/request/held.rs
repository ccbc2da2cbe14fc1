//! What a request keeps while the library uses it.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::task::{Context, Poll};

use crate::element::Shape;
use crate::instance::Instance;
use crate::raw::{self, Completion, Runtime};
use crate::{Result, Status};

/// A request in progress, and how to read its completion.
#[derive(Clone, Copy)]
pub(crate) struct ActiveRequest {
    pub(crate) request: raw::Request,
    /// The elements that it receives, if it has a status.
    pub(crate) expects: Option<&'static Shape>,
    pub(crate) cancellation: Cancellation,
}

/// Four bytes wide, to leave no padding: a padded struct is copied field by field, which stalls
/// store forwarding.
#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
pub(crate) enum Cancellation {
    Allowed,
    /// The program is told, and completes the request when it likes.
    Advisory,
    Impossible,
}

impl ActiveRequest {
    /// An operation that has no status, and cannot be cancelled.
    #[inline]
    pub(crate) const fn plain(request: raw::Request) -> Self {
        Self { request, expects: None, cancellation: Cancellation::Impossible }
    }

    #[inline]
    pub(crate) const fn receive(request: raw::Request, shape: &'static Shape) -> Self {
        Self { request, expects: Some(shape), cancellation: Cancellation::Allowed }
    }

    /// Whether it ended in the call that started it, as a small send does.
    #[inline]
    pub(super) fn completed_at_start(&self) -> bool {
        self.request == raw::Request::SENT || self.request == raw::Request::NULL_RECEIVE
    }

    #[inline]
    pub(super) fn is_done(&self, instance: &Instance) -> bool {
        let runtime = &instance.runtime;
        instance.is_finalized() || runtime.is_complete(self.request) || {
            runtime.poll();
            runtime.is_complete(self.request)
        }
    }

    pub(super) fn cancel(&self, instance: &Instance) {
        if self.cancellation != Cancellation::Impossible && !instance.is_finalized() {
            // Only a stale request fails, and this one has not been waited for.
            let _ = instance.runtime.cancel(self.request);
        }
    }

    /// After this the request is stale, and the library no longer uses its buffers.
    #[inline(always)]
    pub(super) fn wait(self, runtime: &Runtime, call: &'static str) -> Result<Status> {
        match (runtime.try_take(self.request), self.expects) {
            (Some(status), Some(shape)) => Status::received(status, shape),
            (Some(_), None) => Ok(Status::EMPTY),
            (None, _) => self.wait_slow(runtime, call),
        }
    }

    /// As [`wait`](Self::wait), for a future.
    pub(super) fn poll(self, runtime: &Runtime, context: &Context<'_>) -> Poll<Result<Status>> {
        runtime.await_request(self.request, context).map(|completion| self.read(completion))
    }

    #[inline(never)]
    fn wait_slow(self, runtime: &Runtime, call: &'static str) -> Result<Status> {
        self.read(runtime.wait_in(call, self.request))
    }

    #[inline]
    pub(super) fn read(self, completion: Completion) -> Result<Status> {
        match self.expects {
            Some(shape) => Status::of(completion, shape),
            None => completion.into_result().map(|_| Status::EMPTY),
        }
    }
}

/// Buffers that the library has pointers into.
///
/// Moving a `&mut` or a `Box` would assert that nothing else points to its target. Moving a
/// `MaybeUninit` asserts nothing.
pub(crate) struct Held<T> {
    buffers: MaybeUninit<T>,
    /// Puts a receive's status in its place beside the buffers.
    record: fn(&mut T, Status),
}

impl<T> Held<T> {
    #[inline]
    pub(crate) fn new(buffers: T, record: fn(&mut T, Status)) -> Self {
        Self { buffers: MaybeUninit::new(buffers), record }
    }

    /// Use it only while no operation is in progress, or to start one.
    #[inline]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        // SAFETY: it is initialised for as long as `self` lives.
        unsafe { self.buffers.assume_init_mut() }
    }

    #[inline]
    pub(super) fn record(&mut self, status: Status) {
        (self.record)(self.get_mut(), status);
    }

    #[inline]
    pub(super) fn into_inner(self) -> T {
        // SAFETY: it is initialised, and `self` is not dropped.
        unsafe { ManuallyDrop::new(self).buffers.assume_init_read() }
    }
}

impl<T> Drop for Held<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it is initialised, and is not used again.
        unsafe { self.buffers.assume_init_drop() }
    }
}

/// What waiting for a request returns.
pub(crate) enum Value<'a, T> {
    Held(Held<T>),
    /// It is made at the end, by a closure that keeps whatever the library uses until then.
    Deferred(Box<dyn FnOnce(Status) -> Result<T> + Send + 'a>),
}

impl<T> Value<'_, T> {
    #[inline]
    pub(super) fn finish(self, status: Status) -> Result<T> {
        match self {
            Self::Held(mut held) => {
                held.record(status);
                Ok(held.into_inner())
            }
            Self::Deferred(make) => make(status),
        }
    }

    /// Keeps what would otherwise be freed. References need no keeping.
    ///
    /// # Safety
    /// The result is dropped before anything that the value borrows ends, and on a thread that may
    /// call MPI.
    #[inline(always)]
    pub(super) unsafe fn into_keep_alive(self) -> Option<KeepAlive> {
        if matches!(self, Self::Held(_)) && !std::mem::needs_drop::<T>() {
            return None;
        }
        let boxed: Box<dyn Erased + '_> = Box::new(self);
        // SAFETY: only the lifetime changes, for which the caller vouches.
        let boxed = unsafe { std::mem::transmute::<Box<dyn Erased + '_>, Box<dyn Erased>>(boxed) };
        Some(KeepAlive { _value: boxed })
    }
}

trait Erased {}

impl<T> Erased for T {}

/// Keeps alive the buffers of a request whose handle was dropped.
pub(super) struct KeepAlive {
    _value: Box<dyn Erased>,
}

// SAFETY: buffers are `Send`, and so is a communicator at a thread level that lets two threads
// reach this.
unsafe impl Send for KeepAlive {}
