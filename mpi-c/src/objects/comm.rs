//! From a handle to its communicator.

use std::sync::{Arc, Mutex};

use super::communicator::{COMMS, Communicator};
use super::{ObjectRef, lock, process};
use crate::abi::*;
use crate::boundary::{Argument, Reaction, Result};

pub type Comm = ObjectRef<Communicator>;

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
        _ if handle == MPI_COMM_WORLD => Ok(ObjectRef::predefined(&process.world)),
        _ if handle == MPI_COMM_SELF => {
            std::hint::cold_path();
            Ok(ObjectRef::predefined(&process.comm_self))
        }
        _ => COMMS.get(handle),
    }
}

/// The communicator of a handle that the program may free.
pub fn share(handle: MPI_Comm) -> Result<Arc<Communicator>> {
    process::running()?;
    COMMS.share(handle)
}

pub fn remove(handle: MPI_Comm) -> Result {
    lock(&PARENT).take_if(|parent| *parent == handle.to_fortran());
    COMMS.remove(handle).map(drop)
}

/// `MPI_COMM_PARENT` as Fortran has it, until it is freed.
static PARENT: Mutex<Option<MPI_Fint>> = Mutex::new(None);

pub fn parent() -> Option<MPI_Comm> {
    lock(&PARENT).map(MPI_Comm::from_fortran)
}

pub fn set_parent(handle: MPI_Comm) {
    *lock(&PARENT) = Some(handle.to_fortran());
}

/// The handle of the communicator whose traffic carries `context`, unless it has been freed.
pub fn with_context(context: u64) -> Option<MPI_Comm> {
    let wanted = oxmpi_core::context::owner(context)?;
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
