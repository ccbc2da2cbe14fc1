//! Reporting and ending requests, without making progress.

use super::handle::{Request, Target};
use super::table::Kind;
use crate::host::forward;
use crate::progress::Progress;
use crate::status::{Completion, Status};

impl Progress {
    /// Whether a wait would return at once, as it does for a stale or inactive request. This makes
    /// no progress.
    #[inline]
    pub fn is_complete(&self, request: Request) -> bool {
        forward!(self.is_complete(request));
        self.lock().is_complete(request)
    }

    /// Reports and ends the request if it is complete, without making progress.
    #[inline(always)]
    pub fn take(&self, request: Request) -> Option<Completion> {
        forward!(self.take(request));
        match request.target() {
            Target::Sent => Some(Completion::EMPTY),
            Target::NullReceive => Some(Completion::NULL),
            Target::Operation(id) => self.lock().take_operation(id),
            Target::Composite(key) => self.take_composite(key),
        }
    }

    /// The fast path of [`take`](Self::take): a send, a receive from a named peer, or a task, that
    /// has ended well.
    #[inline(always)]
    pub fn try_take(&self, request: Request) -> Option<Status> {
        forward!(self.try_take(request));
        if request == Request::SENT { Some(Status::EMPTY) } else { self.lock().try_take(request) }
    }

    /// What the request reports, if it is complete.
    pub(super) fn completion(&self, request: Request) -> Option<Completion> {
        let state = self.lock();
        let key = match state.current_run(request).target() {
            Target::Sent => return Some(Completion::EMPTY),
            Target::NullReceive => return Some(Completion::NULL),
            Target::Operation(id) => return state.peek_operation(id),
            Target::Composite(key) => key,
        };
        match state.requests.live(key) {
            None => Some(Completion::stale()),
            Some(Kind::Task { .. } | Kind::Event(_)) => None,
            Some(Kind::Generalized { is_complete: false, .. }) => None,
            Some(Kind::Ended(completion)) => Some(completion.clone()),
            Some(Kind::Succeeded | Kind::Persistent { .. }) => Some(Completion::EMPTY),
            Some(Kind::Generalized { callbacks, .. }) => {
                let callbacks = callbacks.clone();
                drop(state);
                let (status, result) = callbacks.query();
                Some(Completion { status, ..Completion::from_result(0, result) })
            }
        }
    }

    #[inline(never)]
    fn take_composite(&self, key: usize) -> Option<Completion> {
        let request = Request::composite(key);
        let mut state = self.lock();
        match state.requests.live(key) {
            Some(Kind::Task { .. } | Kind::Event(_)) => return None,
            Some(Kind::Ended(_)) => match state.requests.composites.remove(key).kind {
                Kind::Ended(completion) => return Some(completion),
                _ => unreachable!("it has just been seen to have ended"),
            },
            Some(&Kind::Persistent { active, .. }) => {
                drop(state);
                return self.take_run(request, active);
            }
            Some(Kind::Succeeded | Kind::Generalized { .. }) | None => drop(state),
        }
        let mut completion = self.completion(request)?;
        if self.lock().requests.live(key).is_some() {
            completion.error = self.remove(key).err().or(completion.error);
        }
        Some(completion)
    }
}
