//! The datatypes of arrays and structs, each built on first use.

use std::any::TypeId;
use std::sync::OnceLock;

use oxmpi_datatype::Datatype;

use super::Shape;

/// Rust has no generic statics. Programs send few types, so they are kept in an append-only list
/// that is read without a lock.
struct Entry {
    element: TypeId,
    datatype: Datatype,
    next: OnceLock<Box<Entry>>,
}

static FIRST: OnceLock<Box<Entry>> = OnceLock::new();

#[inline]
pub(super) fn datatype_of(element: TypeId, shape: &Shape) -> &'static Datatype {
    let mut link = &FIRST;
    loop {
        let entry = link.get_or_init(|| {
            let datatype = shape.build().expect("a Rust type's size fits a datatype");
            Box::new(Entry { element, datatype, next: OnceLock::new() })
        });
        if entry.element == element {
            return &entry.datatype;
        }
        link = &entry.next;
    }
}
