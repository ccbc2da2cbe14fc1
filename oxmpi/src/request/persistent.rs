//! Operations that are set up once and started many times (MPI 4.1, sections 3.9 and 6.13).

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::{ActiveRequest, Held, Value};
use crate::instance::{Instance, UniverseBorrow};
use crate::{Error, ErrorKind, Result};

type Start<T> = Box<dyn Fn(&mut T) -> Result<ActiveRequest> + Send>;

/// An operation that can be started again and again, from
/// [`Communicator::persistent`](crate::Communicator::persistent).
///
/// It owns its buffers, as a [`Request`](super::Request) does, and lends them between runs. They may
/// be changed or swapped then: each start checks them anew. Dropping it during a run is like
/// dropping a request. Awaiting `&mut` it waits for the run, after which `wait` returns at once.
///
/// ```
/// # let universe = oxmpi::init()?;
/// # let world = universe.world();
/// let mut sum = world.persistent().allreduce(vec![1], vec![0], oxmpi::op::Sum)?;
/// for _ in 0..3 {
///     sum.start()?;
///     let (terms, totals) = sum.wait()?;
///     std::mem::swap(terms, totals);
/// }
/// assert_eq!(sum.into_inner()?.0, [world.size().pow(3)]);
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// The buffers cannot be touched during a run:
///
/// ```compile_fail,E0499
/// # let universe = oxmpi::init()?;
/// let mut send = universe.world().persistent().send(vec![0], 0, 0)?;
/// let buffer = send.wait()?;
/// send.start()?;
/// buffer[0] = 1;
/// # Ok::<(), oxmpi::Error>(())
/// ```
#[must_use = "it does nothing until it is started"]
pub struct Persistent<'u, T> {
    run: Run<'u, T>,
    start: Start<T>,
}

/// The buffers, and the operation that is using them.
struct Run<'u, T> {
    instance: &'static Instance,
    buffers: ManuallyDrop<Held<T>>,
    active: Option<ActiveRequest>,
    universe: UniverseBorrow<'u>,
}

impl<T> Persistent<'_, T> {
    /// # Safety
    /// The buffers borrow nothing that could end, and keep all that a started operation uses.
    pub(crate) unsafe fn new(
        instance: &'static Instance,
        buffers: Held<T>,
        start: Start<T>,
    ) -> Self {
        let buffers = ManuallyDrop::new(buffers);
        Self { run: Run { instance, buffers, active: None, universe: PhantomData }, start }
    }

    /// Starts a run. It is an error if the last has not been waited for.
    #[inline]
    pub fn start(&mut self) -> Result<()> {
        self.run.instance.call(
            "start",
            #[inline(always)]
            || {
                if self.run.active.is_some() {
                    let message =
                        "a persistent request must be waited for before it is started again";
                    return Err(Error::new(ErrorKind::Request, message));
                }
                self.run.active = Some((self.start)(self.run.buffers.get_mut())?);
                Ok(())
            },
        )
    }

    /// Waits for the run to end, if there is one, and lends the buffers.
    #[inline]
    pub fn wait(&mut self) -> Result<&mut T> {
        let Run { instance, buffers, active, .. } = &mut self.run;
        if let Some(run) = *active {
            buffers.record(instance.call("wait", || {
                *active = None;
                run.wait(&instance.runtime, "MPI_Wait")
            })?);
        }
        Ok(buffers.get_mut())
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        self.run.active.is_none_or(|active| active.is_done(self.run.instance))
    }

    /// Cancels this run, as [`Request::cancel`](super::Request::cancel) does.
    pub fn cancel(&self) {
        if let Some(active) = self.run.active {
            active.cancel(self.run.instance);
        }
    }

    /// Waits for the run to end, if there is one, and returns the buffers.
    pub fn into_inner(mut self) -> Result<T> {
        self.wait()?;
        let mut run = ManuallyDrop::new(self.run);
        // SAFETY: `run` is neither used again nor dropped.
        Ok(unsafe { ManuallyDrop::take(&mut run.buffers) }.into_inner())
    }
}

// Its buffers' elements stay where they are when it moves.
impl<T> Unpin for Persistent<'_, T> {}

impl<T> Future for Persistent<'_, T> {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let Run { instance, buffers, active, .. } = &mut self.run;
        if let Some(run) = *active {
            let outcome =
                ready!(instance.call("await", || Ok(run.poll(&instance.runtime, context)))?);
            *active = None;
            buffers.record(instance.call("await", || outcome)?);
        }
        Poll::Ready(Ok(()))
    }
}

impl<T> Drop for Run<'_, T> {
    fn drop(&mut self) {
        // SAFETY: they are not used again.
        let buffers = Value::Held(unsafe { ManuallyDrop::take(&mut self.buffers) });
        if let Some(active) = self.active {
            // SAFETY: they borrow nothing that could end.
            let buffers = unsafe { buffers.into_keep_alive() };
            self.instance.dropped.push(self.instance, active, buffers);
        }
    }
}

impl<T> fmt::Debug for Persistent<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_active = self.run.active.is_some();
        out.debug_struct("Persistent").field("is_active", &is_active).finish_non_exhaustive()
    }
}
