//! Requests that are not one send or receive: persistent ones, generalised ones, and tasks.
//!
//! Their closures and futures can run user code, so they are called, and dropped, outside the lock.

use std::sync::Arc;

use super::status::stale;
use super::task::Task;
use super::{Completion, FIRST_CHORE, Request, Requests, Status, Target, too_many};
use crate::Runtime;
use crate::runtime::Core;
use crate::{Error, ErrorKind, Result};

/// The callbacks of `MPI_Grequest_start`.
pub trait Generalized: Send + Sync {
    /// Gives the status of the complete request, and any error.
    fn query(&self) -> (Status, Result<()>);

    /// Runs once, when the request has been both completed and ended or freed.
    fn free(&self) -> Result<()>;

    /// Runs when the request is cancelled.
    fn cancel(&self, is_complete: bool) -> Result<()>;
}

pub(crate) struct Chore {
    pub(crate) kind: Kind,
    /// Whether its handle has been given up, so that it is to go when it ends.
    pub(crate) is_freed: bool,
}

pub(crate) enum Kind {
    Task(Task),
    Ended(Completion),
    /// `start` is away while it runs.
    Persistent {
        start: Option<Box<dyn FnMut() -> Result<Request>>>,
        active: Option<Request>,
    },
    Generalized {
        callbacks: Arc<dyn Generalized>,
        is_complete: bool,
    },
    /// Complete when this, which runs under the lock, says so.
    Condition(Box<dyn Fn() -> bool + Send>),
}

// SAFETY: whoever made a chore promised that any thread that may call MPI may run and drop it.
unsafe impl Send for Chore {}

impl Requests {
    pub(crate) fn live_chore(&self, key: usize) -> Option<&Kind> {
        self.chores.get(key).filter(|chore| !chore.is_freed).map(|chore| &chore.kind)
    }
}

impl Core {
    #[inline]
    pub(crate) fn is_complete(&self, request: Request) -> bool {
        match request.target() {
            Target::Sent | Target::NullReceive => true,
            Target::Operation(id) => self.engine.outcome(id).is_some() || !self.requests.has(id),
            Target::Chore(key) => self.is_chore_complete(key),
        }
    }

    fn is_chore_complete(&self, key: usize) -> bool {
        match self.requests.live_chore(key) {
            None | Some(Kind::Ended(_)) => true,
            Some(Kind::Task(_)) => false,
            Some(Kind::Persistent { active, .. }) => active.is_none_or(|it| self.is_complete(it)),
            Some(&Kind::Generalized { is_complete, .. }) => is_complete,
            Some(Kind::Condition(holds)) => holds(),
        }
    }
}

impl Runtime {
    /// An inactive persistent request, which calls `start` each time that it is started.
    ///
    /// # Safety
    /// Any thread that may call MPI may call and drop `start`.
    pub unsafe fn persistent(&self, start: impl FnMut() -> Result<Request> + 'static) -> Request {
        self.add_chore(Kind::Persistent { start: Some(Box::new(start)), active: None })
    }

    /// `MPI_Grequest_start`.
    pub fn generalized(&self, callbacks: impl Generalized + 'static) -> Request {
        self.add_chore(Kind::Generalized { callbacks: Arc::new(callbacks), is_complete: false })
    }

    pub(crate) fn add_chore(&self, kind: Kind) -> Request {
        let key = self.look().requests.chores.insert(Chore { kind, is_freed: false });
        if key >= FIRST_CHORE as usize {
            self.abort(1, &too_many().to_string());
        }
        Request(FIRST_CHORE + key as u32)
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

    /// For a persistent request, the request of its current run.
    #[inline]
    fn activation(&self, request: Request) -> Option<Option<Request>> {
        let Target::Chore(key) = request.target() else { return None };
        match self.look().requests.live_chore(key)? {
            &Kind::Persistent { active, .. } => Some(active),
            _ => None,
        }
    }

    /// `MPI_Start`.
    pub fn start_request(&self, request: Request) -> Result<()> {
        let taken = self.with_chore(request, |kind| match kind {
            Kind::Persistent { start, active: None } => start.take(),
            _ => None,
        });
        let Some(mut start) = taken else {
            let text = "only a persistent request that is not active can be started";
            return Err(Error::new(ErrorKind::Request, text));
        };
        let started = start();
        let mut returned = Some(start);
        self.with_chore(request, |kind| {
            if let Kind::Persistent { start: start @ None, active } = kind {
                (*start, *active) = (returned.take(), started.as_ref().ok().copied());
            }
            Some(())
        });
        started.map(drop)
    }

    /// `MPI_Grequest_complete`.
    pub fn complete_generalized(&self, request: Request) -> Result<()> {
        let misuse = || Error::new(ErrorKind::Request, "this is no incomplete generalized request");
        let Target::Chore(key) = request.target() else { return Err(misuse()) };
        let mut core = self.enter();
        match core.requests.chores.get_mut(key) {
            Some(Chore { kind: Kind::Generalized { is_complete: done @ false, .. }, is_freed }) => {
                *done = true;
                let is_freed = *is_freed;
                drop(core);
                if is_freed { self.remove_chore(key) } else { Ok(()) }
            }
            _ => Err(misuse()),
        }
    }

    fn with_chore<T>(
        &self,
        request: Request,
        then: impl FnOnce(&mut Kind) -> Option<T>,
    ) -> Option<T> {
        let Target::Chore(key) = request.target() else { return None };
        then(&mut self.look().requests.chores.get_mut(key).filter(|chore| !chore.is_freed)?.kind)
    }

    pub(super) fn chore_completion(&self, key: usize) -> Option<Completion> {
        let core = self.look();
        match core.requests.live_chore(key) {
            None => Some(Completion::stale()),
            Some(Kind::Task(_) | Kind::Generalized { is_complete: false, .. }) => None,
            Some(Kind::Ended(completion)) => Some(completion.clone()),
            Some(Kind::Condition(holds)) => holds().then_some(Completion::EMPTY),
            Some(&Kind::Persistent { active, .. }) => {
                drop(core);
                active.map_or(Some(Completion::EMPTY), |run| self.completion(run))
            }
            Some(Kind::Generalized { callbacks, .. }) => {
                let callbacks = callbacks.clone();
                drop(core);
                let (status, result) = callbacks.query();
                Some(Completion { status, ..Completion::from_result(0, result) })
            }
        }
    }

    #[inline(never)]
    pub(super) fn take_chore(&self, key: usize) -> Option<Completion> {
        let request = Request(FIRST_CHORE + key as u32);
        if let Some(active) = self.activation(request) {
            let completion = self.take(active.unwrap_or(Request::SENT))?;
            return self.with_chore(request, |kind| {
                if let Kind::Persistent { active, .. } = kind {
                    *active = None;
                }
                Some(completion)
            });
        }
        let mut completion = self.chore_completion(key)?;
        if self.is_live(request) {
            completion.error = self.remove_chore(key).err().or(completion.error);
        }
        Some(completion)
    }

    pub(super) fn cancel_chore(&self, key: usize) -> Result<()> {
        let core = self.look();
        match core.requests.live_chore(key).ok_or_else(stale)? {
            Kind::Persistent { active: Some(run), .. } => {
                let run = *run;
                drop(core);
                self.cancel(run)
            }
            Kind::Generalized { callbacks, is_complete } => {
                let (callbacks, is_complete) = (callbacks.clone(), *is_complete);
                drop(core);
                callbacks.cancel(is_complete)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn free_chore(&self, key: usize) -> Result<()> {
        let mut core = self.look();
        let kind = core.requests.live_chore(key).ok_or_else(stale)?;
        if matches!(kind, Kind::Task(_) | Kind::Generalized { is_complete: false, .. }) {
            core.requests.chores[key].is_freed = true;
            return Ok(());
        }
        drop(core);
        self.remove_chore(key)
    }

    fn remove_chore(&self, key: usize) -> Result<()> {
        let chore = self.look().requests.chores.try_remove(key).ok_or_else(stale)?;
        match chore.kind {
            Kind::Persistent { active: Some(run), .. } => self.free(run),
            Kind::Generalized { callbacks, .. } => callbacks.free(),
            _ => Ok(()),
        }
    }
}
