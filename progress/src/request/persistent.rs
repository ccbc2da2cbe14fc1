//! Persistent requests (MPI 4.1, 3.9). Each run is a request of its own.

use oxmpi_base::{Error, ErrorKind, Result};

use super::handle::{Request, Target};
use super::table::Kind;
use crate::progress::Progress;
use crate::status::{Completion, Status};

impl Progress {
    /// An inactive persistent request, which calls `start` each time that it is started.
    ///
    /// # Safety
    /// Any thread that may call MPI may call and drop `start`.
    pub unsafe fn persistent(&self, start: impl FnMut() -> Result<Request> + 'static) -> Request {
        let start = Some(Box::new(start) as Box<_>);
        Request::composite(self.insert(Kind::Persistent { start, active: None }))
    }

    /// `MPI_Start`.
    #[inline]
    pub fn start_request(&self, request: Request) -> Result<()> {
        let taken = self.with_composite(request, |kind| match kind {
            Kind::Persistent { start, active: None } => start.take(),
            _ => None,
        });
        let mut start = taken.ok_or_else(cannot_start)?;
        let (run, outcome) = match start() {
            Ok(run) => (Some(run), Ok(())),
            Err(error) => (None, Err(error)),
        };
        let mut returned = Some(start);
        self.with_composite(request, |kind| {
            if let Kind::Persistent { start: start @ None, active } = kind {
                (*start, *active) = (returned.take(), run);
            }
            Some(())
        });
        outcome
    }

    /// Whether the request is persistent, and so outlives its completions.
    #[inline]
    pub fn is_persistent(&self, request: Request) -> bool {
        self.activation(request).is_some()
    }

    /// Whether the request is persistent and has not been started since it last completed.
    #[inline]
    pub fn is_inactive(&self, request: Request) -> bool {
        self.activation(request) == Some(None)
    }

    /// As [`try_take`](Self::try_take), for the run of a persistent request, which becomes inactive.
    #[inline(always)]
    pub fn try_take_run(&self, request: Request) -> Option<Status> {
        let Target::Composite(key) = request.target() else { return None };
        let mut state = self.lock();
        let &Kind::Persistent { active: Some(run), .. } = state.requests.live(key)? else {
            return None;
        };
        let status = state.try_take(run)?;
        if let Kind::Persistent { active, .. } = &mut state.requests.composites[key].kind {
            *active = None;
        }
        Some(status)
    }

    /// As [`take`](Self::take), for a persistent request with this run.
    pub(super) fn take_run(&self, request: Request, run: Option<Request>) -> Option<Completion> {
        let completion = self.take(run.unwrap_or(Request::SENT))?;
        self.with_composite(request, |kind| {
            if let Kind::Persistent { active, .. } = kind {
                *active = None;
            }
            Some(completion)
        })
    }

    /// For a persistent request, the request of its current run.
    #[inline]
    fn activation(&self, request: Request) -> Option<Option<Request>> {
        self.with_composite(request, |kind| match kind {
            &mut Kind::Persistent { active, .. } => Some(active),
            _ => None,
        })
    }

    #[inline]
    fn with_composite<T>(
        &self,
        request: Request,
        then: impl FnOnce(&mut Kind) -> Option<T>,
    ) -> Option<T> {
        let Target::Composite(key) = request.target() else { return None };
        then(&mut self.lock().requests.composites.get_mut(key).filter(|it| !it.is_freed)?.kind)
    }
}

#[cold]
fn cannot_start() -> Error {
    Error::new(ErrorKind::Request, "only a persistent request that is not active can be started")
}
