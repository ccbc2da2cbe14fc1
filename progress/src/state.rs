//! All that the lock guards.

use oxmpi_base::Result;
use oxmpi_datatype::Datatype;
use oxmpi_pml::{Effort, End, Engine, Id, Outcome};

use crate::request::{Kind, Note, Origin, Request, Requests, Target, Watcher, too_many};
use crate::status::{Completion, Peer, Status};

/// No user code runs, and nothing that takes the lock is dropped, while this is borrowed.
pub(crate) struct State {
    pub(crate) engine: Engine,
    pub(crate) requests: Requests,
    pub(crate) poller: Poller,
    /// The tasks that are due, but that the background thread may not poll.
    pub(crate) left_to_program: Vec<usize>,
    pub(crate) callers: Callers,
}

/// Which of the program's threads have taken the lock, at `MPI_THREAD_MULTIPLE`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Callers {
    None,
    Only(usize),
    Several,
}

/// The state of the one thread that may sleep on the transports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Poller {
    Awake,
    /// The transports are armed, and it sleeps.
    Armed,
    /// Another thread has disarmed them, and it has yet to come back.
    Interrupted,
    /// It is the background thread, and sleeps. No other thread ever sees this.
    Background,
}

impl State {
    /// Makes an operation a request, which keeps `datatype` alive.
    #[inline(always)]
    pub(crate) fn request(
        &mut self,
        id: Id,
        origin: Origin,
        datatype: Option<Datatype>,
    ) -> Result<Request> {
        if id.0 as usize >= self.requests.notes.len() {
            self.make_notes_for(id)?;
        }
        let note = &mut self.requests.notes[id.0 as usize];
        // What is there was left empty, so needs no drop.
        std::mem::forget(std::mem::replace(note, Note { origin: Some(origin), datatype }));
        Ok(Request::operation(id))
    }

    #[cold]
    fn make_notes_for(&mut self, id: Id) -> Result<()> {
        if id.0 as usize >= Request::LIMIT {
            // It has only just been posted, so a transport can have its memory only as a buffered
            // frame, and those leave without help from the peer's program.
            while !self.engine.abandon(id) && self.engine.progress(Effort::Full).is_ok() {}
            return Err(too_many());
        }
        self.requests.notes.resize_with(id.0 as usize + 1, Note::default);
        Ok(())
    }

    /// What an operation's request reports, if it is complete. The request stays.
    pub(crate) fn peek_operation(&self, id: Id) -> Option<Completion> {
        if !self.requests.has(id) {
            return Some(Completion::stale());
        }
        Some(self.completion(id, &self.engine.outcome(id)?))
    }

    #[inline(always)]
    pub(crate) fn take_operation(&mut self, id: Id) -> Option<Completion> {
        if !self.requests.has(id) {
            return Some(Completion::stale());
        }
        let outcome = self.engine.finish(id)?;
        let completion = self.completion(id, &outcome);
        self.requests.notes[id.0 as usize] = Note::default();
        Some(completion)
    }

    /// See [`Progress::try_take`](crate::Progress::try_take).
    #[inline(always)]
    pub(crate) fn try_take(&mut self, request: Request) -> Option<Status> {
        let id = match request.target() {
            Target::Sent => return Some(Status::EMPTY),
            Target::NullReceive => return None,
            Target::Operation(id) => id,
            Target::Composite(key) => return self.requests.take_succeeded(key),
        };
        let outcome = self.engine.outcome(id)?;
        if !matches!(outcome.end, End::Sent | End::Received) || outcome.message.len > outcome.room {
            return None;
        }
        let source = self.requests.take_plain(id)?;
        self.engine.release(id);
        Some(Status::of(&outcome.message, Peer::Rank(source)))
    }

    #[inline(always)]
    fn completion(&self, id: Id, outcome: &Outcome) -> Completion {
        let origin = self.requests.notes[id.0 as usize].origin.as_ref();
        Completion::of(outcome, origin.expect("it is a request").peer(outcome.message.peer))
    }

    #[inline(always)]
    pub(crate) fn is_complete(&self, request: Request) -> bool {
        match request.target() {
            Target::Sent | Target::NullReceive => true,
            Target::Operation(id) => self.engine.outcome(id).is_some() || !self.requests.has(id),
            Target::Composite(key) => self.is_composite_complete(key),
        }
    }

    fn is_composite_complete(&self, key: usize) -> bool {
        match self.requests.live(key) {
            None | Some(Kind::Ended(_) | Kind::Succeeded) => true,
            Some(Kind::Task { .. } | Kind::Event(_)) => false,
            Some(Kind::Persistent { active, .. }) => active.is_none_or(|it| self.is_complete(it)),
            Some(&Kind::Generalized { is_complete, .. }) => is_complete,
        }
    }

    /// Whether anything is in progress that a computing program would hold up.
    pub(crate) fn has_long_work(&self, eager_limit: usize) -> bool {
        self.engine.has_long_work(eager_limit)
            || !self.requests.events.is_empty()
            || !self.requests.wakers.is_empty()
    }

    /// For a persistent request that is active, the request of its current run.
    pub(crate) fn current_run(&self, request: Request) -> Request {
        if let Target::Composite(key) = request.target()
            && let Some(&Kind::Persistent { active: Some(run), .. }) = self.requests.live(key)
        {
            return self.current_run(run);
        }
        request
    }

    /// Has `watcher`, in place of any other, told when the request completes. Returns `false` if it
    /// is complete already.
    pub(crate) fn watch(&mut self, request: Request, watcher: Watcher) -> bool {
        match self.current_run(request).target() {
            _ if self.is_complete(request) => return false,
            Target::Operation(id) => self.engine.watch(id, watcher.token()),
            Target::Composite(key) => self.requests.composites[key].watcher = Some(watcher),
            Target::Sent | Target::NullReceive => {}
        }
        true
    }
}
