//! Files' error handlers (MPI 4.1, section 9.3.3).

use std::ffi::c_int;

use crate::abi::*;
use crate::boundary::{self, Callback, Language, Out, Owner, Reaction, Result, fail};
use crate::objects::errhandler::{self, Errhandler};
use crate::objects::file;

pub fn file_create_errhandler(
    function: Option<MPI_File_errhandler_function>,
    new: Out<MPI_Errhandler>,
) -> Result {
    let Some(function) = function else { fail!(MPI_ERR_ARG, "the function is a null pointer") };
    new.give(errhandler::insert(Callback::File(function, Language::C))?)
}

pub fn file_set_errhandler(handle: MPI_File, errhandler: Errhandler) -> Result {
    if let Reaction::Call(Callback::Comm(..) | Callback::Session(..) | Callback::Win(..)) =
        errhandler.reaction()
    {
        fail!(MPI_ERR_ARG, "the error handler is not from MPI_File_create_errhandler");
    }
    file::set_errhandler(handle, errhandler)
}

pub fn file_get_errhandler(handle: MPI_File, errhandler: Out<MPI_Errhandler>) -> Result {
    errhandler.give(file::errhandler(handle)?.new_handle())
}

pub fn file_call_errhandler(handle: MPI_File, code: c_int) -> Result {
    file::errhandler(handle)?;
    let message = "the program called MPI_File_call_errhandler";
    boundary::invoke_handler(Owner::File(handle), code, message);
    Ok(())
}
