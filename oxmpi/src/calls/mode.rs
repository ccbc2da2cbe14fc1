//! The ways in which [`Calls`](crate::Calls) hold buffers. Programs seldom name them.

use std::marker::PhantomData;
use std::sync::Arc;

use crate::raw::Comm;
use crate::request::{ActiveRequest, Held, ScopeTable, Value};
use crate::{Communicator, Pending, Persistent, Request, Result, Shared, Threads};
pub(super) use private::{Kind, Operation, Running};

mod private {
    /// The buffers of an operation. `start` begins it on them, and uses nothing else that it does not
    /// copy. It is given the communicator and, for a persistent collective, the tag reserved for it.
    pub struct Operation<T, F> {
        pub(crate) kind: Kind,
        pub(crate) buffers: super::Held<T>,
        pub(crate) start: F,
    }

    #[derive(Clone, Copy, PartialEq)]
    pub(crate) enum Kind {
        Message,
        Collective,
    }

    pub trait Start<T>: Send + 'static {
        fn start(
            &self,
            buffers: &mut T,
            comm: &super::Arc<super::Comm>,
            tag: Option<i32>,
        ) -> Started;
    }

    pub struct Started(pub(super) super::Result<super::ActiveRequest>);

    /// An operation that has started, and what waiting for it returns.
    pub struct Running<'a, T>(pub(super) super::ActiveRequest, pub(super) super::Value<'a, T>);

    pub trait Sealed {
        fn communicator(&self) -> &super::Communicator<'_>;
    }
}

impl<'a, T> Running<'a, T> {
    /// # Safety
    /// The value keeps all that the operation uses.
    #[inline(always)]
    pub(super) unsafe fn new(active: ActiveRequest, value: Value<'a, T>) -> Self {
        Self(active, value)
    }
}

impl<T, F> private::Start<T> for F
where
    F: Fn(&mut T, &Arc<Comm>, Option<i32>) -> Result<ActiveRequest> + Send + 'static,
{
    #[inline(always)]
    fn start(&self, buffers: &mut T, comm: &Arc<Comm>, tag: Option<i32>) -> private::Started {
        private::Started(self(buffers, comm, tag))
    }
}

impl<T, F: private::Start<T>> Operation<T, F> {
    #[inline(always)]
    fn start_once<'a>(mut self, on: &Communicator) -> Result<Running<'a, T>> {
        let _guard = (self.kind == Kind::Collective).then(|| on.lock_collectives()).transpose()?;
        let active = self.start.start(self.buffers.get_mut(), on.raw(), None).0?;
        Ok(Running(active, Value::Held(self.buffers)))
    }
}

/// A way to hold buffers that outlive `'a`.
pub trait Mode<'a>: private::Sealed {
    /// What a call returns, where `T` is what waiting hands back.
    type Request<T: 'a>;

    #[doc(hidden)]
    fn launch<T: Send + 'a>(
        &self,
        operation: Operation<T, impl private::Start<T>>,
    ) -> Result<Self::Request<T>>;
}

/// A [`Mode`] whose requests run once.
pub trait Single<'a>: Mode<'a> {
    #[doc(hidden)]
    fn adopt<T: Send + 'a>(&self, running: Running<'a, T>) -> Self::Request<T>;
}

/// The mode of a [`Scope`](crate::Scope): buffers may be borrowed from outside it.
#[derive(Clone, Copy)]
pub struct Scoped<'s, 'env: 's> {
    pub(super) communicator: &'s Communicator<'s>,
    pub(super) table: &'s ScopeTable,
    /// If either lifetime could shrink, a buffer that ends within the scope would be accepted.
    pub(super) invariant: PhantomData<(&'s mut &'s (), &'env mut &'env ())>,
}

/// The mode of [`Communicator::nonblocking`]: each request owns its buffers.
#[derive(Clone, Copy)]
pub struct Owned<'c, 'u>(pub(super) &'c Communicator<'u>);

/// The mode of [`Communicator::persistent`]: each request owns its buffers, and runs many times.
pub struct Repeated<'c, 'u>(pub(super) &'c Communicator<'u>);

/// The mode of [`Shared::futures`]: each request owns its buffers, and may go to any thread.
#[derive(Clone, Copy)]
pub struct Sendable<'c, 'u>(pub(super) Shared<&'c Communicator<'u>>);

impl private::Sealed for Scoped<'_, '_> {
    #[inline(always)]
    fn communicator(&self) -> &Communicator<'_> {
        self.communicator
    }
}

impl private::Sealed for Owned<'_, '_> {
    #[inline(always)]
    fn communicator(&self) -> &Communicator<'_> {
        self.0
    }
}

impl private::Sealed for Repeated<'_, '_> {
    fn communicator(&self) -> &Communicator<'_> {
        self.0
    }
}

impl private::Sealed for Sendable<'_, '_> {
    fn communicator(&self) -> &Communicator<'_> {
        *self.0
    }
}

macro_rules! launch_once {
    ($lifetime:lifetime) => {
        #[inline(always)]
        fn launch<T: Send + $lifetime>(
            &self,
            operation: Operation<T, impl private::Start<T>>,
        ) -> Result<Self::Request<T>> {
            Ok(self.adopt(operation.start_once(private::Sealed::communicator(self))?))
        }
    };
}

impl<'s> Mode<'s> for Scoped<'s, '_> {
    type Request<T: 's> = Pending<'s, T>;

    launch_once!('s);
}

impl<'s> Single<'s> for Scoped<'s, '_> {
    #[inline(always)]
    fn adopt<T: Send + 's>(&self, Running(active, value): Running<'s, T>) -> Pending<'s, T> {
        // SAFETY: the buffers outlive `'s`, which the scope's body cannot assume to end before the
        // scope has waited for its requests.
        unsafe { Pending::new(self.table, active, value) }
    }
}

impl<'u> Mode<'static> for Owned<'_, 'u> {
    type Request<T: 'static> = Request<'u, T>;

    launch_once!('static);
}

impl<'u> Single<'static> for Owned<'_, 'u> {
    #[inline(always)]
    fn adopt<T: Send + 'static>(
        &self,
        Running(active, value): Running<'static, T>,
    ) -> Request<'u, T> {
        // SAFETY: the buffers are `'static`.
        unsafe { Request::new(self.0.instance(), active, value) }
    }
}

impl<'u> Mode<'static> for Sendable<'_, 'u> {
    type Request<T: 'static> = Shared<Request<'u, T>>;

    launch_once!('static);
}

impl<'u> Single<'static> for Sendable<'_, 'u> {
    fn adopt<T: Send + 'static>(&self, running: Running<'static, T>) -> Shared<Request<'u, T>> {
        // The shared communicator proves the thread level.
        Threads(()).share(Owned(*self.0).adopt(running))
    }
}

impl<'u> Mode<'static> for Repeated<'_, 'u> {
    type Request<T: 'static> = Persistent<'u, T>;

    fn launch<T: Send + 'static>(
        &self,
        Operation { kind, buffers, start }: Operation<T, impl private::Start<T>>,
    ) -> Result<Persistent<'u, T>> {
        let comm = self.0.raw().clone();
        let guard = (kind == Kind::Collective).then(|| self.0.lock_collectives()).transpose()?;
        let tag = guard.map(|_guard| comm.reserve_persistent_tag());
        let start = Box::new(move |buffers: &mut T| start.start(buffers, &comm, tag).0);
        // SAFETY: the buffers are `'static`.
        Ok(unsafe { Persistent::new(self.0.instance(), buffers, start) })
    }
}
