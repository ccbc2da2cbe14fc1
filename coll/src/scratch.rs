//! Temporary memory: on the stack if it is small, and kept for the next call if it is large.

use std::alloc::{self, Layout};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use oxmpi_base::{Error, ErrorKind, Result};
use oxmpi_datatype::Datatype;

use crate::view::View;

const LINE: usize = 64;
const PAGE: usize = 4096;
const INLINE: usize = 256 + LINE;
/// The allocator reuses smaller blocks itself. It gives larger ones back to the kernel, and they
/// would cost a page fault every 4 KiB on every call.
const POOLED_FROM: usize = 64 << 10;
const POOL_BLOCKS: usize = 4;
const POOL_BYTES: usize = 128 << 20;

/// Uninitialised memory from the heap.
struct Block {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a block owns its memory.
unsafe impl Send for Block {}

impl Block {
    fn new(len: usize) -> Result<Self> {
        let block = Layout::array::<u8>(len.max(1)).ok().and_then(|layout| {
            // SAFETY: the size is not zero.
            Some(Self { start: NonNull::new(unsafe { alloc::alloc(layout) })?, layout })
        });
        block.ok_or_else(|| {
            let message =
                format!("a collective needs {len} bytes of scratch memory, and there is none");
            Error::new(ErrorKind::NoMemory, message)
        })
    }

    fn len(&self) -> usize {
        self.layout.size()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: allocated with this layout in `new`.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}

/// The large blocks that were used last, oldest first.
#[derive(Default)]
pub(crate) struct Pool(Mutex<Vec<Block>>);

impl Pool {
    fn blocks(&self) -> MutexGuard<'_, Vec<Block>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, len: usize) -> Result<Block> {
        if len >= POOLED_FROM {
            let mut blocks = self.blocks();
            let fitting = (0..blocks.len()).filter(|&index| blocks[index].len() >= len);
            if let Some(index) = fitting.min_by_key(|&index| blocks[index].len()) {
                return Ok(blocks.remove(index));
            }
        }
        Block::new(len)
    }

    fn give(&self, block: Block) {
        if (POOLED_FROM..=POOL_BYTES).contains(&block.len()) {
            let mut blocks = self.blocks();
            blocks.push(block);
            while blocks.len() > POOL_BLOCKS
                || blocks.iter().map(Block::len).sum::<usize>() > POOL_BYTES
            {
                blocks.remove(0);
            }
        }
    }
}

/// One temporary buffer.
pub(crate) struct Scratch<'a> {
    inline: MaybeUninit<[u8; INLINE]>,
    heap: Option<(Block, &'a Pool)>,
}

impl<'a> Scratch<'a> {
    #[inline]
    pub(crate) fn new() -> Self {
        Self { inline: MaybeUninit::uninit(), heap: None }
    }

    /// Room for `len` packed bytes.
    #[inline]
    pub(crate) fn bytes(&mut self, pool: &'a Pool, len: usize) -> Result<View<'_>> {
        // SAFETY: the memory lives, and stays put, while `self` is borrowed.
        Ok(unsafe { View::bytes(self.reserve(pool, len)?, len) })
    }

    /// Room for elements like those of `model`, laid out and aligned as they are.
    #[inline(always)]
    pub(crate) fn like<'s>(&'s mut self, pool: &'a Pool, model: View<'s>) -> Result<View<'s>> {
        let base = self.base_for(pool, model.count(), model.datatype())?;
        // SAFETY: the memory covers the span, and lives and stays put while `self` is borrowed.
        Ok(unsafe { model.moved_to(base) })
    }

    fn base_for(&mut self, pool: &'a Pool, count: usize, datatype: &Datatype) -> Result<*mut u8> {
        let span = datatype.span(count)?;
        let extent = datatype.extent().unsigned_abs();
        // A user's operation sees structs. Their alignment divides their extent, and it may copy
        // the last one's padding.
        let align = 1 << (extent | PAGE).trailing_zeros().max(LINE.ilog2());
        let len = span.len().max(extent.saturating_mul(count)).saturating_add(align);
        let base = self.reserve(pool, len)?.wrapping_offset(span.start.wrapping_neg());
        Ok(base.wrapping_add(base.addr().wrapping_neg() & (align - 1)))
    }

    #[inline]
    fn reserve(&mut self, pool: &'a Pool, len: usize) -> Result<*mut u8> {
        if len <= INLINE { Ok(self.inline.as_mut_ptr().cast()) } else { self.spill(pool, len) }
    }

    fn spill(&mut self, pool: &'a Pool, len: usize) -> Result<*mut u8> {
        let block = match self.heap.take() {
            Some((block, _)) if block.len() >= len => block,
            _ => pool.take(len)?,
        };
        Ok(self.heap.insert((block, pool)).0.start.as_ptr())
    }
}

impl Drop for Scratch<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((block, pool)) = self.heap.take() {
            pool.give(block);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_block_is_used_again() {
        let pool = Pool::default();
        let first = Scratch::new().bytes(&pool, 1 << 20).unwrap().start();
        assert_eq!(pool.blocks().len(), 1);
        let mut scratch = Scratch::new();
        assert_eq!(scratch.bytes(&pool, 1 << 19).unwrap().start(), first);
        assert!(pool.blocks().is_empty());
    }

    #[test]
    fn the_pool_keeps_a_bounded_amount() {
        let pool = Pool::default();
        for mebibytes in 1..=140 {
            Scratch::new().bytes(&pool, mebibytes << 20).unwrap();
            let blocks = pool.blocks();
            assert!(blocks.len() <= POOL_BLOCKS);
            assert!(blocks.iter().map(Block::len).sum::<usize>() <= POOL_BYTES);
        }
    }

    #[test]
    fn too_much_is_an_error() {
        let pool = Pool::default();
        let error = Scratch::new().bytes(&pool, usize::MAX).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::NoMemory);
    }
}
