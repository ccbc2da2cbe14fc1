//! Communicators.

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use oxmpi::raw;

use super::errhandler::{Errhandler, Reaction};
use super::{Held, Table, lock, process};
use crate::abi::*;
use crate::boundary::{Argument, Result};

static COMMS: Table<MPI_Comm, Communicator> = Table::new();

pub type Comm = Held<Communicator>;

pub struct Communicator {
    comm: Arc<raw::Comm>,
    /// `None` until the program sets one, on this communicator or on one that it came from.
    errhandler: Mutex<Option<Errhandler>>,
}

impl Communicator {
    pub fn new(comm: Arc<raw::Comm>, errhandler: Option<Errhandler>) -> Self {
        Self { comm, errhandler: Mutex::new(errhandler) }
    }

    pub fn errhandler(&self) -> Option<Errhandler> {
        lock(&self.errhandler).clone()
    }

    pub fn set_errhandler(&self, errhandler: Errhandler) {
        *lock(&self.errhandler) = Some(errhandler);
    }

    /// The handle for a communicator made from this one, whose error handler it inherits.
    pub fn adopt(&self, child: impl Into<Option<Arc<raw::Comm>>>) -> Result<MPI_Comm> {
        insert(child.into(), self.errhandler())
    }
}

impl Deref for Communicator {
    type Target = Arc<raw::Comm>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.comm
    }
}

impl Argument<MPI_Comm> for Comm {
    #[inline(always)]
    fn accept(raw: MPI_Comm, _: &'static str) -> Result<Self> {
        get(raw)
    }
}

#[inline(always)]
pub fn get(handle: MPI_Comm) -> Result<Comm> {
    let process = process::running()?;
    match handle {
        MPI_COMM_WORLD => Ok(Held::predefined(&process.world)),
        MPI_COMM_SELF => Ok(Held::predefined(&process.alone)),
        _ => COMMS.get(handle),
    }
}

pub fn insert(comm: Option<Arc<raw::Comm>>, errhandler: Option<Errhandler>) -> Result<MPI_Comm> {
    comm.map_or(Ok(MPI_COMM_NULL), |comm| COMMS.insert(Communicator::new(comm, errhandler)))
}

/// The communicator of a handle that the program may free.
pub fn share(handle: MPI_Comm) -> Result<Arc<Communicator>> {
    process::running()?;
    COMMS.share(handle)
}

pub fn remove(handle: MPI_Comm) -> Result {
    COMMS.remove(handle).map(drop)
}

/// The handle of the communicator whose traffic carries `context`, unless it has been freed.
pub fn with_context(context: u64) -> Option<MPI_Comm> {
    let wanted = raw::context::owner(context)?;
    let is_wanted = |known: &Communicator| known.context() == wanted;
    let mut predefined = [MPI_COMM_WORLD, MPI_COMM_SELF].into_iter();
    let found = predefined.find(|&handle| get(handle).is_ok_and(|known| is_wanted(&known)));
    found.or_else(|| COMMS.select(is_wanted).pop())
}

/// The communicator that answers for an error on `handle`, and what its handler does.
///
/// An error with no valid communicator goes to `MPI_COMM_SELF` since MPI 4, and went to
/// `MPI_COMM_WORLD` before. A program that sets no handler on the first expects the second.
pub fn reaction(handle: MPI_Comm) -> (MPI_Comm, Reaction) {
    let of = |handle| Some((handle, get(handle).ok()?.errhandler()?.reaction()));
    let found = match get(handle) {
        Ok(_) => of(handle),
        Err(_) => of(MPI_COMM_SELF).or_else(|| of(MPI_COMM_WORLD)),
    };
    found.unwrap_or((handle, Reaction::Abort))
}
