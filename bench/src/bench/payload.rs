//! Message buffers, and the contents that validation expects in them.

use std::ops::{Deref, DerefMut};

const PAGE: usize = 4096;

/// Elements that start on a page and have all been written, so that no page fault is timed and no
/// read hits the kernel's one page of zeros.
pub struct Payload<T> {
    storage: Vec<T>,
    start: usize,
}

impl<T: Copy + From<u8>> Payload<T> {
    pub fn new(len: usize) -> Self {
        let mut storage = vec![T::from(1); len + PAGE];
        let start = storage.as_ptr().align_offset(PAGE).min(PAGE);
        storage.truncate(start + len);
        Self { storage, start }
    }
}

impl<T> Deref for Payload<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.storage[self.start..]
    }
}

impl<T> DerefMut for Payload<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..]
    }
}

/// What `rank` sends in `round`. Each value differs from the round before's and the next rank's,
/// and the sequence does not repeat at any power of two.
pub fn pattern(rank: usize, round: usize) -> impl Iterator<Item = u8> {
    let offset = (rank * 7 + rank / 256 + round * 29 + 2) as u8;
    (0_u64..)
        .map(move |at| ((at.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8).wrapping_add(offset))
}

pub fn fill<T>(buffer: &mut [T], values: impl Iterator<Item = T>) {
    buffer.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
}

pub fn count_wrong<T: PartialEq>(buffer: &[T], values: impl Iterator<Item = T>) -> usize {
    buffer.iter().zip(values).filter(|(found, wanted)| *found != wanted).count()
}

/// Counts the wrong bytes of `buffer`, whose block `n` of `size` bytes should be from `sender(n)`.
pub fn count_wrong_blocks(
    buffer: &[u8],
    size: usize,
    round: usize,
    sender: impl Fn(usize) -> usize,
) -> usize {
    let blocks = buffer.chunks(size.max(1)).enumerate();
    blocks.map(|(n, block)| count_wrong(block, pattern(sender(n), round))).sum()
}
