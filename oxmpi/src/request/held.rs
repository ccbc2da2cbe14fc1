//! What a request keeps while the library uses it.

use std::mem::{ManuallyDrop, MaybeUninit};

use crate::element::Shape;
use crate::raw::{self, Completion, Runtime};
use crate::{Result, Status};

/// An operation in progress, and how to read its end.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub(crate) request: raw::Request,
    /// The elements that it receives, if it has a status.
    pub(crate) expects: Option<&'static Shape>,
    pub(crate) course: Course,
}

/// As wide as the request, since padding would have a ticket moved in pieces that stall the CPU.
#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
pub(crate) enum Course {
    Cancellable,
    Unstoppable,
}

impl Ticket {
    /// An operation that has no status, and runs to its end.
    #[inline]
    pub(crate) const fn plain(request: raw::Request) -> Self {
        Self { request, expects: None, course: Course::Unstoppable }
    }

    #[inline]
    pub(crate) const fn receive(request: raw::Request, shape: &'static Shape) -> Self {
        Self { request, expects: Some(shape), course: Course::Cancellable }
    }

    /// Whether it ended in the call that started it, as a small send does.
    #[inline]
    pub(super) fn ended_at_once(&self) -> bool {
        self.request == raw::Request::SENT || self.request == raw::Request::NULL_RECEIVE
    }

    #[inline]
    pub(super) fn is_done(&self, runtime: &Runtime) -> bool {
        runtime.is_complete(self.request) || {
            runtime.poll();
            runtime.is_complete(self.request)
        }
    }

    pub(super) fn cancel(&self, runtime: &Runtime) {
        if self.course == Course::Cancellable {
            // Only a stale request fails, and a ticket's holder has not yet waited for it.
            let _ = runtime.cancel(self.request);
        }
    }

    /// After this the request is stale, and the library no longer uses its buffers.
    #[inline(always)]
    pub(super) fn wait(self, runtime: &Runtime, call: &'static str) -> Result<Status> {
        match (runtime.try_take(self.request), self.expects) {
            (Some(status), Some(shape)) => Status::received(status, shape),
            (Some(_), None) => Ok(Status::EMPTY),
            (None, _) => self.wait_generally(runtime, call),
        }
    }

    #[inline(never)]
    fn wait_generally(self, runtime: &Runtime, call: &'static str) -> Result<Status> {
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
    Later(Box<dyn FnOnce(Status) -> Result<T> + Send + 'a>),
}

impl<T> Value<'_, T> {
    #[inline]
    pub(super) fn finish(self, status: Status) -> Result<T> {
        match self {
            Self::Held(mut held) => {
                held.record(status);
                Ok(held.into_inner())
            }
            Self::Later(make) => make(status),
        }
    }

    /// Keeps what would otherwise be freed. References need no keeping.
    ///
    /// # Safety
    /// The result is dropped before anything that the value borrows ends, and on a thread that may
    /// call MPI.
    #[inline(always)]
    pub(super) unsafe fn into_keepsake(self) -> Option<Keepsake> {
        if matches!(self, Self::Held(_)) && !std::mem::needs_drop::<T>() {
            return None;
        }
        let boxed: Box<dyn Anything + '_> = Box::new(self);
        // SAFETY: only the lifetime changes, for which the caller vouches.
        let boxed =
            unsafe { std::mem::transmute::<Box<dyn Anything + '_>, Box<dyn Anything>>(boxed) };
        Some(Keepsake { _value: boxed })
    }
}

trait Anything {}

impl<T> Anything for T {}

/// The buffers of a request whose handle is gone.
pub(super) struct Keepsake {
    _value: Box<dyn Anything>,
}

// SAFETY: buffers are `Send`, and so is a communicator wherever two threads can reach a keepsake.
unsafe impl Send for Keepsake {}
