//! Requests that the program itself completes.

use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use super::held::Course;
use super::{Request, Ticket, Value};
use crate::universe::Session;
use crate::{Calls, Error, ErrorKind, Result, Universe, mode, raw};

/// Completes a [generalized](Calls::generalized) request. Dropping it fails the request.
#[must_use = "dropping it fails the request"]
pub struct Completer<'u, T> {
    session: &'static Session,
    request: raw::Request,
    result: mpsc::Sender<Result<T>>,
    is_cancelled: Arc<AtomicBool>,
    universe: PhantomData<&'u Universe>,
}

struct Callbacks {
    is_cancelled: Arc<AtomicBool>,
}

impl raw::Generalized for Callbacks {
    fn query(&self) -> (raw::Status, Result<()>) {
        (raw::Status::EMPTY, Ok(()))
    }

    fn free(&self) -> Result<()> {
        Ok(())
    }

    fn cancel(&self, _: bool) -> Result<()> {
        self.is_cancelled.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl<'u> Calls<mode::Owned<'_, 'u>> {
    /// A request for work of the program's own, to wait for beside messages: `MPI_Grequest_start`.
    ///
    /// ```
    /// let (universe, threads) = oxmpi::init_with_threads()?;
    /// let (request, completer) = universe.world().nonblocking().generalized();
    /// let completer = threads.share(completer);
    /// std::thread::scope(|scope| {
    ///     scope.spawn(|| completer.into_inner().complete(Ok(42)));
    ///     assert_eq!(request.wait(), Ok(42));
    /// });
    /// universe.finalize()?;
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    pub fn generalized<T: Send + 'static>(&self) -> (Request<'u, T>, Completer<'u, T>) {
        let (session, is_cancelled) = (self.communicator().session(), Arc::default());
        let request =
            session.runtime.generalized(Callbacks { is_cancelled: Arc::clone(&is_cancelled) });
        let (result, arrival) = mpsc::channel();
        let value = Value::Later(Box::new(move |_| {
            let message = "a generalized request's completer was dropped";
            arrival.try_recv().unwrap_or_else(|_| Err(Error::new(ErrorKind::Request, message)))
        }));
        let ticket = Ticket { course: Course::Cancellable, ..Ticket::plain(request) };
        let completer = Completer { session, request, result, is_cancelled, universe: PhantomData };
        // SAFETY: the operation has no buffers, and the value borrows nothing.
        (unsafe { Request::new(session, ticket, value) }, completer)
    }
}

impl<T> Completer<'_, T> {
    /// Ends the request with this result.
    pub fn complete(self, result: Result<T>) {
        // The request keeps the other end until it has been completed.
        let _ = self.result.send(result);
    }

    /// Whether the request has been cancelled or dropped. It must still be completed.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }
}

impl<T> Drop for Completer<'_, T> {
    fn drop(&mut self) {
        // Only a second completion fails.
        let _ = self.session.runtime.complete_generalized(self.request);
    }
}

impl<T> fmt::Debug for Completer<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Completer").finish_non_exhaustive()
    }
}
