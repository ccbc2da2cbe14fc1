//! Memory that the library allocates for messages, and that transports may keep ready for good.

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Runtime;
use super::huge::{self, HugePages};
use crate::{Error, ErrorKind, Result};

/// From this length on, an allocation starts on a page and is shown to the transports.
const PAGE: usize = 4096;
const CACHE_LINE: usize = 64;

#[derive(Default)]
pub(super) struct Memory {
    /// The layout of each allocation, by its address.
    live: Mutex<BTreeMap<usize, Layout>>,
    /// Never dropped, since a program may use its memory for as long as it runs.
    huge: Mutex<ManuallyDrop<HugePages>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn suits_huge_pages(layout: Layout) -> bool {
    layout.size() >= huge::UNIT && layout.align() <= huge::UNIT
}

impl Runtime {
    /// `MPI_Alloc_mem`: `len` uninitialised bytes, aligned to 64 or more. It works after finalizing.
    pub fn allocate(&self, len: usize) -> Result<NonNull<u8>> {
        self.allocate_aligned(len, 1)
    }

    /// As [`allocate`](Self::allocate), and aligned to `least`, which is a power of two.
    pub fn allocate_aligned(&self, len: usize, least: usize) -> Result<NonNull<u8>> {
        let lack = || Error::new(ErrorKind::NoMemory, format!("cannot allocate {len} bytes"));
        let align = least.max(if len < PAGE { CACHE_LINE } else { PAGE });
        let layout = Layout::from_size_align(len.max(1), align).map_err(|_| lack())?;
        let start = if suits_huge_pages(layout) {
            lock(&self.memory.huge).take(len)
        } else {
            // SAFETY: the layout's size is not 0.
            NonNull::new(unsafe { std::alloc::alloc(layout) })
        };
        let start = start.ok_or_else(lack)?;
        lock(&self.memory.live).insert(start.addr().get(), layout);
        if len >= PAGE {
            let mut core = self.enter();
            core.engine.transports().iter_mut().for_each(|it| it.adopt(start.as_ptr(), len));
        }
        Ok(start)
    }

    /// `MPI_Free_mem`. An address that [`allocate`](Self::allocate) did not give is an error.
    ///
    /// # Safety
    /// Nothing uses the memory any more.
    pub unsafe fn deallocate(&self, start: *mut u8) -> Result<()> {
        let layout = lock(&self.memory.live).remove(&start.addr()).ok_or_else(|| {
            let text = format!("{start:p} was not allocated by this library, or was freed already");
            Error::new(ErrorKind::Buffer, text)
        })?;
        if layout.size() >= PAGE {
            self.enter().engine.transports().iter_mut().for_each(|it| it.disown(start));
        }
        if suits_huge_pages(layout) {
            lock(&self.memory.huge).give(start, layout.size());
        } else {
            // SAFETY: it was allocated with this layout, and has not been freed.
            unsafe { std::alloc::dealloc(start, layout) };
        }
        Ok(())
    }
}
