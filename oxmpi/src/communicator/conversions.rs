//! Communicators to and from the handles of C and Fortran.

use std::ffi::c_int;
use std::ptr;

use super::Communicator;
use super::c_handle::Owner;
use crate::instance::Instance;
use crate::raw::host::{Handle, Host};
use crate::{Error, ErrorKind, Result};

/// A type that can hold an `MPI_Comm`: `c_int` for MPICH's interface, a pointer for the others, or
/// `usize` for any.
pub trait CHandle: Copy {
    #[doc(hidden)]
    fn to_word(self) -> usize;

    #[doc(hidden)]
    fn from_word(word: usize) -> Option<Self>;
}

impl CHandle for c_int {
    fn to_word(self) -> usize {
        self.cast_unsigned() as usize
    }

    fn from_word(word: usize) -> Option<Self> {
        u32::try_from(word).ok().map(u32::cast_signed)
    }
}

impl CHandle for usize {
    fn to_word(self) -> usize {
        self
    }

    fn from_word(word: usize) -> Option<Self> {
        Some(word)
    }
}

impl<T> CHandle for *mut T {
    fn to_word(self) -> usize {
        self.expose_provenance()
    }

    fn from_word(word: usize) -> Option<Self> {
        Some(ptr::with_exposed_provenance_mut(word))
    }
}

/// # C and Fortran
///
/// These need the feature `c`, and oxmpi's C library in the process. Both languages then have the same
/// communicator: their messages and collectives match, and they share its name and topology. Each has its
/// own attributes and hints.
impl Communicator<'static> {
    /// The communicator of an `MPI_Comm`. It needs no [`Universe`](crate::Universe), so a library that C
    /// or Python calls can start with this. C may free its handle at any time.
    ///
    /// It is an error on any thread but MPI's main one, below `MPI_THREAD_MULTIPLE`.
    pub fn from_c(handle: impl CHandle) -> Result<Self> {
        Self::from_handle(Handle::C(handle.to_word()))
    }

    /// As [`from_c`](Self::from_c), of Fortran's integer.
    pub fn from_fortran(handle: i32) -> Result<Self> {
        Self::from_handle(Handle::Fortran(handle))
    }

    fn from_handle(handle: Handle) -> Result<Self> {
        Self::import(Instance::attach(Host::find()?.ok_or_else(Host::absence)?)?, handle)
    }
}

impl Communicator<'_> {
    /// Its `MPI_Comm`, which is freed when it and its clones have been dropped. For one that came from
    /// C, this is the handle that it came from.
    pub fn as_c<H: CHandle>(&self) -> Result<H> {
        self.call("as_c", || in_c(self.lend()?.0))
    }

    /// As [`as_c`](Self::as_c), for Fortran.
    pub fn as_fortran(&self) -> Result<i32> {
        self.call("as_fortran", || Ok(self.lend()?.1))
    }

    /// A new `MPI_Comm` for it, which C must free.
    pub fn into_c<H: CHandle>(self) -> Result<H> {
        self.call("into_c", || in_c(self.host()?.spell(self.raw.export()?).0))
    }

    fn lend(&self) -> Result<(usize, i32)> {
        let mut slot = self.c_handle.as_ref().ok_or_else(Host::absence)?.handle();
        let (handle, _) = match *slot {
            Some(known) => known,
            None => *slot.insert((self.raw.export()?, Owner::Rust)),
        };
        Ok(self.host()?.spell(handle))
    }

    fn host(&self) -> Result<Host> {
        self.instance.runtime.host().ok_or_else(Host::absence)
    }
}

fn in_c<H: CHandle>(word: usize) -> Result<H> {
    H::from_word(word).ok_or_else(|| {
        let text = "the C library of this process has pointers for handles, as Open MPI's does";
        Error::new(ErrorKind::Argument, text)
    })
}
