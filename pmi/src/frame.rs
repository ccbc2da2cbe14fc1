//! Messages on a byte stream: a 32-bit little-endian length, then that many bytes.

use crate::{Error, Result};

/// The longest frame that is accepted.
pub const LONGEST: usize = 256 << 20;
const HEADER: usize = size_of::<u32>();

/// Appends to `stream` one frame, made of `parts`.
pub fn append(stream: &mut Vec<u8>, parts: &[&[u8]]) {
    let len: usize = parts.iter().map(|part| part.len()).sum();
    // A length that does not fit is one that the reader refuses.
    stream.extend(u32::try_from(len).unwrap_or(u32::MAX).to_le_bytes());
    parts.iter().for_each(|part| stream.extend_from_slice(part));
}

/// Cuts a byte stream into frames. Its memory follows what has arrived, not what a header claims.
#[derive(Debug, Default)]
pub struct Frames {
    bytes: Vec<u8>,
    taken: usize,
}

impl Frames {
    /// Adds bytes that have arrived.
    pub fn extend(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        self.bytes.extend_from_slice(bytes);
    }

    /// The next whole frame.
    pub fn pop(&mut self) -> Result<Option<&[u8]>> {
        let Some((header, rest)) = self.bytes[self.taken..].split_first_chunk::<HEADER>() else {
            return Ok(None);
        };
        let len = u32::from_le_bytes(*header) as usize;
        if len > LONGEST {
            return Err(Error::new(format!(
                "a message of {len} bytes is over the limit of {LONGEST}"
            )));
        }
        Ok(rest.get(..len).inspect(|_| self.taken += HEADER + len))
    }
}
