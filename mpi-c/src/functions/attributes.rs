//! Attributes of communicators and datatypes.

use std::ffi::c_int;

use crate::abi::*;
use crate::boundary::{Out, Result};
use crate::objects::keyval::{self, Callbacks, Key, Opaque};
use crate::objects::{codes, comm, datatype, process};

pub fn create_keyval<Owner: Handle>(
    copy: Option<CopyFunction<Owner>>,
    delete: Option<DeleteFunction<Owner>>,
    new: Out<c_int>,
    state: *mut u8,
) -> Result {
    // The standard's interface has the number 1 for the callback that duplicates.
    let copy = copy.map(|it| if it as usize == 1 { super::extensions::duplicate } else { it });
    new.give(keyval::insert::<Owner>(Callbacks { copy, delete, state: Opaque::new(state) })?)
}

pub fn free_keyval<Owner: Handle>(keyval: Out<c_int>) -> Result {
    Key::find::<Owner>(keyval.get())?.free()?;
    keyval.give(MPI_KEYVAL_INVALID)
}

pub fn comm_set_attr(handle: MPI_Comm, keyval: c_int, value: *mut u8) -> Result {
    let comm = comm::get(handle)?;
    Key::find::<MPI_Comm>(keyval)?.set(comm.attributes(), handle, value)
}

pub fn comm_get_attr(
    handle: MPI_Comm,
    keyval: c_int,
    value: Out<*mut u8>,
    found: Out<c_int>,
) -> Result {
    static NO_HOST: c_int = MPI_PROC_NULL;
    static EVERY_RANK: c_int = MPI_ANY_SOURCE;
    static FALSE: c_int = 0;
    static HIGHEST_TAG: c_int = c_int::MAX;
    let (comm, process) = (comm::get(handle)?, process::running()?);
    let pointer = |number: &'static c_int| Some(std::ptr::from_ref(number).cast_mut().cast());
    // Libraries ask any communicator for these, though MPI promises them only of the world.
    let stored = match keyval {
        MPI_TAG_UB => pointer(&HIGHEST_TAG),
        MPI_HOST => pointer(&NO_HOST),
        MPI_IO => pointer(&EVERY_RANK),
        MPI_WTIME_IS_GLOBAL => pointer(&FALSE),
        MPI_UNIVERSE_SIZE => pointer(&process.universe_size),
        MPI_APPNUM => process.application.as_ref().and_then(pointer),
        MPI_LASTUSEDCODE => Some(codes::LAST_USED.as_ptr().cast()),
        _ => Key::find::<MPI_Comm>(keyval)?.get(comm.attributes()),
    };
    report(stored, value, found)
}

pub fn comm_delete_attr(handle: MPI_Comm, keyval: c_int) -> Result {
    let comm = comm::get(handle)?;
    Key::find::<MPI_Comm>(keyval)?.delete(comm.attributes(), handle)
}

pub fn type_set_attr(handle: MPI_Datatype, keyval: c_int, value: *mut u8) -> Result {
    let datatype = datatype::get(handle)?;
    Key::find::<MPI_Datatype>(keyval)?.set(&datatype.attributes, handle, value)
}

pub fn type_get_attr(
    handle: MPI_Datatype,
    keyval: c_int,
    value: Out<*mut u8>,
    found: Out<c_int>,
) -> Result {
    let datatype = datatype::get(handle)?;
    report(Key::find::<MPI_Datatype>(keyval)?.get(&datatype.attributes), value, found)
}

pub fn type_delete_attr(handle: MPI_Datatype, keyval: c_int) -> Result {
    let datatype = datatype::get(handle)?;
    Key::find::<MPI_Datatype>(keyval)?.delete(&datatype.attributes, handle)
}

pub(super) fn report(stored: Option<*mut u8>, value: Out<*mut u8>, found: Out<c_int>) -> Result {
    if let Some(pointer) = stored {
        value.set(pointer);
    }
    found.give(stored.is_some().into())
}
