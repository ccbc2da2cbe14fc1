//! Performance variables. A counter counts while its handle is started, and a peak is always on.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr;

use oxmpi_core::{Stats, Traffic};

use super::state::{Reading, Room, State, at, give_index, put, put_text, refusal, with};
use crate::abi::*;
use crate::boundary::{Out, Result, Text, accept};
use crate::interface::all_handles;
use crate::objects::process;

pub(super) struct Variable {
    name: &'static str,
    class: c_int,
    help: &'static str,
    read: fn(&Stats) -> u64,
}

fn total(stats: &Stats, part: fn(&Traffic) -> u64) -> u64 {
    stats.traffic.iter().map(part).sum()
}

macro_rules! variables {
    ($($class:ident $name:literal $help:literal = $read:expr;)*) => {
        pub(super) const VARIABLES: &[Variable] =
            &[$(Variable { name: $name, class: $class, help: $help, read: $read }),*];
    };
}

variables! {
    MPI_T_PVAR_CLASS_COUNTER "messages_sent" "Messages to other ranks" = |it| total(it, |it| it.messages);
    MPI_T_PVAR_CLASS_COUNTER "messages_received" "Messages from other ranks" = |it| it.messages_received;
    MPI_T_PVAR_CLASS_AGGREGATE "eager_bytes" "Bytes sent unasked" = |it| total(it, |it| it.eager_bytes);
    MPI_T_PVAR_CLASS_AGGREGATE "rendezvous_bytes_copied" "Bytes sent in frames after a rendezvous"
        = |it| total(it, |it| it.rendezvous_bytes);
    MPI_T_PVAR_CLASS_AGGREGATE "rendezvous_bytes_direct" "Bytes that this rank put or got directly"
        = |it| total(it, |it| it.direct_bytes);
    MPI_T_PVAR_CLASS_COUNTER "sends_without_credit" "Short sends that found no credit" = |it| it.held_for_credit;
    MPI_T_PVAR_CLASS_COUNTER "transport_stalls" "Times that a transport was connecting or had no room"
        = |it| it.stalls.iter().sum();
    MPI_T_PVAR_CLASS_HIGHWATERMARK "unexpected_messages" "The most unexpected messages at one time"
        = |it| it.most_unexpected as u64;
    MPI_T_PVAR_CLASS_HIGHWATERMARK "unexpected_bytes" "The most bytes of unexpected messages at one time"
        = |it| it.most_unexpected_bytes as u64;
    MPI_T_PVAR_CLASS_HIGHWATERMARK "operations" "The most sends and receives in progress at one time"
        = |it| it.most_operations as u64;
}

impl Variable {
    fn is_peak(&self) -> bool {
        self.class == MPI_T_PVAR_CLASS_HIGHWATERMARK
    }

    /// `None` while MPI is not running.
    fn now(&self) -> Option<u64> {
        process::running().ok().map(|process| (self.read)(&process.runtime.stats()))
    }
}

/// Brings a handle's value up to date.
fn update(reading: &mut Reading) -> &'static Variable {
    let variable = &VARIABLES[reading.variable];
    if let Some((since, now)) = reading.since.zip(variable.now()) {
        (reading.value, reading.since) = (reading.value.wrapping_add(now - since), Some(now));
    }
    variable
}

pub fn t_pvar_get_num(count: Out<c_int>) -> Result {
    with(|_| count.give(VARIABLES.len() as c_int))
}

pub fn t_pvar_get_index(name: Text, class: c_int, index: Out<c_int>) -> Result {
    with(|_| {
        give_index(
            VARIABLES.iter().position(|it| it.name.as_bytes() == name && it.class == class),
            index,
        )
    })
}

pub fn t_pvar_get_info(
    index: c_int,
    name: Room,
    (verbosity, class, datatype, enumeration): (
        *mut c_int,
        *mut c_int,
        *mut MPI_Datatype,
        *mut *mut u8,
    ),
    description: Room,
    (bind, is_read_only, is_continuous, is_atomic): (
        *mut c_int,
        *mut c_int,
        *mut c_int,
        *mut c_int,
    ),
) -> Result {
    with(|_| {
        let variable = at(VARIABLES, index)?;
        put(verbosity, MPI_T_VERBOSITY_TUNER_BASIC);
        put(class, variable.class);
        put(datatype, MPI_UNSIGNED_LONG_LONG);
        put(enumeration, ptr::null_mut());
        put(bind, MPI_T_BIND_NO_OBJECT);
        put(is_read_only, variable.is_peak().into());
        put(is_continuous, variable.is_peak().into());
        put(is_atomic, (!variable.is_peak()).into());
        put_text(name, variable.name).and(put_text(description, variable.help))
    })
}

pub fn t_pvar_session_create(new: Out<*mut u8>) -> Result {
    with(|state| {
        let handle = state.new_handle();
        state.sessions.insert(handle, BTreeMap::new());
        new.give(ptr::without_provenance_mut(handle))
    })
}

fn readings(state: &mut State, session: *mut u8) -> Result<&mut BTreeMap<usize, Reading>> {
    state.sessions.get_mut(&session.addr()).ok_or_else(|| refusal(MPI_T_ERR_INVALID_SESSION))
}

pub fn t_pvar_session_free(session: Out<*mut u8>) -> Result {
    with(|state| {
        readings(state, session.get())?;
        state.sessions.remove(&session.get().addr());
        session.give(ptr::null_mut())
    })
}

pub fn t_pvar_handle_alloc(
    session: *mut u8,
    index: c_int,
    _object: *mut u8,
    new: Out<*mut u8>,
    count: Out<c_int>,
) -> Result {
    with(|state| {
        let (since, handle) = (at(VARIABLES, index)?.is_peak().then_some(0), state.new_handle());
        readings(state, session)?
            .insert(handle, Reading { variable: index as usize, value: 0, since });
        count.set(1);
        new.give(ptr::without_provenance_mut(handle))
    })
}

pub fn t_pvar_handle_free(session: *mut u8, handle: Out<*mut u8>) -> Result {
    with(|state| {
        readings(state, session)?
            .remove(&handle.get().addr())
            .ok_or_else(|| refusal(MPI_T_ERR_INVALID_HANDLE))?;
        handle.give(ptr::null_mut())
    })
}

fn with_reading(
    session: *mut u8,
    handle: *mut u8,
    body: impl FnOnce(&mut Reading, &Variable) -> Result,
) -> Result {
    with(|state| {
        let reading = readings(state, session)?.get_mut(&handle.addr());
        let reading = reading.ok_or_else(|| refusal(MPI_T_ERR_INVALID_HANDLE))?;
        let variable = update(reading);
        body(reading, variable)
    })
}

/// Changes one counter, or all of a session's. For a peak alone it fails with `code`.
fn change(
    session: *mut u8,
    handle: *mut u8,
    code: c_int,
    change: impl Fn(&mut Reading, &Variable),
) -> Result {
    let apply = |reading: &mut Reading, variable: &Variable| {
        (!variable.is_peak()).then(|| change(reading, variable))
    };
    if handle.addr() != all_handles() {
        return with_reading(session, handle, |it, variable| {
            apply(it, variable).ok_or_else(|| refusal(code))
        });
    }
    with(|state| {
        for reading in readings(state, session)?.values_mut() {
            let variable = update(reading);
            apply(reading, variable);
        }
        Ok(())
    })
}

pub fn t_pvar_start(session: *mut u8, handle: *mut u8) -> Result {
    change(session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP, |it, variable| {
        it.since.get_or_insert_with(|| variable.now().unwrap_or(0));
    })
}

pub fn t_pvar_stop(session: *mut u8, handle: *mut u8) -> Result {
    change(session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP, |it, _| it.since = None)
}

pub fn t_pvar_reset(session: *mut u8, handle: *mut u8) -> Result {
    change(session, handle, MPI_T_ERR_PVAR_NO_WRITE, |it, _| it.value = 0)
}

fn value_at(buffer: *mut u8) -> Result<Out<u64>> {
    accept(buffer.cast::<u64>(), "buf")
}

pub fn t_pvar_read(session: *mut u8, handle: *mut u8, buffer: *mut u8) -> Result {
    with_reading(session, handle, |it, _| value_at(buffer)?.give(it.value))
}

pub fn t_pvar_readreset(session: *mut u8, handle: *mut u8, buffer: *mut u8) -> Result {
    with_reading(session, handle, |it, variable| match variable.is_peak() {
        true => Err(refusal(MPI_T_ERR_PVAR_NO_WRITE)),
        false => value_at(buffer)?.give(std::mem::take(&mut it.value)),
    })
}

pub fn t_pvar_write(session: *mut u8, handle: *mut u8, buffer: *mut u8) -> Result {
    with_reading(session, handle, |it, variable| match variable.is_peak() {
        true => Err(refusal(MPI_T_ERR_PVAR_NO_WRITE)),
        false => value_at(buffer).map(|given| it.value = given.get()),
    })
}
