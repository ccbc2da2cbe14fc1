//! An element's layout, known at compile time.

use oxmpi_datatype::{Datatype, Primitive};

use super::signature;
use crate::raw::coll::ElementType;

/// Where an element's data lies, and what messages call it.
pub struct Shape {
    size: usize,
    packed_size: usize,
    name: &'static str,
    signature: u64,
    form: Form,
}

enum Form {
    Predefined(Primitive),
    Array(&'static Shape, usize),
    /// Each field's offset and shape.
    Structure(&'static [(usize, &'static Shape)]),
}

impl Shape {
    pub(super) const fn predefined(name: &'static str, size: usize, primitive: Primitive) -> Self {
        let packed_size = match primitive {
            Primitive::DoubleInt | Primitive::LongInt => 12,
            Primitive::ShortInt => 6,
            _ => size,
        };
        let signature = signature::signature_of_name(name);
        Self { size, packed_size, name, signature, form: Form::Predefined(primitive) }
    }

    /// An array matches its items, so that triples can be received as a flat slice.
    pub(super) const fn array(item: &'static Self, len: usize) -> Self {
        Self {
            size: item.size * len,
            packed_size: item.packed_size * len,
            name: item.name,
            signature: item.signature,
            form: Form::Array(item, len),
        }
    }

    /// A struct of `size` bytes, given each field's offset and shape.
    pub const fn structure(
        name: &'static str,
        size: usize,
        fields: &'static [(usize, &'static Self)],
    ) -> Self {
        let (mut signature, mut packed_size) = (signature::signature_of_name(name), 0);
        let mut rest = fields;
        while let [(_, field), later @ ..] = rest {
            signature = signature::with_field(signature, field.signature, field.packed_size);
            packed_size += field.packed_size;
            rest = later;
        }
        Self { size, packed_size, name, signature, form: Form::Structure(fields) }
    }

    /// The bytes that one element takes in a message.
    pub(crate) const fn packed_size(&self) -> usize {
        self.packed_size
    }

    pub(crate) const fn name(&self) -> &'static str {
        self.name
    }

    /// What travels with a message to say which type it holds. Never 0.
    pub(crate) const fn signature(&self) -> u64 {
        self.signature
    }

    /// The same for a collective.
    pub(crate) const fn element_type(&self) -> ElementType {
        signature::element_type(self.signature)
    }

    pub(super) const fn primitive(&self) -> Option<Primitive> {
        match self.form {
            Form::Predefined(primitive) => Some(primitive),
            _ => None,
        }
    }

    /// For a primitive or nested arrays of one: that primitive, and how many of it.
    pub(crate) const fn flattened(&self) -> Option<(Primitive, usize)> {
        match self.form {
            Form::Predefined(primitive) => Some((primitive, 1)),
            Form::Array(item, len) => match item.flattened() {
                Some((primitive, each)) => Some((primitive, each * len)),
                None => None,
            },
            Form::Structure(_) => None,
        }
    }

    pub(super) fn build(&self) -> Result<Datatype, oxmpi_datatype::Error> {
        match self.form {
            Form::Predefined(primitive) => Ok(Datatype::of(primitive)),
            Form::Array(item, len) => item.build()?.contiguous(len),
            Form::Structure(fields) => {
                let field = |&(offset, shape): &(usize, &Self)| {
                    shape.build().map(|datatype| (1, offset as isize, datatype))
                };
                let fields = fields.iter().map(field).collect::<Result<Vec<_>, _>>()?;
                Datatype::structure(fields)?.resized(0, self.size as isize)
            }
        }
    }
}
