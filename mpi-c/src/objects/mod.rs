//! What handles stand for, and the rest of the library's global state.

pub mod codes;
pub mod comm;
pub mod datatype;
pub mod errhandler;
pub mod group;
pub mod info;
pub mod keyval;
mod leases;
pub mod op;
pub mod process;
mod table;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use table::{Held, Table};

/// A panic ends the job, so a poisoned lock says nothing new.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
