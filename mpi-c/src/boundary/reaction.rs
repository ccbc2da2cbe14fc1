//! What an error handler does.

use std::ffi::c_int;

use crate::abi::*;

/// A function that the program made an error handler of.
#[derive(Clone, Copy, Debug)]
pub enum Callback {
    Comm(MPI_Comm_errhandler_function),
    File(MPI_File_errhandler_function),
    Win(MPI_Win_errhandler_function),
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
    Win(MPI_Win),
}

impl Callback {
    /// Gives the code that the call is to return, which a file's handler may change, as on MPICH.
    pub(super) fn call(self, owner: Owner, mut code: c_int) -> Option<c_int> {
        // SAFETY: the program gave this function as an error handler of such objects.
        unsafe {
            match (self, owner) {
                (Self::Comm(function), Owner::Comm(mut comm)) => {
                    function(&raw mut comm, &raw mut code);
                    None
                }
                (Self::File(function), Owner::File(mut file)) => {
                    function(&raw mut file, &raw mut code);
                    Some(code)
                }
                (Self::Win(function), Owner::Win(mut window)) => {
                    function(&raw mut window, &raw mut code);
                    None
                }
                _ => unreachable!("a handler is set only on its own kind of object"),
            }
        }
    }
}
