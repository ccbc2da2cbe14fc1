//! Contents that tell every frame from every other.

use crate::Rank;

/// The first byte of a put's notice, and of no other frame.
pub const NOTICE: u8 = 0xff;

/// The contents of frame `number` from one rank to another.
pub fn contents(from: Rank, to: Rank, number: usize, len: usize) -> Vec<u8> {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mut word = (u64::from(from) << 48 | u64::from(to) << 32 | number as u64).wrapping_mul(ODD);
    let mut bytes = vec![0; len.next_multiple_of(8)];
    for chunk in bytes.as_chunks_mut().0 {
        word = (word ^ word >> 29).wrapping_mul(ODD).wrapping_add(1);
        *chunk = word.to_be_bytes();
    }
    bytes.truncate(len);
    if let Some(first) = bytes.first_mut() {
        *first %= NOTICE;
    }
    bytes
}

/// Overwrites a buffer that the transport should have finished with.
pub fn spoil(mut buffer: Vec<u8>) {
    buffer.fill(0xee);
    std::hint::black_box(buffer);
}

/// A buffer with a margin on each side, which must stay untouched.
pub struct Guarded(Vec<u8>);

impl Guarded {
    /// Odd, so that the buffer is not aligned.
    const MARGIN: usize = 67;
    const PAINT: u8 = 0xa5;

    pub fn new(len: usize) -> Self {
        Self(vec![Self::PAINT; len + 2 * Self::MARGIN])
    }

    pub fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().wrapping_add(Self::MARGIN)
    }

    /// The buffer, unless a margin was written.
    pub fn contents(&self) -> Option<&[u8]> {
        let (before, rest) = self.0.split_at(Self::MARGIN);
        let (inside, after) = rest.split_at(rest.len() - Self::MARGIN);
        before.iter().chain(after).all(|&byte| byte == Self::PAINT).then_some(inside)
    }
}
