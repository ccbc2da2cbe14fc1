//! Buffers.

use oxmpi_core::{Buffer, Error, ErrorKind};

use super::{Failure, Number, Result, fail};
use crate::abi::{MPI_BYTE, MPI_Datatype, MPI_ERR_BUFFER, MPI_ERR_COUNT, MPI_IN_PLACE};
use crate::objects::datatype::{self, Type};
use crate::objects::process;

/// A buffer as C gives it, unchecked because MPI may ignore it: address, count and datatype.
pub type Elements<N> = (*mut u8, N, MPI_Datatype);

/// A checked buffer.
pub struct Data {
    base: *mut u8,
    count: usize,
    datatype: Type,
}

#[inline(always)]
pub fn is_in_place(base: *mut u8) -> bool {
    base.addr() == MPI_IN_PLACE as usize
}

/// The address of a buffer that has to be a real one.
#[inline(always)]
pub fn not_in_place(base: *mut u8) -> Result<*mut u8> {
    if is_in_place(base) {
        fail!(MPI_ERR_BUFFER, "this buffer cannot be MPI_IN_PLACE");
    }
    Ok(base)
}

/// The first byte and the length of a valid array of a predefined type that has no gaps.
#[inline(always)]
pub fn dense_bytes((base, count, datatype): Elements<impl Number>) -> Option<(*mut u8, usize)> {
    let len = u32::try_from(count.wide()).ok()? as usize * datatype::dense_size(datatype)?;
    (len == 0 || !(base.is_null() || is_in_place(base))).then_some((base, len))
}

/// The datatype of a buffer. MPICH does not look at that of an empty one, so programs leave it null.
#[inline(always)]
pub fn datatype_for(handle: MPI_Datatype, is_empty: impl FnOnce() -> bool) -> Result<Type> {
    #[cold]
    #[inline(never)]
    fn unusable(failure: Failure, is_empty: bool) -> Result<Type> {
        if !is_empty {
            return Err(failure);
        }
        process::running()?.runtime.tolerate("datatype of no elements", || {
            let text = "MPI needs a valid datatype even for a count of 0";
            Error::new(ErrorKind::Type, format!("{}, and {text}", failure.message()))
        })?;
        datatype::get(MPI_BYTE)
    }
    datatype::committed(handle).or_else(|failure| unusable(failure, is_empty()))
}

impl Data {
    #[inline(always)]
    pub fn new((base, count, datatype): Elements<impl Number>) -> Result<Self> {
        let count = count.count()?;
        let data = Self { base, count, datatype: datatype_for(datatype, || count == 0)? };
        let size = data.datatype.size();
        if count.checked_mul(size).is_none_or(|bytes| bytes > isize::MAX as usize) {
            fail!(MPI_ERR_COUNT, "{count} elements of {size} bytes are more than memory can hold");
        }
        if base.is_null() || is_in_place(base) {
            check_special(data.buffer())?;
        }
        Ok(data)
    }

    /// `None` for `MPI_IN_PLACE`.
    #[inline(always)]
    pub fn optional(elements: Elements<impl Number>) -> Result<Option<Self>> {
        if is_in_place(elements.0) { Ok(None) } else { Self::new(elements).map(Some) }
    }

    #[inline(always)]
    pub fn buffer(&self) -> Buffer<'_> {
        Buffer { base: self.base, count: self.count, datatype: &self.datatype }
    }
}

/// A null address is `MPI_BOTTOM`, which only a datatype of absolute addresses can start from.
#[inline(never)]
fn check_special(Buffer { base, count, datatype }: Buffer) -> Result {
    if count > 0 && datatype.size() > 0 {
        not_in_place(base)?;
        if datatype.true_lower_bound() == 0 {
            fail!(MPI_ERR_BUFFER, "the buffer is a null pointer, but its count is {count}");
        }
    }
    Ok(())
}
