//! What handles stand for, and the rest of the library's global state.

pub mod codes;
pub mod comm;
pub mod communicator;
pub mod datatype;
pub mod errhandler;
pub mod file;
pub mod group;
pub mod info;
pub mod keyval;
pub mod op;
pub mod process;
mod refcounted;
pub mod session;
mod table;
pub mod window;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use table::{ObjectRef, Table, set_threads_may_overlap};

/// A panic ends the job, so a poisoned lock says nothing new.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
