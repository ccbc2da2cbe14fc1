//! What an error handler does.

use std::ffi::c_int;

use crate::abi::*;

/// The language of a callback, which decides the form of the handles that it is given.
#[derive(Clone, Copy, Debug)]
pub enum Language {
    C,
    Fortran,
}

impl Language {
    /// Gives `call` the address of `handle`, in this language's form.
    #[inline]
    pub fn lend<H: Handle>(self, mut handle: H, call: impl FnOnce(*mut H)) {
        match self {
            Self::C => call(&raw mut handle),
            Self::Fortran => call(std::ptr::from_mut(&mut handle.to_fortran()).cast()),
        }
    }
}

/// A function that the program made an error handler of.
#[derive(Clone, Copy, Debug)]
pub enum Callback {
    Comm(MPI_Comm_errhandler_function, Language),
    File(MPI_File_errhandler_function, Language),
    Session(MPI_Session_errhandler_function, Language),
    Win(MPI_Win_errhandler_function, Language),
}

/// What a handler does with an error.
#[derive(Clone, Copy, Debug)]
pub enum Reaction {
    Abort,
    Return,
    Call(Callback),
}

/// The object whose handler answers for a call.
#[derive(Clone, Copy, Debug)]
pub enum Owner {
    Comm(MPI_Comm),
    File(MPI_File),
    Session(MPI_Session),
    Win(MPI_Win),
}

impl Callback {
    /// Gives the code that the call is to return, which a file's handler may change, as on MPICH.
    pub(super) fn call(self, owner: Owner, mut code: c_int) -> Option<c_int> {
        // SAFETY: the program gave this function as an error handler of such objects.
        unsafe {
            match (self, owner) {
                (Self::Comm(function, language), Owner::Comm(comm)) => {
                    language.lend(comm, |it| function(it, &raw mut code));
                    None
                }
                (Self::File(function, language), Owner::File(file)) => {
                    language.lend(file, |it| function(it, &raw mut code));
                    Some(code)
                }
                (Self::Session(function, language), Owner::Session(session)) => {
                    language.lend(session, |it| function(it, &raw mut code));
                    None
                }
                (Self::Win(function, language), Owner::Win(window)) => {
                    language.lend(window, |it| function(it, &raw mut code));
                    None
                }
                _ => unreachable!("a handler is set only on its own kind of object"),
            }
        }
    }
}
