//! Control variables. Each is text, as in the environment, and is fixed when the job starts.

use std::ffi::{c_char, c_int};
use std::ptr;

use super::state::{Control, Room, State, at, give_index, put, put_text, refusal, with};
use crate::abi::*;
use crate::boundary::{Out, OutText, Result, Text, accept};

pub fn t_cvar_get_num(count: Out<c_int>) -> Result {
    with(|state| count.give(state.controls.len() as c_int))
}

pub fn t_cvar_get_index(name: Text, index: Out<c_int>) -> Result {
    with(|state| give_index(state.controls.iter().position(|it| it.name.as_bytes() == name), index))
}

pub fn t_cvar_get_info(
    index: c_int,
    name: Room,
    (verbosity, datatype, enumeration): (*mut c_int, *mut MPI_Datatype, *mut *mut u8),
    description: Room,
    bind: *mut c_int,
    scope: *mut c_int,
) -> Result {
    with(|state| {
        let variable = at(&state.controls, index)?;
        put(
            verbosity,
            if variable.is_tuning {
                MPI_T_VERBOSITY_TUNER_DETAIL
            } else {
                MPI_T_VERBOSITY_USER_BASIC
            },
        );
        put(datatype, MPI_CHAR);
        put(enumeration, ptr::null_mut());
        put(bind, MPI_T_BIND_NO_OBJECT);
        put(scope, MPI_T_SCOPE_READONLY);
        put_text(name, &variable.name).and(put_text(description, variable.help))
    })
}

pub fn t_cvar_handle_alloc(
    index: c_int,
    _object: *mut u8,
    new: Out<*mut u8>,
    count: Out<c_int>,
) -> Result {
    with(|state| {
        count.set(at(&state.controls, index)?.value.len() as c_int + 1);
        let handle = state.new_handle();
        state.control_handles.insert(handle, index as usize);
        new.give(ptr::without_provenance_mut(handle))
    })
}

fn variable(state: &State, handle: *mut u8) -> Result<&Control> {
    let index = state
        .control_handles
        .get(&handle.addr())
        .ok_or_else(|| refusal(MPI_T_ERR_INVALID_HANDLE))?;
    Ok(&state.controls[*index])
}

pub fn t_cvar_handle_free(handle: Out<*mut u8>) -> Result {
    with(|state| {
        variable(state, handle.get())?;
        state.control_handles.remove(&handle.get().addr());
        handle.give(ptr::null_mut())
    })
}

pub fn t_cvar_read(handle: *mut u8, buffer: *mut u8) -> Result {
    with(|state| {
        let (value, buffer): (_, OutText) =
            (&variable(state, handle)?.value, accept(buffer.cast::<c_char>(), "buf")?);
        buffer.write(value.as_bytes(), value.len() as c_int + 1).map(drop)
    })
}

pub fn t_cvar_write(handle: *mut u8, _buffer: *mut u8) -> Result {
    with(|state| variable(state, handle).and(Err(refusal(MPI_T_ERR_CVAR_SET_NEVER))))
}
