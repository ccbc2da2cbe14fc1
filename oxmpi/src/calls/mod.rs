//! Sends, receives and collectives, in their blocking forms and as requests.

mod collective;
mod counted;
mod growing;
pub mod mode;
mod plan;
mod point_to_point;
mod probe;
#[cfg(feature = "serde")]
mod serialized;
mod staging;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub use probe::Message;
#[cfg(feature = "serde")]
pub use serialized::{Serialized, SerializedCalls};

use self::mode::{Kind, Mode, Operation, Owned, Repeated, Scoped, Sendable};
use crate::raw::{self, Comm};
use crate::request::{ActiveRequest, Held, ScopeTable};
use crate::{Communicator, Error, Grid, Result, Shared, Status, Threads};

/// A communicator's calls as requests, with the names and arguments of the blocking ones.
///
/// Each takes its buffers by value, and its request hands them back at the end.
///
/// | From | Buffers | `M::Request` |
/// |---|---|---|
/// | [`Communicator::scope`] | Borrowed or owned | [`Pending`](crate::Pending) |
/// | [`Communicator::nonblocking`] | Owned | [`Request`](crate::Request) |
/// | [`Shared::futures`] | Owned | The same, [`Shared`] |
/// | [`Communicator::persistent`] | Owned | [`Persistent`](crate::Persistent) |
pub struct Calls<M>(M);

/// The calls of a [`Communicator::scope`]. Its buffers must outlive `'s`, as all do that were made
/// before it.
pub type Scope<'s, 'env> = Calls<Scoped<'s, 'env>>;

/// # Requests
///
/// A request goes on while the program computes.
impl<'u> Communicator<'u> {
    /// Runs `body` with calls that start requests on borrowed buffers. All have ended when this
    /// returns, and it returns the first error of any that was not waited for.
    ///
    /// If `body` fails or panics, receives that no message has matched are cancelled. Sends and
    /// collectives cannot be, so if one does not end within a second, the job is aborted.
    ///
    /// ```
    /// # let universe = oxmpi::init()?;
    /// # let world = universe.world();
    /// let mine = [world.rank(); 4];
    /// let mut all = vec![0; 4 * world.size()];
    /// world.scope(|requests| {
    ///     for (peer, block) in all.chunks_mut(4).enumerate() {
    ///         requests.recv(block, peer, 0)?;
    ///         requests.send(&mine, peer, 0)?;
    ///     }
    ///     Ok(())
    /// })?;
    /// assert_eq!(all.last(), Some(&(world.size() - 1)));
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    ///
    /// A buffer cannot be read while a request writes it, or written while one reads it:
    ///
    /// ```compile_fail,E0503
    /// # let universe = oxmpi::init()?;
    /// let mut halo = [0.0; 4];
    /// universe.world().scope(|requests| {
    ///     requests.recv(&mut halo, 0, 0)?;
    ///     Ok(halo[0])
    /// })?;
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    ///
    /// ```compile_fail,E0506
    /// # let universe = oxmpi::init()?;
    /// let mut edge = [0.0; 4];
    /// universe.world().scope(|requests| {
    ///     let edge = &mut edge;
    ///     std::mem::forget(requests.send(&*edge, 0, 0)?);
    ///     edge[0] = 1.0;
    ///     Ok(())
    /// })?;
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    ///
    /// Nor can it be freed, and nor can a request leave the scope:
    ///
    /// ```compile_fail,E0597
    /// # let universe = oxmpi::init()?;
    /// universe.world().scope(|requests| {
    ///     let edge = vec![0.0; 4];
    ///     requests.send(&edge, 0, 0)?;
    ///     Ok(())
    /// })?;
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    ///
    /// ```compile_fail,E0521
    /// # let universe = oxmpi::init()?;
    /// let mut escaped = None;
    /// universe.world().scope(|requests| {
    ///     escaped = Some(requests.barrier()?);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    ///
    /// An array is taken by reference, so that nothing is received into a copy of it:
    ///
    /// ```compile_fail,E0277
    /// # let universe = oxmpi::init()?;
    /// let halo = [0.0; 4];
    /// universe.world().scope(|requests| requests.recv(halo, 0, 0).map(drop))?;
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    #[inline]
    pub fn scope<'env, R>(
        &'env self,
        body: impl for<'s> FnOnce(&'s Scope<'s, 'env>) -> Result<R>,
    ) -> Result<R> {
        self.try_scope(body)
    }

    /// As [`scope`](Self::scope), for a body with an error type of its own. If the job has to be aborted,
    /// that error is the reason given.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let universe = oxmpi::init()?;
    /// # let world = universe.world();
    /// let mut steps = 0;
    /// world.try_scope(|requests| {
    ///     requests.recv(&mut steps, world.rank(), 0)?;
    ///     world.send(&"100".parse::<i32>()?, world.rank(), 0)?;
    ///     Ok::<_, Box<dyn std::error::Error>>(())
    /// })?;
    /// assert_eq!(steps, 100);
    /// # Ok(universe.finalize()?)
    /// # }
    /// ```
    #[inline]
    pub fn try_scope<'env, R, E: From<Error> + fmt::Display>(
        &'env self,
        body: impl for<'s> FnOnce(&'s Scope<'s, 'env>) -> Result<R, E>,
    ) -> Result<R, E> {
        let table = ScopeTable::new(self.instance());
        let scope = Calls(Scoped { communicator: self, table: &table, invariant: PhantomData });
        table.run(|| body(&scope))
    }

    /// Calls that start requests which own their buffers, and so can be kept anywhere.
    ///
    /// ```
    /// # let universe = oxmpi::init()?;
    /// # let world = universe.world();
    /// let receive = world.nonblocking().recv(vec![0; 8], world.rank(), 0)?;
    /// world.send(&[1, 2, 3], world.rank(), 0)?;
    /// let (numbers, status) = receive.wait()?;
    /// assert_eq!(numbers[..status.count()], [1, 2, 3]);
    /// # universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    #[inline]
    pub fn nonblocking(&self) -> Calls<Owned<'_, 'u>> {
        Calls(Owned(self))
    }

    /// Calls that set up a [`Persistent`](crate::Persistent) request, and do not start it. Ranks set
    /// up collectives in the same order, and may then start them in any.
    pub fn persistent(&self) -> Calls<Repeated<'_, 'u>> {
        Calls(Repeated(self))
    }
}

impl<'u> Shared<Communicator<'u>> {
    /// As [`nonblocking`](Communicator::nonblocking), with requests that are `Send`. So a task that awaits
    /// them can move between an executor's threads.
    ///
    /// ```
    /// let (universe, threads) = oxmpi::init_with_threads()?;
    /// let world = threads.share(universe.world().to_static());
    /// let executor = tokio::runtime::Runtime::new().unwrap();
    /// let task = executor.spawn(async move {
    ///     let (_, total) = world.futures().allreduce(vec![1], vec![0], oxmpi::op::Sum)?.await?;
    ///     oxmpi::Result::<_>::Ok(total[0])
    /// });
    /// assert_eq!(executor.block_on(task).unwrap()?, universe.world().size());
    /// universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    ///
    /// Other requests stay on their thread:
    ///
    /// ```compile_fail,E0277
    /// let (universe, threads) = oxmpi::init_with_threads()?;
    /// let barrier = universe.world().to_static().nonblocking().barrier()?;
    /// tokio::runtime::Runtime::new().unwrap().spawn(barrier);
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    pub fn futures(&self) -> Calls<Sendable<'_, 'u>> {
        Calls(Sendable(Threads(()).share(&**self)))
    }
}

impl<'u> Shared<Grid<'u>> {
    /// The same calls as a shared communicator's.
    pub fn futures(&self) -> Calls<Sendable<'_, 'u>> {
        Calls(Sendable(Threads(()).share(&***self)))
    }
}

impl<'s> Scope<'s, '_> {
    /// Another communicator's calls, within this same scope.
    pub fn on(&self, communicator: &'s Communicator<'_>) -> Self {
        Self(Scoped { communicator, ..self.0 })
    }
}

impl<'c, 'u> Calls<Owned<'c, 'u>> {
    pub(crate) fn communicator(&self) -> &'c Communicator<'u> {
        self.0.0
    }
}

impl<'a, M: Mode<'a>> Calls<M> {
    #[inline(always)]
    fn call<R>(&self, name: &'static str, body: impl FnOnce() -> Result<R>) -> Result<R> {
        self.0.communicator().call(name, body)
    }

    #[inline(always)]
    fn message<T: Send + 'a>(
        &self,
        buffers: T,
        record: fn(&mut T, Status),
        start: impl Fn(&mut T, &Arc<Comm>) -> Result<ActiveRequest> + Send + 'static,
    ) -> Result<M::Request<T>> {
        let start = move |buffers: &mut T, comm: &Arc<Comm>, _| start(buffers, comm);
        self.0.launch(Operation { kind: Kind::Message, buffers: Held::new(buffers, record), start })
    }

    /// `start` uses nothing but the buffers and what it owns.
    pub(crate) fn collective<T: Send + 'a>(
        &self,
        name: &'static str,
        buffers: T,
        start: impl Fn(&mut T, &Arc<Comm>, Option<i32>) -> Result<raw::Request> + Send + 'static,
    ) -> Result<M::Request<T>> {
        let start = move |buffers: &mut T, comm: &Arc<Comm>, tag| {
            start(buffers, comm, tag).map(ActiveRequest::plain)
        };
        let buffers = Held::new(buffers, |_, _| {});
        self.call(name, || self.0.launch(Operation { kind: Kind::Collective, buffers, start }))
    }
}

impl<M> fmt::Debug for Calls<M> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Calls").finish_non_exhaustive()
    }
}
