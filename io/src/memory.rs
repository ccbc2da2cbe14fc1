//! The caller's side of an access: its data, as a sequence of packed bytes.

use std::ops::Range;

use oxmpi_btl::{RawBytes, RawBytesMut};
use oxmpi_core::{Buffer, Result, Sink, Source};
use oxmpi_datatype::{Datatype, Tail};

use crate::scratch::Scratch;

/// Which way data moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the file.
    Read,
    /// To the file.
    Write,
}

/// Data that is readable, or room that is writable and otherwise unused, for as long as this lives.
pub(crate) struct Memory {
    base: *mut u8,
    len: usize,
    /// Unless the bytes are one run.
    datatype: Option<Datatype>,
}

// SAFETY: the memory is lent to the operation, whichever thread runs it. Its threads take turns.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    pub const EMPTY: Self = Self { base: std::ptr::null_mut(), len: 0, datatype: None };

    /// # Safety
    /// The buffer stays valid for the direction that it is used in.
    pub unsafe fn of(buffer: Buffer<'_>) -> Self {
        match buffer.run() {
            Some((base, len)) => Self { base, len, datatype: None },
            None => Self { base: buffer.base, len: buffer.len(), datatype: buffer.keep_alive() },
        }
    }

    /// # Safety
    /// The bytes outlive it, and are not used otherwise while it is.
    pub unsafe fn of_bytes(bytes: &mut [u8]) -> Self {
        Self { base: bytes.as_mut_ptr(), len: bytes.len(), datatype: None }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Gives `range` to `take` in order, in parts that are packed at most `most` bytes at a time.
    pub fn drain(
        &self,
        range: Range<usize>,
        (scratch, most): (&mut Scratch<'_>, usize),
        mut take: impl FnMut(usize, RawBytes<'_>) -> Result<()>,
    ) -> Result<()> {
        assert!(range.end <= self.len);
        let Some(datatype) = &self.datatype else {
            let start = self.base.wrapping_add(range.start);
            // SAFETY: a part of the data.
            return take(range.start, unsafe { RawBytes::new(start, range.len()) });
        };
        for start in range.clone().step_by(most) {
            let packed = scratch.get(most.min(range.end - start));
            // SAFETY: a part of the data.
            unsafe { datatype.layout().pack(self.base, start, packed.into()) };
            take(start, (&*packed).into())?;
        }
        Ok(())
    }

    /// The reverse of [`drain`](Self::drain), until `give` fills less than it is offered. Says how
    /// many bytes were filled.
    pub fn fill(
        &self,
        range: Range<usize>,
        (scratch, most): (&mut Scratch<'_>, usize),
        mut give: impl FnMut(usize, RawBytesMut<'_>) -> Result<usize>,
    ) -> Result<usize> {
        assert!(range.end <= self.len);
        let Some(datatype) = &self.datatype else {
            let start = self.base.wrapping_add(range.start);
            // SAFETY: a part of the room.
            return give(range.start, unsafe { RawBytesMut::new(start, range.len()) });
        };
        for start in range.clone().step_by(most) {
            let packed = scratch.get(most.min(range.end - start));
            let filled = give(start, packed.into())?;
            // SAFETY: a part of the room.
            unsafe { datatype.layout().unpack(self.base, start, packed[..filled].as_ref().into()) };
            if filled < packed.len() {
                return Ok(start + filled - range.start);
            }
        }
        Ok(range.len())
    }

    /// `range` as one end of a message.
    pub fn part(&self, range: Range<usize>) -> Part {
        assert!(range.end <= self.len);
        let tail = self.datatype.clone().map(|datatype| Tail { datatype, skip: range.start });
        let skip = if tail.is_some() { 0 } else { range.start };
        Part { base: self.base.wrapping_add(skip), len: range.len(), tail }
    }
}

/// Some of a [`Memory`]. It must stay in place while its source or sink is in use.
pub(crate) struct Part {
    base: *mut u8,
    len: usize,
    tail: Option<Tail>,
}

impl Part {
    pub fn source(&self) -> Source {
        match &self.tail {
            Some(tail) => Source::scattered(self.base, self.len, tail),
            None => Source::bytes(self.base, self.len),
        }
    }

    pub fn sink(&self) -> Sink {
        match &self.tail {
            Some(tail) => Sink::scattered(self.base, self.len, tail),
            None => Sink::bytes(self.base, self.len),
        }
    }
}

/// Takes `len` bytes off the front of `data`.
pub(crate) fn take_front<'a>(data: &mut RawBytes<'a>, len: usize) -> RawBytes<'a> {
    let (front, rest) = data.split_at(len).expect("the runs have as many bytes as the data");
    *data = rest;
    front
}

/// Lends a part of `room`.
pub(crate) fn lend<'a>(room: &'a mut RawBytesMut<'_>, range: Range<usize>) -> RawBytesMut<'a> {
    assert!(range.start <= range.end && range.end <= room.len());
    // SAFETY: the part lies within the room, which stays borrowed.
    unsafe { RawBytesMut::new(room.as_mut_ptr().wrapping_add(range.start), range.len()) }
}
