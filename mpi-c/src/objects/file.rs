//! Files, with their error handlers.

use std::ops::Deref;
use std::sync::Mutex;

use oxmpi_core::Request;

use super::errhandler::Errhandler;
use super::{ObjectRef, Table, lock, process};
use crate::abi::*;
use crate::boundary::{Argument, Reaction, Result};

pub static FILES: Table<MPI_File, FileObject> = Table::new();

/// The handler of `MPI_FILE_NULL`, which new files start with (MPI 4.1, section 14.7).
static DEFAULT_ERRHANDLER: Mutex<Option<Errhandler>> = Mutex::new(None);

pub type File = ObjectRef<FileObject>;

pub struct FileObject {
    file: oxmpi_io::File,
    errhandler: Mutex<Errhandler>,
    /// The split collective that has begun, and the function that began it.
    pub split: Mutex<Option<(&'static str, Request)>>,
}

impl Deref for FileObject {
    type Target = oxmpi_io::File;

    fn deref(&self) -> &Self::Target {
        &self.file
    }
}

impl Argument<MPI_File> for File {
    fn accept(raw: MPI_File, _: &'static str) -> Result<Self> {
        process::running()?;
        FILES.get(raw)
    }
}

pub fn insert(file: oxmpi_io::File) -> Result<MPI_File> {
    let errhandler = Mutex::new(errhandler(MPI_FILE_NULL)?);
    FILES.insert(FileObject { file, errhandler, split: Mutex::new(None) })
}

pub fn errhandler(handle: MPI_File) -> Result<Errhandler> {
    if handle == MPI_FILE_NULL {
        let set = lock(&DEFAULT_ERRHANDLER).clone();
        return Ok(set.unwrap_or(Errhandler::Predefined(MPI_ERRORS_RETURN)));
    }
    Ok(lock(&FILES.get(handle)?.errhandler).clone())
}

pub fn set_errhandler(handle: MPI_File, errhandler: Errhandler) -> Result {
    if handle == MPI_FILE_NULL {
        *lock(&DEFAULT_ERRHANDLER) = Some(errhandler);
    } else {
        *lock(&FILES.get(handle)?.errhandler) = errhandler;
    }
    Ok(())
}

/// The file that answers for an error on `handle`, and what its handler does.
pub fn reaction(handle: MPI_File) -> (MPI_File, Reaction) {
    match errhandler(handle) {
        Ok(errhandler) => (handle, errhandler.reaction()),
        Err(_) => reaction(MPI_FILE_NULL),
    }
}

/// The open file whose requests carry `context`.
pub fn with_context(context: u64) -> Option<MPI_File> {
    FILES.select(|file| file.comm().context() == context).pop()
}
