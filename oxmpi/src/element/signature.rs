//! The word that tells a receiver which element type a message holds.
//!
//! Its high half is a hash of the type's name and its low half a hash of the fields. Both are the
//! same in every build, so different programs in one job agree. Memory safety does not rest on it.

use std::sync::{Mutex, PoisonError};

use super::PREDEFINED_NAMES;
use crate::{Error, ErrorKind};

/// The names of the program's own element types.
static DERIVED_NAMES: Mutex<Vec<&str>> = Mutex::new(Vec::new());

/// Lets a receiver name this type in an error.
pub fn register_type_name(name: &'static str) {
    DERIVED_NAMES.lock().unwrap_or_else(PoisonError::into_inner).push(name);
}

/// Registers a name as the program is loaded, since a receiver may be sent a type that it never uses.
#[doc(hidden)]
#[macro_export]
macro_rules! __register_type_name {
    ($name:expr) => {
        const _: () = {
            extern "C" fn register() {
                $crate::__derive::register_type_name($name);
            }
            #[used]
            #[unsafe(link_section = ".init_array")]
            static AT_LOAD: extern "C" fn() = register;
        };
    };
}

const NAME_HALF: u64 = 0xffff_ffff << 32;

/// FNV-1a, continued from `state`.
const fn hash(mut state: u32, mut bytes: &[u8]) -> u32 {
    while let [byte, rest @ ..] = bytes {
        state = (state ^ *byte as u32).wrapping_mul(0x0100_0193);
        bytes = rest;
    }
    state
}

/// The signature of a type with no fields. The top bit keeps it from 0, which means untyped.
pub(super) const fn signature_of_name(name: &str) -> u64 {
    (hash(0x811c_9dc5, name.as_bytes()) as u64) << 32 | 1 << 63
}

pub(super) const fn with_field(signature: u64, field: u64, packed_size: usize) -> u64 {
    let fields = hash(signature as u32, &field.to_le_bytes());
    signature & NAME_HALF | hash(fields, &(packed_size as u64).to_le_bytes()) as u64
}

/// The error for a message of signature `sent`, where the type `wanted` was asked for.
#[cold]
pub(crate) fn mismatch(message: &str, sent: u64, wanted: &str) -> Error {
    let derived = DERIVED_NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let mut known = PREDEFINED_NAMES.iter().chain(derived.iter()).copied();
    let held = match known.find(|name| signature_of_name(name) == sent & NAME_HALF) {
        Some(name) if name == wanted => &format!("a {name} with other fields"),
        Some(name) => name,
        None => "a type that this program does not define",
    };
    let text = format!("{message} holds {held}, but the receiver asked for {wanted}");
    Error::new(ErrorKind::Type, text)
}
