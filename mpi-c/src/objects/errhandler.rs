//! Error handlers.

use super::refcounted::{CountedTable, Reference};
use crate::abi::*;
use crate::boundary::{Argument, Callback, Reaction, Result, fail};

static HANDLERS: CountedTable<MPI_Errhandler, Callback> = CountedTable::new();

#[derive(Clone)]
pub enum Errhandler {
    Predefined(MPI_Errhandler),
    Custom(Reference<MPI_Errhandler, Callback>),
}

pub fn insert(function: Callback) -> Result<MPI_Errhandler> {
    HANDLERS.insert(function)
}

impl Argument<MPI_Errhandler> for Errhandler {
    fn accept(raw: MPI_Errhandler, _: &'static str) -> Result<Self> {
        if [MPI_ERRORS_ARE_FATAL, MPI_ERRORS_ABORT, MPI_ERRORS_RETURN].contains(&raw) {
            return Ok(Self::Predefined(raw));
        }
        HANDLERS.reference(raw).map(Self::Custom)
    }
}

impl Errhandler {
    pub fn unless_null(handle: MPI_Errhandler) -> Result<Option<Self>> {
        let accept = || Self::accept(handle, "errhandler")?.for_communicator();
        (handle != MPI_ERRHANDLER_NULL).then(accept).transpose()
    }

    pub fn for_communicator(self) -> Result<Self> {
        if let Reaction::Call(Callback::File(..) | Callback::Session(..) | Callback::Win(..)) =
            self.reaction()
        {
            fail!(MPI_ERR_ARG, "the error handler is not from MPI_Comm_create_errhandler");
        }
        Ok(self)
    }

    pub fn reaction(&self) -> Reaction {
        match self {
            &Self::Predefined(handle) if handle == MPI_ERRORS_RETURN => Reaction::Return,
            Self::Predefined(_) => Reaction::Abort,
            Self::Custom(function) => Reaction::Call(**function),
        }
    }

    /// Its handle, which the program must free.
    pub fn new_handle(&self) -> MPI_Errhandler {
        match self {
            Self::Predefined(handle) => *handle,
            Self::Custom(reference) => reference.new_handle(),
        }
    }

    pub fn free(self) -> Result {
        match self {
            Self::Predefined(_) => Ok(()),
            Self::Custom(reference) => reference.free(),
        }
    }
}
