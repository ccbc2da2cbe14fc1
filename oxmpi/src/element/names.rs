//! The names of element types, to say in an error what a signature stands for.

use std::sync::{Mutex, PoisonError};

use super::PREDEFINED_NAMES;
use super::signature::{NAME_HALF, element_type, signature_of_name};
use crate::raw::coll::ElementType;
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

/// The types that a collective's digest of a name may stand for.
pub(crate) fn names_of(element: ElementType) -> Vec<String> {
    let derived = DERIVED_NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let known = PREDEFINED_NAMES.iter().chain(derived.iter()).copied();
    let mut names: Vec<_> = known
        .filter(|name| element_type(signature_of_name(name)) == element)
        .map(String::from)
        .collect();
    names.dedup();
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn collectives_tell_all_predefined_types_apart() {
        for &name in PREDEFINED_NAMES {
            assert_eq!(names_of(element_type(signature_of_name(name))), [name]);
        }
    }
}
