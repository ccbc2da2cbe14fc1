//! Sessions, with their error handlers.

use std::ops::Deref;
use std::sync::Mutex;

use oxmpi_core as raw;

use super::errhandler::Errhandler;
use super::{ObjectRef, Table, lock};
use crate::abi::MPI_Session;
use crate::boundary::{Argument, Result};

pub static SESSIONS: Table<MPI_Session, SessionObject> = Table::new();

pub type Session = ObjectRef<SessionObject>;

pub struct SessionObject {
    session: raw::Session,
    errhandler: Mutex<Errhandler>,
}

impl SessionObject {
    pub fn new(session: raw::Session, errhandler: Errhandler) -> Self {
        Self { session, errhandler: Mutex::new(errhandler) }
    }

    pub fn errhandler(&self) -> Errhandler {
        lock(&self.errhandler).clone()
    }

    pub fn set_errhandler(&self, errhandler: Errhandler) {
        *lock(&self.errhandler) = errhandler;
    }
}

impl Deref for SessionObject {
    type Target = raw::Session;

    fn deref(&self) -> &raw::Session {
        &self.session
    }
}

impl Argument<MPI_Session> for Session {
    fn accept(raw: MPI_Session, _: &'static str) -> Result<Self> {
        SESSIONS.get(raw)
    }
}
