//! The forms in which arguments and results cross between host and guest.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::{ptr, slice};

use oxmpi_base::{Error, Group, Result};
use oxmpi_pml::{Envelope, Id, Label, MatchedMessage, Mode, Outcome, Sink, Source};
use serde::{Deserialize, Serialize};

use super::boxed::{Boxed, Bytes};
use super::service::{Service, decode, encode};
use super::waker::LentWaker;
use crate::request::{Generalized, Origin, Request};
use crate::status::{Completion, Status};

/// A type that has a form with C's layout.
pub(crate) trait Marshal {
    type Form;

    fn export(self) -> Self::Form;

    /// # Safety
    /// The form came from `export`, and what that borrowed is alive.
    unsafe fn import(form: Self::Form) -> Self;
}

macro_rules! as_they_are {
    ($($type:ty),*) => {
        $(impl Marshal for $type {
            type Form = Self;

            #[inline(always)]
            fn export(self) -> Self {
                self
            }

            #[inline(always)]
            unsafe fn import(form: Self) -> Self {
                form
            }
        })*

        pub(super) const SIZES: &[u8] = &[$(size_of::<$type>() as u8),*];
    };
}

as_they_are!(
    (),
    bool,
    i32,
    u32,
    u64,
    usize,
    *mut u8,
    Id,
    Label,
    Envelope,
    Outcome,
    Mode,
    Source,
    Sink,
    MatchedMessage,
    Request,
    Status,
    LentWaker,
    Bytes,
    Slice<Request>,
    Polled<()>
);

#[repr(C)]
pub(crate) struct Slice<T>(*const T, usize);

impl<T> Slice<T> {
    pub(crate) fn of(items: &[T]) -> Self {
        Self(items.as_ptr(), items.len())
    }

    /// # Safety
    /// What it was made of is still borrowed.
    pub(crate) unsafe fn get(&self) -> &[T] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(self.0, self.1) }
    }
}

impl Marshal for &'static str {
    type Form = Slice<u8>;

    #[inline(always)]
    fn export(self) -> Slice<u8> {
        Slice(self.as_ptr(), self.len())
    }

    #[inline(always)]
    unsafe fn import(Slice(start, len): Slice<u8>) -> Self {
        // SAFETY: the caller's promise.
        unsafe { str::from_utf8_unchecked(slice::from_raw_parts(start, len)) }
    }
}

#[repr(C, u8)]
pub(crate) enum Either<A, B> {
    First(A),
    Second(B),
}

impl<T: Marshal, E: Marshal> Marshal for Result<T, E> {
    type Form = Either<T::Form, E::Form>;

    #[inline(always)]
    fn export(self) -> Self::Form {
        match self {
            Ok(value) => Either::First(value.export()),
            Err(error) => Either::Second(error.export()),
        }
    }

    #[inline(always)]
    unsafe fn import(form: Self::Form) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            match form {
                Either::First(value) => Ok(T::import(value)),
                Either::Second(error) => Err(E::import(error)),
            }
        }
    }
}

impl<T: Marshal> Marshal for Option<T> {
    type Form = Either<T::Form, ()>;

    #[inline(always)]
    fn export(self) -> Self::Form {
        self.ok_or(()).export()
    }

    #[inline(always)]
    unsafe fn import(form: Self::Form) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Result::<T, ()>::import(form) }.ok()
    }
}

impl<T: Marshal> Marshal for Poll<T> {
    type Form = Either<T::Form, ()>;

    #[inline(always)]
    fn export(self) -> Self::Form {
        if let Self::Ready(value) = self { Some(value) } else { None }.export()
    }

    #[inline(always)]
    unsafe fn import(form: Self::Form) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Option::import(form) }.map_or(Self::Pending, Self::Ready)
    }
}

#[repr(C)]
pub(crate) struct Pair<A, B>(A, B);

impl<A: Marshal, B: Marshal> Marshal for (A, B) {
    type Form = Pair<A::Form, B::Form>;

    #[inline(always)]
    fn export(self) -> Self::Form {
        Pair(self.0.export(), self.1.export())
    }

    #[inline(always)]
    unsafe fn import(Pair(first, second): Self::Form) -> Self {
        // SAFETY: the caller's promise.
        unsafe { (A::import(first), B::import(second)) }
    }
}

impl Marshal for Error {
    type Form = Bytes;

    #[cold]
    fn export(self) -> Bytes {
        encode(self).into()
    }

    #[cold]
    unsafe fn import(form: Bytes) -> Self {
        decode(&form)
    }
}

impl Marshal for Completion {
    type Form = <((Status, u64), Option<Error>) as Marshal>::Form;

    #[inline]
    fn export(self) -> Self::Form {
        ((self.status, self.context), self.error).export()
    }

    #[inline]
    unsafe fn import(form: Self::Form) -> Self {
        // SAFETY: the caller's promise.
        let ((status, context), error) = unsafe { Marshal::import(form) };
        Self { status, error, context }
    }
}

impl Marshal for Origin {
    type Form = Either<usize, usize>;

    #[inline]
    fn export(self) -> Self::Form {
        match self {
            Self::Rank(rank) => Either::First(rank),
            Self::AmongHosts(group) => Either::Second(group),
            Self::Among(_) => unreachable!("a guest's communicators name their host's groups"),
        }
    }

    #[inline]
    unsafe fn import(form: Self::Form) -> Self {
        match form {
            Either::First(rank) => Self::Rank(rank),
            Either::Second(group) => {
                // SAFETY: the guest's communicator keeps the host's alive.
                Self::Among(unsafe { &*ptr::with_exposed_provenance::<Group>(group) }.clone())
            }
        }
    }
}

pub(crate) type Task<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// A future that stays where it is, with `owner` if that is given over.
#[repr(C)]
pub(crate) struct Polled<T: Marshal> {
    future: *mut (),
    poll: unsafe extern "C" fn(*mut (), LentWaker) -> Either<T::Form, ()>,
    owner: Either<Boxed, ()>,
}

impl<T: Marshal> Polled<T> {
    /// # Safety
    /// The future outlives the result, and nothing else uses it meanwhile.
    #[inline(always)]
    pub(crate) unsafe fn borrowing<F: Future<Output = T>>(future: Pin<&mut F>) -> Self {
        // SAFETY: it is only ever pinned again.
        let future = ptr::from_mut(unsafe { future.get_unchecked_mut() }).cast();
        Self { future, poll: poll::<F>, owner: Either::Second(()) }
    }
}

unsafe extern "C" fn poll<F: Future<Output: Marshal>>(
    future: *mut (),
    waker: LentWaker,
) -> Either<<F::Output as Marshal>::Form, ()> {
    // SAFETY: the caller has the only use of a pinned `F`, and lends a live waker.
    unsafe { waker.with(|context| Pin::new_unchecked(&mut *future.cast::<F>()).poll(context)) }
        .export()
}

impl<T: Marshal> Future for Polled<T> {
    type Output = T;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut std::task::Context<'_>) -> Poll<T> {
        // SAFETY: the future is alive, and the waker is during the call.
        unsafe { Marshal::import((self.poll)(self.future, LentWaker::of(context.waker()))) }
    }
}

impl Marshal for Task<'static, Completion> {
    type Form = Polled<Completion>;

    fn export(self) -> Self::Form {
        let owner = Boxed::new(self);
        Polled { future: owner.address(), poll: poll::<Self>, owner: Either::First(owner) }
    }

    unsafe fn import(form: Self::Form) -> Self {
        Box::pin(form)
    }
}

#[derive(Serialize, Deserialize)]
enum Callback {
    Query,
    Free,
    Cancel(bool),
}

impl Marshal for Arc<dyn Generalized> {
    type Form = Service;

    fn export(self) -> Service {
        Service::new(move |callback| match callback {
            Callback::Query => encode(self.query()),
            Callback::Free => encode(self.free()),
            Callback::Cancel(is_complete) => encode(self.cancel(is_complete)),
        })
    }

    unsafe fn import(form: Service) -> Self {
        Arc::new(form)
    }
}

impl Generalized for Service {
    fn query(&self) -> (Status, Result<()>) {
        self.ask(Callback::Query)
    }

    fn free(&self) -> Result<()> {
        self.ask(Callback::Free)
    }

    fn cancel(&self, is_complete: bool) -> Result<()> {
        self.ask(Callback::Cancel(is_complete))
    }
}
