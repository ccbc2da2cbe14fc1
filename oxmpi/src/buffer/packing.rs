//! Buffers to bytes and back.

use oxmpi_btl::RawBytesMut;

use super::{Buffer, BufferMut};
use crate::{Error, ErrorKind, Result};

/// Appends a buffer's elements to `bytes`, as a message would carry them.
///
/// ```
/// let mut bytes = Vec::new();
/// oxmpi::pack(&2_u8, &mut bytes)?;
/// oxmpi::pack(&[0.5_f32, 1.5], &mut bytes)?;
///
/// let mut len = 0_u8;
/// let rest = oxmpi::unpack(&bytes, &mut len)?;
/// let mut values = vec![0.0_f32; len.into()];
/// assert!(oxmpi::unpack(rest, &mut values)?.is_empty());
/// assert_eq!(values, [0.5, 1.5]);
/// # Ok::<(), oxmpi::Error>(())
/// ```
pub fn pack(data: &(impl Buffer + ?Sized), bytes: &mut Vec<u8>) -> Result<()> {
    let region = data.region();
    let data = region.whole()?;
    let len = data.len();
    let no_memory = |_| Error::new(ErrorKind::NoMemory, format!("no memory to pack {len} bytes"));
    bytes.try_reserve(len).map_err(no_memory)?;
    let target = RawBytesMut::from(bytes.spare_capacity_mut());
    // SAFETY: the region is readable. It holds no padding, so every byte packed is initialised.
    unsafe {
        let packed = data.datatype.pack(data.base, data.count, target)?;
        bytes.set_len(bytes.len() + packed);
    }
    Ok(())
}

/// Fills a buffer from the front of what [`pack`] wrote, and returns the rest.
pub fn unpack<'a>(bytes: &'a [u8], data: &mut (impl BufferMut + ?Sized)) -> Result<&'a [u8]> {
    let region = data.region_mut();
    let data = region.whole()?;
    // SAFETY: the region is borrowed exclusively, and any bytes make its elements.
    let used = unsafe { data.datatype.unpack(bytes.into(), data.base, data.count) }?;
    Ok(&bytes[used..])
}
