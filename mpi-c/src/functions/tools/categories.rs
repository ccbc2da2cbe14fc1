//! The three categories of variables.

use std::ffi::c_int;

use super::performance::VARIABLES;
use super::state::{Room, State, at, give_index, put, put_text, with};
use crate::boundary::{Out, OutArray, Result, Text};

const CATEGORIES: [(&str, &str); 3] = [
    ("settings", "The OXMPI_* environment variables"),
    ("tuning", "The thresholds and algorithms that OXMPI_TUNE overrides"),
    ("statistics", "What the rank has sent and received"),
];

/// A category's control variables and performance variables.
fn members(state: &State, category: c_int) -> Result<[Vec<c_int>; 2]> {
    let name = at(&CATEGORIES, category)?.0;
    if name == "statistics" {
        return Ok([Vec::new(), (0..VARIABLES.len() as c_int).collect()]);
    }
    let controls = (0..).zip(&state.controls).filter(|(_, it)| it.is_tuning == (name == "tuning"));
    Ok([controls.map(|(index, _)| index).collect(), Vec::new()])
}

pub fn t_category_get_num(count: Out<c_int>) -> Result {
    with(|_| count.give(CATEGORIES.len() as c_int))
}

pub fn t_category_get_index(name: Text, index: Out<c_int>) -> Result {
    with(|_| give_index(CATEGORIES.iter().position(|it| it.0.as_bytes() == name), index))
}

pub fn t_category_get_info(
    category: c_int,
    name: Room,
    description: Room,
    counts: (*mut c_int, *mut c_int, *mut c_int),
) -> Result {
    with(|state| {
        let ([controls, performance], (own_name, help)) =
            (members(state, category)?, at(&CATEGORIES, category)?);
        put(counts.0, controls.len() as c_int);
        put(counts.1, performance.len() as c_int);
        put(counts.2, 0);
        put_text(name, own_name).and(put_text(description, help))
    })
}

pub fn t_category_get_cvars(category: c_int, room: c_int, indices: OutArray<c_int>) -> Result {
    with(|state| indices.fill(room.max(0) as usize, members(state, category)?[0].iter().copied()))
}

pub fn t_category_get_pvars(category: c_int, room: c_int, indices: OutArray<c_int>) -> Result {
    with(|state| indices.fill(room.max(0) as usize, members(state, category)?[1].iter().copied()))
}

/// Lists a category's events or categories, of which it has none.
pub fn list_none(category: c_int, _room: c_int, _indices: OutArray<c_int>) -> Result {
    with(|_| at(&CATEGORIES, category).map(drop))
}

pub fn t_category_get_num_events(category: c_int, count: Out<c_int>) -> Result {
    with(|_| at(&CATEGORIES, category).and_then(|_| count.give(0)))
}
