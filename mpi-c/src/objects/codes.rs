//! Error classes and codes, and their texts.
//!
//! The code of one of the library's own errors is its class, so that programs which compare the two
//! work. The details of the latest error of each class are kept here.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

use super::lock;
use crate::abi::*;
use crate::boundary::{Result, fail};

/// The value of the attribute `MPI_LASTUSEDCODE`: the highest class.
pub static LAST_USED: AtomicI32 = AtomicI32::new(MPI_ERR_LASTCODE);

static LATEST: Mutex<BTreeMap<c_int, String>> = Mutex::new(BTreeMap::new());
static ADDED: Mutex<BTreeMap<c_int, Added>> = Mutex::new(BTreeMap::new());

/// A class or code that the program added.
struct Added {
    class: c_int,
    text: Option<Vec<u8>>,
    /// For a class, how many codes it has.
    codes: usize,
}

pub fn remember(code: c_int, message: &str) {
    if class_name(code).is_some() {
        lock(&LATEST).insert(code, message.into());
    }
}

pub fn class_of(code: c_int) -> Option<c_int> {
    class_name(code).map(|_| code).or_else(|| Some(lock(&ADDED).get(&code)?.class))
}

/// What a fatal error's message calls `code`.
pub fn name(code: c_int) -> String {
    let added = || Some(String::from_utf8_lossy(lock(&ADDED).get(&code)?.text.as_ref()?).into());
    class_name(code).map(String::from).or_else(added).unwrap_or_else(|| format!("code {code}"))
}

pub fn text(code: c_int) -> Option<Vec<u8>> {
    let Some(name) = class_name(code) else {
        return Some(lock(&ADDED).get(&code)?.text.clone().unwrap_or_default());
    };
    let latest =
        lock(&LATEST).get(&code).map(|latest| format!("{name}, most recently in {latest}"));
    Some(latest.unwrap_or_else(|| name.into()).into())
}

/// Adds a code of `class`, or with none a class.
pub fn add(class: Option<c_int>) -> Result<c_int> {
    let mut added = lock(&ADDED);
    if let Some(class) = class
        && (class == MPI_SUCCESS || class_name(class).is_none())
        && added.get(&class).is_none_or(|known| known.class != class)
    {
        fail!(MPI_ERR_ARG, "{class} is not an error class");
    }
    let highest = added.last_key_value().map_or(MPI_ERR_LASTCODE, |(&code, _)| code);
    let Some(code) = highest.checked_add(1) else { fail!(MPI_ERR_OTHER, "no error code is left") };
    added.insert(code, Added { class: class.unwrap_or(code), text: None, codes: 0 });
    if let Some(parent) = class.and_then(|class| added.get_mut(&class)) {
        parent.codes += 1;
    }
    if class.is_none() {
        LAST_USED.store(code, Ordering::Relaxed);
    }
    Ok(code)
}

/// Removes a class or a code, which nothing may still depend on.
pub fn remove(code: c_int, is_class: bool) -> Result {
    let mut added = lock(&ADDED);
    let noun = if is_class { "class" } else { "code" };
    let Some(entry) = added.get(&code).filter(|entry| (entry.class == code) == is_class) else {
        fail!(MPI_ERR_ARG, "{code} is not an error {noun} that the program added");
    };
    if entry.text.is_some() {
        fail!(MPI_ERR_ARG, "the error {noun} {code} has a string: remove that first");
    }
    if entry.codes > 0 {
        fail!(MPI_ERR_ARG, "the error class {code} has codes: remove those first");
    }
    let class = entry.class;
    added.remove(&code);
    if let Some(parent) = added.get_mut(&class) {
        parent.codes -= 1;
    }
    if code == LAST_USED.load(Ordering::Relaxed) {
        let below = added.range(..code).rev().find(|(other, entry)| entry.class == **other);
        LAST_USED.store(below.map_or(MPI_ERR_LASTCODE, |(&class, _)| class), Ordering::Relaxed);
    }
    Ok(())
}

/// Replaces the text of an added class or code, and returns whether it had one.
pub fn set_text(code: c_int, text: Option<Vec<u8>>) -> Result<bool> {
    match lock(&ADDED).get_mut(&code) {
        Some(entry) => Ok(std::mem::replace(&mut entry.text, text).is_some()),
        None => fail!(MPI_ERR_ARG, "{code} is not an error class or code that the program added"),
    }
}
