//! MPI's portable format: big-endian, unpadded, with one size for each type on every machine
//! (MPI 4.1, 14.5.2).

use std::{iter, mem, ptr};

use oxmpi_btl::{RawBytes, RawBytesMut};

use crate::error::{Error, ErrorKind, Result, check_room};
use crate::number::{Extended, Quad};
use crate::pack::StagingBuffer;
use crate::primitive::{Format, Scalar};
use crate::{Datatype, Primitive};

/// One number of the data.
#[derive(Clone, Copy)]
struct Number {
    primitive: Primitive,
    scalar: Scalar,
    width: usize,
}

fn numbers(primitive: Primitive, count: usize) -> impl Iterator<Item = Number> {
    let scalars = match primitive.format() {
        Format::One(scalar) => [Some(scalar), None],
        Format::Two(part) => [Some(part), Some(part)],
        Format::Pair(value, index) => [Some(value), Some(index)],
        Format::Marker => [None, None],
    };
    let numbers = scalars.map(|scalar| {
        scalar.map(|scalar| Number { primitive, scalar, width: primitive.external_width(scalar) })
    });
    iter::repeat_n(numbers, count).flatten().flatten()
}

impl Number {
    /// The native bits of the external ones.
    fn import(self, bits: u128) -> u128 {
        match self.scalar {
            Scalar::F80 => Extended::from(Quad(bits)).0,
            Scalar::I64 if self.width == 4 => i64::from(bits as i32).cast_unsigned().into(),
            _ => bits,
        }
    }

    /// The external bits of the native ones.
    fn export(self, bits: u128) -> Result<u128> {
        if self.scalar == Scalar::F80 {
            return Ok(Quad::from(Extended(bits)).0);
        }
        let kept = bits & (u128::MAX >> (128 - 8 * self.width));
        if self.width < self.scalar.size() && self.import(kept) != bits {
            let message = format!(
                "the value {bits:#x} does not fit the {} bytes that external32 gives {}: use a \
                 type of fixed width, such as MPI_INT64_T",
                self.width,
                self.primitive.name()
            );
            return Err(Error::new(ErrorKind::Conversion, message));
        }
        Ok(kept)
    }
}

/// Reads a number of `len` bytes.
unsafe fn load(from: *const u8, len: usize, big_endian: bool) -> u128 {
    let mut bytes = [0; 16];
    // SAFETY: the caller vouches for `len` bytes, and no number has more than 16.
    unsafe { ptr::copy_nonoverlapping(from, bytes.as_mut_ptr(), len) };
    if big_endian {
        u128::from_be_bytes(bytes) >> (128 - 8 * len)
    } else {
        u128::from_le_bytes(bytes)
    }
}

/// Writes a number of `len` bytes.
unsafe fn store(bits: u128, to: *mut u8, len: usize, big_endian: bool) {
    let bytes =
        if big_endian { (bits << (128 - 8 * len)).to_be_bytes() } else { bits.to_le_bytes() };
    // SAFETY: the caller vouches for `len` bytes, and no number has more than 16.
    unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), to, len) };
}

const BIG_ENDIAN: bool = cfg!(target_endian = "big");

impl Datatype {
    /// The bytes that `count` elements take in the external32 format.
    pub fn external32_len(&self, count: usize) -> Result<usize> {
        self.packed_len(count)?;
        Ok(self.shape().external_size * count)
    }

    /// As [`pack`](Self::pack), in the external32 format. A `long` or `wchar_t` that does not fit
    /// its narrower external type is an error.
    ///
    /// # Safety
    /// The data is readable and initialised.
    pub unsafe fn pack_external32(
        &self,
        base: *const u8,
        count: usize,
        mut out: RawBytesMut<'_>,
    ) -> Result<usize> {
        let len = self.external32_len(count)?;
        check_room(len, out.len())?;
        let mut to = out.as_mut_ptr();
        let total = self.size() * count;
        let mut stage = StagingBuffer::new();
        let (mut offset, mut staged, mut from) = (0, 0, ptr::null_mut());
        for number in self.numbers(count) {
            let size = number.scalar.size();
            // SAFETY: the numbers tile the data, for which the caller vouches, and this one is
            // staged. Their widths add up to `len`, for which `out` has room.
            unsafe {
                if staged < size {
                    staged = StagingBuffer::LEN.min(total - offset);
                    from = stage.fill(self, base, offset, staged);
                }
                store(number.export(load(from, size, BIG_ENDIAN))?, to, number.width, true);
                (from, to) = (from.add(size), to.add(number.width));
            }
            (offset, staged) = (offset + size, staged - size);
        }
        Ok(len)
    }

    /// As [`unpack`](Self::unpack), from the external32 format.
    ///
    /// # Safety
    /// `packed` is initialised. The data at `base` is writable, and nothing else uses it.
    pub unsafe fn unpack_external32(
        &self,
        packed: RawBytes<'_>,
        base: *mut u8,
        count: usize,
    ) -> Result<usize> {
        let len = self.external32_len(count)?;
        check_room(len, packed.len())?;
        let mut from = packed.as_ptr();
        let mut stage = [0_u8; StagingBuffer::LEN];
        let (mut offset, mut staged) = (0, 0);
        let mut flush = |staged: &[u8]| {
            // SAFETY: the numbers tile the data, for which the caller vouches.
            unsafe { self.layout().unpack(base, offset, staged.into()) };
            offset += staged.len();
        };
        for number in self.numbers(count) {
            let size = number.scalar.size();
            if staged + size > StagingBuffer::LEN {
                flush(&stage[..mem::take(&mut staged)]);
            }
            // SAFETY: the widths add up to `len`, which `packed` has, and the stage has room.
            unsafe {
                let bits = number.import(load(from, number.width, true));
                store(bits, stage[staged..].as_mut_ptr(), size, BIG_ENDIAN);
                from = from.add(number.width);
            }
            staged += size;
        }
        flush(&stage[..staged]);
        Ok(len)
    }

    fn numbers(&self, count: usize) -> impl Iterator<Item = Number> {
        self.signature(count).flat_map(|(primitive, count)| numbers(primitive, count))
    }
}
