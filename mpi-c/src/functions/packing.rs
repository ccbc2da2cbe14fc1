//! Packing and unpacking, natively and in external32.

use std::ffi::c_char;

use oxmpi_btl::{RawBytes, RawBytesMut};
use oxmpi_core::Buffer;

use crate::abi::*;
use crate::boundary::{Argument, Data, Elements, Number, Out, Result, Text, datatype_for, fail};
use crate::objects::comm::Comm;
use crate::objects::datatype::{self, Type};

/// The name of a data representation, of which there is one.
pub struct External32;

impl Argument<*const c_char> for External32 {
    fn accept(raw: *const c_char, name: &'static str) -> Result<Self> {
        let given = Text::accept(raw, name)?;
        if given != b"external32" {
            let given = String::from_utf8_lossy(given);
            fail!(MPI_ERR_UNSUPPORTED_DATAREP, "{name} is {given:?}, and must be \"external32\"");
        }
        Ok(Self)
    }
}

/// Gives `convert` the data, and the start and length of what follows `position` in the packed
/// buffer. Then moves `position` past the bytes that it says it used.
fn advance<N: Number>(
    data: Elements<impl Number>,
    (packed, size, position): (*mut u8, N, Out<N>),
    convert: impl FnOnce(Buffer, *mut u8, usize) -> oxmpi_datatype::Result<usize>,
) -> Result {
    let data = Data::new(data)?;
    let size = size.non_negative(MPI_ERR_COUNT, "the packed buffer's size")?;
    let start = position.get().non_negative(MPI_ERR_ARG, "position")?;
    let Some(rest) = size.checked_sub(start) else {
        fail!(MPI_ERR_ARG, "position is {start}, past the packed buffer's {size} bytes");
    };
    if packed.is_null() && !data.buffer().is_empty() {
        fail!(MPI_ERR_BUFFER, "the packed buffer is a null pointer");
    }
    position.give(N::narrow(start + convert(data.buffer(), packed.wrapping_add(start), rest)?)?)
}

pub fn pack<N: Number>(data: Elements<N>, packed: *mut u8, size: N, at: Out<N>, _: Comm) -> Result {
    // SAFETY: MPI obliges the caller to give valid buffers.
    advance(data, (packed, size, at), |data, packed, len| unsafe {
        data.datatype.pack(data.base, data.count, RawBytesMut::new(packed, len))
    })
}

pub fn unpack<N: Number>(
    packed: *mut u8,
    size: N,
    at: Out<N>,
    data: Elements<N>,
    _: Comm,
) -> Result {
    // SAFETY: MPI obliges the caller to give valid buffers.
    advance(data, (packed, size, at), |data, packed, len| unsafe {
        data.datatype.unpack(RawBytes::new(packed, len), data.base, data.count)
    })
}

/// The datatype of elements that are only measured, which need not be committed.
fn sized(handle: MPI_Datatype, count: impl Number) -> Result<Type> {
    datatype::get(handle).or_else(|_| datatype_for(handle, || count.wide() == 0))
}

pub fn pack_size<N: Number>(count: N, handle: MPI_Datatype, _: Comm, size: Out<N>) -> Result {
    let datatype = sized(handle, count)?;
    size.give(N::or_undefined(datatype.packed_len(count.count()?).ok()))
}

pub fn pack_external<B: Number>(
    _: External32,
    data: Elements<impl Number>,
    packed: *mut u8,
    size: B,
    at: Out<B>,
) -> Result {
    // SAFETY: MPI obliges the caller to give valid buffers.
    advance(data, (packed, size, at), |data, packed, len| unsafe {
        data.datatype.pack_external32(data.base, data.count, RawBytesMut::new(packed, len))
    })
}

pub fn unpack_external<B: Number>(
    _: External32,
    packed: *mut u8,
    size: B,
    at: Out<B>,
    data: Elements<impl Number>,
) -> Result {
    // SAFETY: MPI obliges the caller to give valid buffers.
    advance(data, (packed, size, at), |data, packed, len| unsafe {
        data.datatype.unpack_external32(RawBytes::new(packed, len), data.base, data.count)
    })
}

pub fn pack_external_size<B: Number>(
    _: External32,
    count: impl Number,
    handle: MPI_Datatype,
    size: Out<B>,
) -> Result {
    let datatype = sized(handle, count)?;
    size.give(B::or_undefined(datatype.external32_len(count.count()?).ok()))
}
