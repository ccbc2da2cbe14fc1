//! What the interface keeps between its start and its end, and how it answers.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::sync::Mutex;

use oxmpi_core::{Settings, Tuning};

use crate::abi::*;
use crate::boundary::{Failure, Out, OutText, Result, accept};
use crate::objects::{lock, process};

static STATE: Mutex<Option<State>> = Mutex::new(None);

/// Above the value of every interface's `MPI_T_PVAR_ALL_HANDLES` that is a small number.
const FIRST_HANDLE: usize = 0x1000;

pub struct State {
    /// How many calls of `MPI_T_init_thread` have not been matched.
    users: usize,
    last_handle: usize,
    pub controls: Vec<Control>,
    /// The index of each handle's variable.
    pub control_handles: BTreeMap<usize, usize>,
    pub sessions: BTreeMap<usize, BTreeMap<usize, Reading>>,
}

pub struct Control {
    pub name: String,
    pub help: &'static str,
    pub value: String,
    pub is_tuning: bool,
}

/// A performance variable's handle.
pub struct Reading {
    pub variable: usize,
    /// What it has counted while it was started, or a peak's last value.
    pub value: u64,
    /// The counter when `value` was brought up to date, unless it is stopped.
    pub since: Option<u64>,
}

impl State {
    pub fn new_handle(&mut self) -> usize {
        self.last_handle += 1;
        self.last_handle
    }
}

pub fn refusal(code: c_int) -> Failure {
    Failure::new(code, "an index, name or handle is not valid, or the variable does not allow this")
}

pub fn with(body: impl FnOnce(&mut State) -> Result) -> Result {
    let not_started = || Failure::new(MPI_T_ERR_NOT_INITIALIZED, "call MPI_T_init_thread first");
    body(lock(&STATE).as_mut().ok_or_else(not_started)?)
}

pub fn t_init_thread(wanted: c_int, given: *mut c_int) -> Result {
    let mut state = lock(&STATE);
    let new = || State {
        users: 0,
        last_handle: FIRST_HANDLE,
        controls: controls(),
        control_handles: BTreeMap::new(),
        sessions: BTreeMap::new(),
    };
    state.get_or_insert_with(new).users += 1;
    // Reading a counter is a call of the engine.
    let most = process::started().map_or(MPI_THREAD_FUNNELED, |process| process.thread_level);
    put(given, wanted.min(most));
    Ok(())
}

pub fn t_finalize() -> Result {
    with(|state| {
        state.users -= 1;
        Ok(())
    })?;
    lock(&STATE).take_if(|state| state.users == 0);
    Ok(())
}

fn controls() -> Vec<Control> {
    let given = Settings::from_env();
    let settings = oxmpi_core::all_settings().into_iter().map(|it| Control {
        name: it.name.into(),
        help: it.help,
        value: given.text(&it).into(),
        is_tuning: false,
    });
    // `MPI_Init` refuses what is not valid.
    let tuning = process::started().map(|process| *process.runtime.tuning());
    let tuning = tuning.unwrap_or_else(|| Tuning::from_settings(&given).unwrap_or_default());
    let parameters = (tuning.parameters().into_iter()).map(|it| Control {
        name: it.name,
        help: it.help,
        value: it.value,
        is_tuning: true,
    });
    settings.chain(parameters).collect()
}

pub fn at<T>(items: &[T], index: c_int) -> Result<&T> {
    usize::try_from(index)
        .ok()
        .and_then(|it| items.get(it))
        .ok_or_else(|| refusal(MPI_T_ERR_INVALID_INDEX))
}

pub fn give_index(found: Option<usize>, index: Out<c_int>) -> Result {
    index.give(found.ok_or_else(|| refusal(MPI_T_ERR_INVALID_NAME))? as c_int)
}

/// Sets an output, unless the caller has passed null for it.
pub fn put<T: Copy>(place: *mut T, value: T) {
    accept(place, "an output").into_iter().for_each(|place: Out<T>| place.set(value));
}

/// A string's buffer and its length, either of which may be null.
pub type Room = (*mut c_char, *mut c_int);

/// Writes what fits of `text`, or with no room says how much it needs (MPI 4.1, section 15.3.3).
pub fn put_text((buffer, length): Room, text: &str) -> Result {
    let Ok(length): Result<Out<c_int>> = accept(length, "a length") else { return Ok(()) };
    if buffer.is_null() || length.get() <= 0 {
        return length.give(text.len() as c_int + 1);
    }
    let buffer: OutText = accept(buffer, "a string")?;
    length.give(buffer.write(text.as_bytes(), length.get())? + 1)
}
