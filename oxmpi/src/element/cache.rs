//! The datatypes of arrays and structs, each built on first use.

use std::any::TypeId;
use std::sync::OnceLock;

use oxmpi_datatype::Datatype;

use super::Element;

/// Rust has no generic statics. Programs send few types, so a list that only grows does instead,
/// and is read without a lock.
struct Entry {
    element: TypeId,
    datatype: Datatype,
    next: OnceLock<Box<Entry>>,
}

static FIRST: OnceLock<Box<Entry>> = OnceLock::new();

#[inline]
pub(super) fn datatype_of<T: Element>() -> &'static Datatype {
    let mut link = &FIRST;
    loop {
        let entry = link.get_or_init(|| {
            let datatype = T::SHAPE.build().expect("a Rust type's size fits a datatype");
            Box::new(Entry { element: TypeId::of::<T>(), datatype, next: OnceLock::new() })
        });
        if entry.element == TypeId::of::<T>() {
            return &entry.datatype;
        }
        link = &entry.next;
    }
}
