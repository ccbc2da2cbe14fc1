//! Operations that go on after their calls have returned.

mod dropped;
mod generalized;
mod held;
mod persistent;
mod scope_table;
mod set;

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

pub(crate) use dropped::DroppedRequests;
pub use generalized::Completer;
pub(crate) use held::{ActiveRequest, Cancellation, Held, Value};
pub use persistent::Persistent;
pub(crate) use scope_table::ScopeTable;
pub use set::RequestSet;

use crate::instance::{Instance, UniverseBorrow};
use crate::{Error, ErrorKind, Result, Status, raw};

/// An operation in progress, which holds its buffers until [`wait`](Self::wait) hands them back.
///
/// `T` is the buffer, or a tuple of the buffers, followed for a receive by its
/// [`Status`](crate::Status).
///
/// It is also a future with that result, which any executor can await. The rank's background thread then
/// makes progress, and wakes the task. Awaiting `&mut request` in a `select!` loses no message.
///
/// Dropping a request never blocks. A receive is cancelled, and any message that it has already
/// matched is lost. Anything else goes on, as after `MPI_Request_free`, and
/// [`finalize`](crate::Universe::finalize) waits for it and reports its error. Forgetting a
/// request only leaks its buffers, since it owns them:
///
/// ```compile_fail,E0597
/// # let universe = oxmpi::init()?;
/// let mut halo = [0.0; 4];
/// let request = universe.world().nonblocking().recv(&mut halo, 0, 0)?;
/// std::mem::forget(request);
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// ```compile_fail,E0382
/// # let universe = oxmpi::init()?;
/// let mut edge = vec![0.0; 4];
/// let request = universe.world().nonblocking().send(edge, 0, 0)?;
/// edge[0] = 1.0;
/// request.wait()?;
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
#[must_use = "a receive is cancelled when its request is dropped"]
pub struct Request<'a, T> {
    instance: &'static Instance,
    active: ActiveRequest,
    /// Its entry in the scope that it belongs to.
    scope: Option<(&'a ScopeTable, usize)>,
    value: ManuallyDrop<Value<'a, T>>,
    universe: UniverseBorrow<'a>,
}

impl<'a, T> Request<'a, T> {
    /// # Safety
    /// The value keeps all that the operation uses, and borrows nothing that could end before the
    /// universe does.
    #[inline]
    pub(crate) unsafe fn new(
        instance: &'static Instance,
        active: ActiveRequest,
        value: Value<'a, T>,
    ) -> Self {
        Self {
            instance,
            active,
            scope: None,
            value: ManuallyDrop::new(value),
            universe: PhantomData,
        }
    }

    /// Waits for the operation to end, and returns its buffers. After an error they are dropped.
    #[inline]
    pub fn wait(self) -> Result<T> {
        let instance = self.instance;
        instance.call(
            "wait",
            #[inline(always)]
            || {
                self.finish(
                    #[inline(always)]
                    |active| active.wait(&instance.runtime, "MPI_Wait"),
                )
            },
        )
    }

    /// `end` gives the operation's outcome once the library has done with the buffers.
    #[inline(always)]
    fn finish(self, end: impl FnOnce(ActiveRequest) -> Result<Status>) -> Result<T> {
        let (_, active, scope, value) = self.into_parts();
        if let Some((table, entry)) = scope {
            table.remove(entry);
        }
        value.finish(end(active)?)
    }

    /// What is left in the place of a request that has been awaited.
    fn spent(instance: &'static Instance) -> Self {
        let error = |_| Err(Error::new(ErrorKind::Request, "the request has been awaited already"));
        // SAFETY: there is no operation.
        unsafe {
            Self::new(
                instance,
                ActiveRequest::plain(raw::Request::SENT),
                Value::Deferred(Box::new(error)),
            )
        }
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once: `MPI_Test`.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.active.is_done(self.instance)
    }

    /// Cancels a receive that no message has matched. Wait for it still: its status says whether
    /// this worked. Sends and collectives cannot be cancelled, and go on.
    pub fn cancel(&self) {
        self.active.cancel(self.instance);
    }

    /// A request that returns `convert` of this one's result, so that requests of different types
    /// can share a [`RequestSet`].
    pub fn map<U>(self, convert: impl FnOnce(T) -> U + Send + 'static) -> Request<'a, U>
    where
        T: Send + 'a,
    {
        let (instance, active, scope, value) = self.into_parts();
        let value = Value::Deferred(Box::new(move |status| value.finish(status).map(convert)));
        Request { instance, active, scope, value: ManuallyDrop::new(value), universe: PhantomData }
    }

    #[inline]
    fn into_parts(
        self,
    ) -> (&'static Instance, ActiveRequest, Option<(&'a ScopeTable, usize)>, Value<'a, T>) {
        let mut this = ManuallyDrop::new(self);
        // SAFETY: `this` is neither used again nor dropped.
        (this.instance, this.active, this.scope, unsafe { ManuallyDrop::take(&mut this.value) })
    }
}

// Its buffers' elements stay where they are when it moves.
impl<T> Unpin for Request<'_, T> {}

impl<T> Future for Request<'_, T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let instance = self.instance;
        let polled = instance.call("await", || Ok(self.active.poll(&instance.runtime, context)))?;
        let outcome = ready!(polled);
        let ended = std::mem::replace(&mut *self, Self::spent(instance)).finish(|_| outcome);
        Poll::Ready(ended.or_else(|error| instance.call("await", || Err(error))))
    }
}

impl<T> Future for Pending<'_, T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(context)
    }
}

impl<T> Drop for Request<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        let value = unsafe { ManuallyDrop::take(&mut self.value) };
        if self.active.completed_at_start() {
            return;
        }
        // SAFETY: a scope drops it before its borrows end, and otherwise `finalize` does.
        match (self.scope, unsafe { value.into_keep_alive() }) {
            (Some(_), None) => {}
            (Some((table, _)), Some(buffers)) => table.keep(buffers),
            (None, buffers) => self.instance.dropped.push(self.instance, self.active, buffers),
        }
    }
}

impl<T> fmt::Debug for Request<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Request").finish_non_exhaustive()
    }
}

/// A request of a [`Scope`](crate::Scope). If it is dropped, the scope waits for it at its end.
///
/// Waiting for it hands back the borrows, so the buffers can be used before the scope ends.
pub struct Pending<'s, T>(Request<'s, T>);

impl<'s, T> Pending<'s, T> {
    /// # Safety
    /// The value keeps all that the operation uses, and borrows only what lives until the scope
    /// has ended.
    #[inline(always)]
    pub(crate) unsafe fn new(
        table: &'s ScopeTable,
        active: ActiveRequest,
        value: Value<'s, T>,
    ) -> Self {
        let scope = (!active.completed_at_start()).then(|| (table, table.insert(active)));
        let (instance, value) = (table.instance(), ManuallyDrop::new(value));
        Self(Request { instance, active, scope, value, universe: PhantomData })
    }

    /// As [`Request::wait`].
    #[inline]
    pub fn wait(self) -> Result<T> {
        self.0.wait()
    }

    /// As [`Request::is_done`].
    #[inline]
    pub fn is_done(&self) -> bool {
        self.0.is_done()
    }

    /// As [`Request::cancel`].
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// As [`Request::map`].
    pub fn map<U>(self, convert: impl FnOnce(T) -> U + Send + 'static) -> Pending<'s, U>
    where
        T: Send + 's,
    {
        Pending(self.0.map(convert))
    }
}

/// The request still belongs to its scope, so dropping it does not cancel it.
impl<'s, T> From<Pending<'s, T>> for Request<'s, T> {
    #[inline]
    fn from(pending: Pending<'s, T>) -> Self {
        pending.0
    }
}

impl<T> fmt::Debug for Pending<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Pending").finish_non_exhaustive()
    }
}
