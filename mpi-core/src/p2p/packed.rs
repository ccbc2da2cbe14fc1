//! Data that is copied before it is sent.

use std::mem::MaybeUninit;

use oxmpi_base::{Error, ErrorKind, Result};
use oxmpi_pml::{Sink, Source};
use oxmpi_progress::Buffer;

/// A packed copy of some data.
pub(super) struct Packed(Vec<MaybeUninit<u8>>, usize);

impl Packed {
    /// # Safety
    /// The source is readable.
    pub(super) unsafe fn new(source: Source) -> Result<Self> {
        let (mut bytes, len) = (Vec::<MaybeUninit<u8>>::new(), source.len());
        bytes.try_reserve_exact(len).map_err(|_| {
            Error::new(ErrorKind::NoMemory, format!("cannot allocate a copy of {len} bytes"))
        })?;
        // SAFETY: the caller's promise, and the room was just allocated.
        unsafe { source.copy_to(&Sink::bytes(bytes.as_mut_ptr().cast(), len)) };
        Ok(Self(bytes, len))
    }

    pub(super) fn buffer(&self) -> Buffer<'static> {
        Buffer {
            base: self.0.as_ptr().cast_mut().cast(),
            count: self.1,
            datatype: oxmpi_datatype::Primitive::Byte.datatype(),
        }
    }
}
