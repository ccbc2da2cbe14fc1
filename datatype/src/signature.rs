//! A type's sequence of basic elements: counting along it, and listing it.

use crate::primitive::Format;
use crate::shape::Shape;
use crate::{Datatype, Primitive, Recipe};

/// What a type is made of, in order, wherever the parts lie.
enum Parts<'a> {
    /// As many of these as make up the size.
    Only(Primitive),
    /// As many copies of this type as make up the size.
    Copies(&'a Datatype),
    Fields(&'a [(usize, isize, Datatype)]),
}

/// A type's length in some unit.
type Unit = fn(&Shape) -> usize;

const BYTES: Unit = |shape| shape.size;
const ELEMENTS: Unit = |shape| shape.elements;

impl Datatype {
    /// How many basic elements the first `bytes` of an array hold, unless they end within one.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.convert(bytes, BYTES, ELEMENTS, |value_size| (value_size, 1))
    }

    /// How many bytes the first `elements` basic elements of an array take. `None` if it overflows, or the
    /// type has no data.
    pub fn bytes_of_elements(&self, elements: usize) -> Option<usize> {
        self.convert(elements, ELEMENTS, BYTES, |value_size| (1, value_size))
    }

    fn parts(&self) -> Parts<'_> {
        match (self.uniform_primitive(), self.recipe()) {
            (Some(primitive), _) => Parts::Only(primitive),
            (None, Recipe::Struct { fields }) => Parts::Fields(fields),
            (None, recipe) => recipe.old().map_or(Parts::Fields(&[]), Parts::Copies),
        }
    }

    /// Converts the length `rest` of a prefix from one unit to the other. A prefix may end after the
    /// value of a pair type: `half_pair` gives that value's length in both units, from its size.
    fn convert(
        &self,
        mut rest: usize,
        from: Unit,
        to: Unit,
        half_pair: fn(usize) -> (usize, usize),
    ) -> Option<usize> {
        let mut total = 0_usize;
        let mut datatype = self;
        while rest > 0 {
            let whole = rest.checked_div(from(datatype.shape()))?;
            total = total.checked_add(whole.checked_mul(to(datatype.shape()))?)?;
            rest %= from(datatype.shape());
            datatype = match datatype.parts() {
                _ if rest == 0 => break,
                Parts::Only(primitive) if datatype.primitive().is_none() => primitive.datatype(),
                Parts::Only(primitive) => {
                    let Format::Pair(value, _) = primitive.format() else { return None };
                    let (given, wanted) = half_pair(value.size());
                    return total.checked_add(wanted).filter(|_| rest == given);
                }
                Parts::Copies(old) => old,
                Parts::Fields(fields) => {
                    let mut fields = fields.iter();
                    loop {
                        let (len, _, field) = fields.next()?;
                        let Some(after) = rest.checked_sub(len * from(field.shape())) else {
                            break field;
                        };
                        rest = after;
                        total = total.checked_add(len * to(field.shape()))?;
                    }
                }
            };
        }
        Some(total)
    }

    /// The sequence of `count` elements, as runs of one type. Their size must fit in a `usize`.
    pub fn signature(&self, count: usize) -> impl Iterator<Item = (Primitive, usize)> {
        let mut pending = vec![(self, count)];
        std::iter::from_fn(move || {
            loop {
                let (datatype, count) = pending.pop()?;
                let size = datatype.size() * count;
                match datatype.parts() {
                    _ if size == 0 => {}
                    Parts::Only(primitive) => return Some((primitive, size / primitive.size())),
                    Parts::Copies(old) => pending.push((old, size / old.size())),
                    Parts::Fields(fields) => {
                        pending.push((datatype, count - 1));
                        pending.extend(fields.iter().rev().map(|(len, _, field)| (field, *len)));
                    }
                }
            }
        })
    }
}
