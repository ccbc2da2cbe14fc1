//! A datatype's size, bounds and description (MPI 4.1, 5.1.5 to 5.1.8).

use std::fmt;
use std::ops::Range;

use crate::datatype::Datatype;
use crate::error::{Result, fit};
use crate::primitive::Primitive;
use crate::shape::Content;

impl Datatype {
    /// The predefined type that all its data has, if there is just one.
    #[inline]
    pub fn uniform_primitive(&self) -> Option<Primitive> {
        match self.shape().content {
            Content::Only(primitive) => Some(primitive),
            Content::Nothing | Content::Mixed => None,
        }
    }

    /// The bytes of data in one element.
    #[inline]
    pub fn size(&self) -> usize {
        self.shape().size
    }

    /// Where an element nominally starts, from its base.
    #[inline]
    pub fn lower_bound(&self) -> isize {
        self.shape().lower_bound()
    }

    /// The distance from one element of an array to the next. It can be zero or negative.
    #[inline]
    pub fn extent(&self) -> isize {
        self.shape().extent()
    }

    /// Where an element's lowest byte of data is, from its base.
    #[inline]
    pub fn true_lower_bound(&self) -> isize {
        self.shape().true_lower_bound()
    }

    /// The distance from an element's lowest byte of data to just past its highest.
    #[inline]
    pub fn true_extent(&self) -> isize {
        self.shape().true_extent()
    }

    /// Whether each byte of an element's data lies above the one before it.
    pub fn is_ascending(&self) -> bool {
        self.shape().is_ascending
    }

    /// The bytes of data in `count` elements.
    #[inline]
    pub fn packed_len(&self, count: usize) -> Result<usize> {
        Ok(fit(self.size() as i128 * count as i128)? as usize)
    }

    /// The offsets from the base between which all the data of `count` elements lies.
    pub fn span(&self, count: usize) -> Result<Range<isize>> {
        if count == 0 || self.size() == 0 {
            return Ok(0..0);
        }
        let reach = fit((count - 1) as i128 * self.extent() as i128)? as i128;
        let start = self.true_lower_bound() as i128 + reach.min(0);
        let len = fit(self.true_extent() as i128 + reach.abs())?;
        Ok(fit(start)?..fit(start + len as i128)?)
    }
}

impl fmt::Display for Datatype {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.primitive(), self.shape().content) {
            (Some(primitive), _) => out.write_str(primitive.name()),
            (None, Content::Only(primitive)) => write!(out, "a datatype of {}", primitive.name()),
            (None, Content::Mixed) => out.write_str("a datatype of mixed elements"),
            (None, Content::Nothing) => out.write_str("a datatype with no data"),
        }
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{self} (size {}, extent {})", self.size(), self.extent())
    }
}
