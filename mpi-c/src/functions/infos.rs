//! Info objects. These calls work before initialisation too.

use std::ffi::{c_char, c_int};

use oxmpi_core as raw;

use crate::abi::*;
use crate::boundary::{Number, Out, OutText, Result, Text};
use crate::objects::info::{self, ENVIRONMENT, Info};
use crate::objects::lock;

pub fn info_create(new: Out<MPI_Info>) -> Result {
    new.give(info::insert(raw::Info::new())?)
}

pub fn info_create_env(_argc: c_int, _argv: *const *const c_char, new: Out<MPI_Info>) -> Result {
    new.give(info::insert(lock(&ENVIRONMENT).clone())?)
}

pub fn info_dup(info: Info, new: Out<MPI_Info>) -> Result {
    new.give(info::insert(lock(&info).clone())?)
}

pub fn info_free(handle: Out<MPI_Info>) -> Result {
    info::remove(handle.get())?;
    handle.give(MPI_INFO_NULL)
}

pub fn info_set(info: Info, key: Text, value: Text) -> Result {
    Ok(lock(&info).set_bytes(key, value)?)
}

pub fn info_delete(info: Info, key: Text) -> Result {
    Ok(lock(&info).delete_bytes(key)?)
}

pub fn info_get_string(
    info: Info,
    key: Text,
    room: Out<c_int>,
    value: OutText,
    found: Out<c_int>,
) -> Result {
    room.get().non_negative(MPI_ERR_ARG, "buflen")?;
    look_up(&info, key, found, |text| {
        value.write(text, room.get())?;
        room.give(text.len() as c_int + 1)
    })
}

pub fn info_get(info: Info, key: Text, most: c_int, value: OutText, found: Out<c_int>) -> Result {
    most.non_negative(MPI_ERR_ARG, "valuelen")?;
    look_up(&info, key, found, |text| value.write(text, most.saturating_add(1)).map(drop))
}

pub fn info_get_valuelen(info: Info, key: Text, length: Out<c_int>, found: Out<c_int>) -> Result {
    look_up(&info, key, found, |text| length.give(text.len() as c_int))
}

pub fn info_get_nkeys(info: Info, count: Out<c_int>) -> Result {
    count.give(lock(&info).len() as c_int)
}

pub fn info_get_nthkey(info: Info, n: c_int, key: OutText) -> Result {
    key.write(lock(&info).key_bytes(n.non_negative(MPI_ERR_ARG, "n")?)?, MPI_MAX_INFO_KEY + 1)
        .map(drop)
}

fn look_up(info: &Info, key: Text, found: Out<c_int>, then: impl FnOnce(Text) -> Result) -> Result {
    let value = lock(info).get_bytes(key)?.map(then).transpose()?;
    found.give(value.is_some().into())
}
