//! What is kept for each request.
//!
//! Closures, futures and wakers can run user code, so they are called, and dropped, outside the lock.

use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::pin::Pin;
use std::sync::Arc;

use oxmpi_base::{Error, ErrorKind, Group, Result};
use oxmpi_btl::Rank;
use oxmpi_datatype::Datatype;
use oxmpi_pml::Id;
use slab::Slab;

use super::handle::{Request, Watcher};
use crate::outside_waker::OutsideWaker;
use crate::status::{Completion, Peer, Status};
use crate::waker::OwnWaker;

/// Keys are reused newest first, so a program with few tasks at a time keeps to the lowest.
const SPARE_WAKERS: usize = 32;

/// The callbacks of `MPI_Grequest_start` (MPI 4.1, 13.2).
pub trait Generalized: Send + Sync {
    /// Gives the status of the complete request, and any error.
    fn query(&self) -> (Status, Result<()>);

    /// Runs once, when the request has been both completed and ended or freed.
    fn free(&self) -> Result<()>;

    /// Runs when the request is cancelled.
    fn cancel(&self, is_complete: bool) -> Result<()>;
}

/// A request of the library's own, which is only completed.
impl Generalized for () {
    fn query(&self) -> (Status, Result<()>) {
        (Status::EMPTY, Ok(()))
    }

    fn free(&self) -> Result<()> {
        Ok(())
    }

    fn cancel(&self, _: bool) -> Result<()> {
        Ok(())
    }
}

/// Something that no waker announces, such as a flag that another process sets in shared memory.
///
/// It is checked at every poll. Before a rank sleeps it calls `arm`, checks once more, and sleeps on
/// `descriptor`. `disarm` follows each `arm`.
///
/// # Safety
/// Its methods run under the engine's lock, and must not call the engine.
pub unsafe trait Event: Send + Sync {
    /// Whether it has happened.
    fn has_happened(&self) -> bool;

    /// Becomes readable if it happens while armed.
    fn descriptor(&self) -> BorrowedFd<'_>;

    /// Asks whoever makes it happen for a wake-up.
    fn arm(&self);

    /// Takes that request back, and consumes any wake-up.
    fn disarm(&self);

    /// What is awaited, for a report, as in "the lock of rank 3".
    fn describe(&self) -> String;

    /// Whether it can happen while every rank is blocked, as the end of a file operation can.
    fn is_autonomous(&self) -> bool;
}

/// How to turn the world rank of a message's other end into its rank in the communicator.
#[derive(Clone)]
pub enum Origin {
    /// The call named this rank.
    Rank(usize),
    /// It is any member of this group.
    Among(Group),
    /// The same in a [guest](crate::host), by the address of its host's group.
    AmongHosts(usize),
}

impl Origin {
    /// The rank in the communicator of `world_rank`, whose message matched.
    #[inline(always)]
    pub fn peer(&self, world_rank: Rank) -> Peer {
        match self {
            &Self::Rank(rank) => Peer::Rank(rank),
            Self::Among(group) => group.rank_of(world_rank).map_or(Peer::Any, Peer::Rank),
            Self::AmongHosts(_) => Peer::Any,
        }
    }
}

/// What a send's or receive's request adds to the pml's operation.
#[derive(Default)]
pub(crate) struct Note {
    /// `None` if the operation is not a request's.
    pub(crate) origin: Option<Origin>,
    /// Kept alive while the pml uses its layout.
    pub(crate) datatype: Option<Datatype>,
}

pub(crate) struct Composite {
    pub(crate) kind: Kind,
    /// Whether its handle has been given up, so that it is removed when it ends.
    pub(crate) is_freed: bool,
    pub(crate) watcher: Option<Watcher>,
}

// SAFETY: whoever made it promised that any thread that may call MPI may run and drop it.
unsafe impl Send for Composite {}

pub(crate) enum Kind {
    Task {
        /// `None` while a thread polls it.
        work: Option<Work>,
        /// Whether it was woken during that poll.
        is_woken: bool,
        /// MPI's name for the call that started it.
        call: &'static str,
        /// Whether the background thread may poll it.
        runs_in_background: bool,
    },
    Event(Arc<dyn Event>),
    Ended(Completion),
    /// It has ended with the empty status and no error, as a collective does.
    Succeeded,
    Persistent {
        /// `None` while it runs.
        start: Option<Box<dyn FnMut() -> Result<Request>>>,
        active: Option<Request>,
    },
    Generalized {
        callbacks: Arc<dyn Generalized>,
        is_complete: bool,
    },
}

pub(crate) struct Work {
    pub(crate) future: Pin<Box<dyn Future<Output = Completion>>>,
    pub(crate) waker: OwnWaker,
}

#[derive(Default)]
pub(crate) struct Requests {
    /// By the operation's id.
    pub(crate) notes: Vec<Note>,
    pub(crate) composites: Slab<Composite>,
    /// By key, the wakers of tasks that have ended, for the next task with that key.
    pub(crate) spare_wakers: [Option<OwnWaker>; SPARE_WAKERS],
    /// The keys of the composite requests that are events, and have not happened.
    pub(crate) events: Vec<usize>,
    /// The wakers of other executors.
    pub(crate) wakers: HashMap<Request, OutsideWaker>,
    /// The serial numbers of the calls of `wait_any` that have watchers, none of which has fired.
    pub(crate) waiting_for_any: Vec<u32>,
    /// The operations whose requests have been freed, and that have not ended.
    pub(crate) freed: usize,
    /// Who may send to those of them that are receives from any source.
    pub(crate) freed_wildcards: HashMap<u32, Group>,
    pub(crate) next_serial: u32,
}

impl Requests {
    /// Whether the operation is a request that has been neither reported nor freed.
    #[inline]
    pub(crate) fn has(&self, id: Id) -> bool {
        self.notes.get(id.0 as usize).is_some_and(|note| note.origin.is_some())
    }

    /// Forgets a request with a named peer and no datatype to keep, and gives that peer.
    #[inline(always)]
    pub(crate) fn take_plain(&mut self, id: Id) -> Option<usize> {
        let note = self.notes.get_mut(id.0 as usize)?;
        let &mut Note { origin: Some(Origin::Rank(rank)), datatype: None } = note else {
            return None;
        };
        // It has nothing to drop.
        std::mem::forget(note.origin.take());
        Some(rank)
    }

    /// Forgets a composite request that has [succeeded](Kind::Succeeded).
    #[inline(always)]
    pub(crate) fn take_succeeded(&mut self, key: usize) -> Option<Status> {
        let Kind::Succeeded = self.live(key)? else { return None };
        // It has nothing to drop.
        std::mem::forget(self.composites.remove(key));
        Some(Status::EMPTY)
    }

    /// A composite request whose handle is still held.
    #[inline(always)]
    pub(crate) fn live(&self, key: usize) -> Option<&Kind> {
        self.composites.get(key).filter(|it| !it.is_freed).map(|it| &it.kind)
    }

    /// The events that have not been seen to happen.
    pub(crate) fn events(&self) -> impl Iterator<Item = (usize, &Arc<dyn Event>)> {
        self.events.iter().filter_map(|&key| match &self.composites[key].kind {
            Kind::Event(event) => Some((key, event)),
            _ => None,
        })
    }

    #[inline(always)]
    pub(crate) fn has_due_event(&self) -> bool {
        #[cold]
        #[inline(never)]
        fn check(requests: &Requests) -> bool {
            requests.events().any(|(_, event)| event.has_happened())
        }
        !self.events.is_empty() && check(self)
    }
}

pub(crate) fn too_many() -> Error {
    let text = "a rank can have 33 million requests at once: complete some before starting more";
    Error::new(ErrorKind::NoMemory, text)
}
