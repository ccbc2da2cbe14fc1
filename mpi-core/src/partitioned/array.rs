//! A buffer that is cut into partitions.

use std::ops::Range;

use oxmpi_base::{Error, ErrorKind, Result};
use oxmpi_datatype::{Datatype, Tail};
use oxmpi_pml::{Sink, Source};
use oxmpi_progress::Buffer;

pub(super) struct Array {
    base: *mut u8,
    /// Unless the bytes are one run from `base`.
    datatype: Option<Datatype>,
    pub(super) partitions: usize,
    /// The packed bytes of each.
    pub(super) each: usize,
}

// SAFETY: it only names memory.
unsafe impl Send for Array {}
// SAFETY: as above.
unsafe impl Sync for Array {}

impl Array {
    pub(super) fn new(whole: Buffer<'_>, partitions: usize) -> Result<Self> {
        if partitions > i32::MAX as usize || !whole.count.is_multiple_of(partitions) {
            let text = format!(
                "{} elements cannot be cut into {partitions} equal partitions",
                whole.count
            );
            return Err(Error::new(ErrorKind::Count, text));
        }
        let base = whole.run().map_or(whole.base, |(start, _)| start);
        let each = whole.len().checked_div(partitions).unwrap_or(0);
        Ok(Self { base, datatype: whole.keep_alive(), partitions, each })
    }

    pub(super) fn len(&self) -> usize {
        self.partitions * self.each
    }

    pub(super) fn bytes_of(&self, partition: usize) -> Result<Range<usize>> {
        if partition >= self.partitions {
            let text = format!("there is no partition {partition} among {}", self.partitions);
            return Err(Error::new(ErrorKind::Argument, text));
        }
        Ok(partition * self.each..(partition + 1) * self.each)
    }

    /// These packed bytes, which lie within it.
    pub(super) fn piece(&self, bytes: Range<usize>) -> Piece {
        let tail =
            self.datatype.clone().map(|datatype| Box::new(Tail { datatype, skip: bytes.start }));
        let base = if tail.is_some() { self.base } else { self.base.wrapping_add(bytes.start) };
        Piece { base, len: bytes.len(), tail }
    }
}

/// It must outlive the transfer that it is given to.
pub(super) struct Piece {
    base: *mut u8,
    len: usize,
    tail: Option<Box<Tail>>,
}

impl Piece {
    pub(super) fn source(&self) -> Source {
        let (base, len) = (self.base, self.len);
        self.tail.as_deref().map_or(Source::bytes(base, len), |it| Source::scattered(base, len, it))
    }

    pub(super) fn sink(&self) -> Sink {
        let (base, len) = (self.base, self.len);
        self.tail.as_deref().map_or(Sink::bytes(base, len), |it| Sink::scattered(base, len, it))
    }
}
