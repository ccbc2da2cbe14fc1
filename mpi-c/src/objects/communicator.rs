//! A communicator with its error handler, and the table of those that the program has made.

use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use oxmpi_core as raw;

use super::errhandler::Errhandler;
use super::{Table, lock};
use crate::abi::{Handle, MPI_COMM_NULL, MPI_Comm};
use crate::boundary::Result;

pub static COMMS: Table<MPI_Comm, Communicator> = Table::new();

pub struct Communicator {
    comm: Arc<raw::Comm>,
    /// `None` until the program sets one, on this communicator or on one that it came from.
    errhandler: Mutex<Option<Errhandler>>,
}

impl Communicator {
    pub fn new(comm: Arc<raw::Comm>, errhandler: Option<Errhandler>) -> Self {
        comm.handles.fetch_add(1, Relaxed);
        Self { comm, errhandler: Mutex::new(errhandler) }
    }

    /// Gives up one `handle`. The last takes the attributes with it, and stays valid if that fails.
    pub fn release(&self, handle: MPI_Comm) -> raw::Result<()> {
        if self.handles.fetch_sub(1, Relaxed) > 1 {
            return Ok(());
        }
        self.free(handle.word()).inspect_err(|_| _ = self.handles.fetch_add(1, Relaxed))
    }

    pub fn errhandler(&self) -> Option<Errhandler> {
        lock(&self.errhandler).clone()
    }

    pub fn set_errhandler(&self, errhandler: Errhandler) {
        *lock(&self.errhandler) = Some(errhandler);
    }

    /// The handle for a communicator made from this one, whose error handler it inherits.
    pub fn insert_child(&self, child: impl Into<Option<Arc<raw::Comm>>>) -> Result<MPI_Comm> {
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

pub fn insert(comm: Option<Arc<raw::Comm>>, errhandler: Option<Errhandler>) -> Result<MPI_Comm> {
    comm.map_or(Ok(MPI_COMM_NULL), |comm| COMMS.insert(Communicator::new(comm, errhandler)))
}
