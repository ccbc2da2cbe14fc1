//! Requests that the program itself completes (MPI 4.1, section 13.2).

use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use super::held::Cancellation;
use super::{ActiveRequest, Request, Value};
use crate::instance::{Instance, UniverseBorrow};
use crate::{Calls, Error, ErrorKind, Result, mode, raw};

/// Completes a [generalized](Calls::generalized) request. Dropping it fails the request.
#[must_use = "dropping it fails the request"]
pub struct Completer<'u, T> {
    instance: &'static Instance,
    request: raw::Request,
    result: mpsc::Sender<Result<T>>,
    is_cancelled: Arc<AtomicBool>,
    universe: UniverseBorrow<'u>,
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
        let (instance, is_cancelled) = (self.communicator().instance(), Arc::default());
        let request = match instance.is_finalized() {
            true => raw::Request::SENT,
            false => {
                instance.runtime.generalized(Callbacks { is_cancelled: Arc::clone(&is_cancelled) })
            }
        };
        let (result, arrival) = mpsc::channel();
        let value = Value::Deferred(Box::new(move |_| {
            let message = "a generalized request's completer was dropped";
            arrival.try_recv().unwrap_or_else(|_| Err(Error::new(ErrorKind::Request, message)))
        }));
        let active =
            ActiveRequest { cancellation: Cancellation::Advisory, ..ActiveRequest::plain(request) };
        let completer =
            Completer { instance, request, result, is_cancelled, universe: PhantomData };
        // SAFETY: the operation has no buffers, and the value borrows nothing.
        (unsafe { Request::new(instance, active, value) }, completer)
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
        if !self.instance.is_finalized() {
            // Only a second completion fails.
            let _ = self.instance.runtime.complete_generalized(self.request);
        }
    }
}

impl<T> fmt::Debug for Completer<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Completer").finish_non_exhaustive()
    }
}
