//! Error handlers.

use super::leases::{Lease, Leases};
use crate::abi::*;
use crate::boundary::{Argument, Result};

static HANDLERS: Leases<MPI_Errhandler, MPI_Comm_errhandler_function> = Leases::new();

#[derive(Clone)]
pub enum Errhandler {
    Predefined(MPI_Errhandler),
    Custom(Lease<MPI_Errhandler, MPI_Comm_errhandler_function>),
}

/// What a handler does with an error.
pub enum Reaction {
    Abort,
    Return,
    Call(MPI_Comm_errhandler_function),
}

pub fn insert(function: MPI_Comm_errhandler_function) -> Result<MPI_Errhandler> {
    HANDLERS.insert(function)
}

impl Argument<MPI_Errhandler> for Errhandler {
    fn accept(raw: MPI_Errhandler, _: &'static str) -> Result<Self> {
        match raw {
            MPI_ERRORS_ARE_FATAL | MPI_ERRORS_ABORT | MPI_ERRORS_RETURN => {
                Ok(Self::Predefined(raw))
            }
            _ => HANDLERS.lease(raw).map(Self::Custom),
        }
    }
}

impl Errhandler {
    pub fn unless_null(handle: MPI_Errhandler) -> Result<Option<Self>> {
        (handle != MPI_ERRHANDLER_NULL).then(|| Self::accept(handle, "errhandler")).transpose()
    }

    pub fn reaction(&self) -> Reaction {
        match self {
            Self::Predefined(MPI_ERRORS_RETURN) => Reaction::Return,
            Self::Predefined(_) => Reaction::Abort,
            Self::Custom(function) => Reaction::Call(**function),
        }
    }

    /// Its handle, which the program must free.
    pub fn hand_out(&self) -> MPI_Errhandler {
        match self {
            Self::Predefined(handle) => *handle,
            Self::Custom(lease) => lease.hand_out(),
        }
    }

    pub fn free(self) -> Result {
        match self {
            Self::Predefined(_) => Ok(()),
            Self::Custom(lease) => lease.free(),
        }
    }
}
