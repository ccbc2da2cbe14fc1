//! Requests: handles to work that goes on after its call has returned.
//!
//! A send or receive is named by its engine's own id, so starting one costs no second table's
//! entry, and a send that ends at once costs none at all. Everything else is a *chore*.

mod chore;
mod inspect;
mod status;
mod task;

use oxmpi_datatype::Datatype;
use oxmpi_pml::{Id, Outcome};
use slab::Slab;

pub use chore::Generalized;
pub(super) use chore::Kind;
pub(super) use inspect::Work;
pub use status::{Completion, Status};
pub(super) use task::task_of;

use self::chore::Chore;
use super::runtime::{Awaited, Core};
use super::{Group, Peer, Runtime};
use crate::{Error, ErrorKind, Result};

/// Names work in progress on one runtime. It is stale once a wait or test has reported its end,
/// unless it is persistent, and its bits are then used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request(u32);

#[derive(Clone, Copy)]
pub(super) enum Target {
    Sent,
    NullReceive,
    Operation(Id),
    Chore(usize),
}

const FIRST_OPERATION: u32 = 2;
const FIRST_CHORE: u32 = 1 << 25;

impl Request {
    /// The number of bits in a request. A rank can have 2^25 sends and receives in progress.
    pub const BITS: u32 = 26;
    /// Every send that ended in the call that started it.
    pub const SENT: Self = Self(0);
    /// Every receive from the null process.
    pub const NULL_RECEIVE: Self = Self(1);

    /// It as a number below `1 << BITS`.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.0
    }

    /// The request with these bits. One that names nothing completes with an error.
    #[inline]
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    #[inline]
    pub(super) fn target(self) -> Target {
        match self.0 {
            0 => Target::Sent,
            1 => Target::NullReceive,
            FIRST_OPERATION..FIRST_CHORE => Target::Operation(Id(self.0 - FIRST_OPERATION)),
            _ => Target::Chore((self.0 - FIRST_CHORE) as usize),
        }
    }
}

/// How to turn the world rank in an operation's outcome into its communicator's.
#[derive(Default)]
pub(super) enum Origin {
    /// The operation is not a request's.
    #[default]
    None,
    Rank(usize),
    Among(Group),
}

#[derive(Default)]
struct Note {
    origin: Origin,
    datatype: Option<Datatype>,
}

#[derive(Default)]
pub(super) struct Requests {
    /// By the operation's id.
    notes: Vec<Note>,
    chores: Slab<Chore>,
}

impl Requests {
    /// Whether the operation is a request that has been neither reported nor freed.
    #[inline]
    pub(super) fn has(&self, id: Id) -> bool {
        self.notes.get(id.0 as usize).is_some_and(|note| !matches!(note.origin, Origin::None))
    }

    /// Forgets a request with a named peer and no datatype to keep, and gives that peer.
    #[inline(always)]
    pub(super) fn take_plain(&mut self, id: Id) -> Option<usize> {
        let note = self.notes.get_mut(id.0 as usize)?;
        let &mut Note { origin: Origin::Rank(rank), datatype: None } = note else { return None };
        note.origin = Origin::None;
        Some(rank)
    }
}

impl Core {
    /// Makes an operation a request, which keeps `datatype` alive.
    #[inline(always)]
    pub(super) fn request(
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
        std::mem::forget(std::mem::replace(note, Note { origin, datatype }));
        Ok(Request(id.0 + FIRST_OPERATION))
    }

    #[cold]
    fn make_notes_for(&mut self, id: Id) -> Result<()> {
        if id.0 + FIRST_OPERATION >= FIRST_CHORE {
            // It has only just been posted, so no transport has its memory unless it is a buffered
            // frame, and those wait for nobody.
            while !self.engine.abandon(id) && self.engine.progress(oxmpi_pml::Effort::Full).is_ok()
            {
            }
            return Err(too_many());
        }
        self.requests.notes.resize_with(id.0 as usize + 1, Note::default);
        Ok(())
    }

    #[inline(always)]
    fn report(&self, id: Id, outcome: &Outcome) -> Completion {
        let source = match &self.requests.notes[id.0 as usize].origin {
            &Origin::Rank(rank) => Peer::Rank(rank),
            Origin::Among(group) => {
                group.rank_of(outcome.message.peer).map_or(Peer::Any, Peer::Rank)
            }
            Origin::None => Peer::Any,
        };
        Completion::of(outcome, source)
    }

    #[inline(always)]
    fn take_operation(&mut self, id: Id) -> Option<Completion> {
        if !self.requests.has(id) {
            return Some(Completion::stale());
        }
        let outcome = self.engine.finish(id)?;
        let completion = self.report(id, &outcome);
        self.requests.notes[id.0 as usize] = Note::default();
        Some(completion)
    }
}

fn too_many() -> Error {
    let text = "a rank can have 33 million requests at once: complete some before starting more";
    Error::new(ErrorKind::NoMemory, text)
}

impl Runtime {
    /// Whether the request names anything.
    #[inline]
    pub fn is_live(&self, request: Request) -> bool {
        match request.target() {
            Target::Sent | Target::NullReceive => true,
            Target::Operation(id) => self.look().requests.has(id),
            Target::Chore(key) => self.look().requests.live_chore(key).is_some(),
        }
    }

    /// Whether a wait would return at once, as it does for a stale or inactive request. This makes
    /// no progress.
    #[inline]
    pub fn is_complete(&self, request: Request) -> bool {
        self.look().is_complete(request)
    }

    /// Reports and ends the request if it is complete, without making progress.
    #[inline(always)]
    pub fn take(&self, request: Request) -> Option<Completion> {
        match request.target() {
            Target::Sent => Some(Completion::EMPTY),
            Target::NullReceive => Some(Completion::NULL),
            Target::Operation(id) => self.look().take_operation(id),
            Target::Chore(key) => self.take_chore(key),
        }
    }

    /// `MPI_Wait`.
    #[inline(always)]
    pub fn wait(&self, request: Request) -> Completion {
        self.wait_in("MPI_Wait", request)
    }

    /// As [`wait`](Self::wait), as a part of the MPI function `call`.
    #[inline(always)]
    pub fn wait_in(&self, call: &'static str, request: Request) -> Completion {
        match self.try_take(request) {
            Some(status) => Completion { status, ..Completion::EMPTY },
            None => self.wait_generally(call, request),
        }
    }

    #[inline(never)]
    fn wait_generally(&self, call: &'static str, request: Request) -> Completion {
        self.wait_until(
            call,
            Awaited::Requests(&|| vec![request]),
            #[inline(always)]
            || self.take(request),
        )
    }

    /// `MPI_Test`.
    #[inline]
    pub fn test(&self, request: Request) -> Option<Completion> {
        self.take(request).or_else(|| {
            self.poll();
            self.take(request)
        })
    }

    /// `MPI_Request_get_status`: as [`test`](Self::test), but the request stays as it is.
    pub fn peek(&self, request: Request) -> Option<Completion> {
        if !self.is_complete(request) {
            self.poll();
        }
        self.completion(request)
    }

    fn completion(&self, request: Request) -> Option<Completion> {
        match request.target() {
            Target::Sent | Target::NullReceive => self.take(request),
            Target::Operation(id) => {
                let core = self.look();
                if !core.requests.has(id) {
                    return Some(Completion::stale());
                }
                Some(core.report(id, &core.engine.outcome(id)?))
            }
            Target::Chore(key) => self.chore_completion(key),
        }
    }

    /// Waits, in the MPI function `call`, until one of `requests` is complete, and gives the first
    /// such one's label. `None` if there are none. Leave inactive ones out, and [`take`](Self::take)
    /// what is wanted afterwards.
    #[inline]
    pub fn wait_any<T>(
        &self,
        call: &'static str,
        requests: impl Iterator<Item = (T, Request)> + Clone,
    ) -> Option<T> {
        requests.clone().next()?;
        let all = || requests.clone().map(|(_, request)| request).collect();
        let first_complete = || requests.clone().find(|&(_, request)| self.is_complete(request));
        Some(self.wait_until(call, Awaited::Requests(&all), first_complete).0)
    }

    /// `MPI_Cancel`. The request must still be completed, and its status says whether this worked.
    pub fn cancel(&self, request: Request) -> Result<()> {
        match request.target() {
            Target::Sent | Target::NullReceive => Ok(()),
            Target::Operation(id) => {
                let mut core = self.enter();
                if !core.requests.has(id) {
                    return Err(status::stale());
                }
                self.survive(core.engine.cancel(id));
                Ok(())
            }
            Target::Chore(key) => self.cancel_chore(key),
        }
    }

    /// `MPI_Request_free`: the work goes on, and nobody hears of its end.
    pub fn free(&self, request: Request) -> Result<()> {
        match request.target() {
            Target::Sent | Target::NullReceive => Ok(()),
            Target::Operation(id) => {
                let mut core = self.look();
                if !core.requests.has(id) {
                    return Err(status::stale());
                }
                if core.take_operation(id).is_none() {
                    core.requests.notes[id.0 as usize].origin = Origin::None;
                    core.engine.watch(id, task::FREED | id.0);
                }
                Ok(())
            }
            Target::Chore(key) => self.free_chore(key),
        }
    }
}
