//! Memory that the library allocates for messages, and that transports may keep ready for good.

mod huge;

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use oxmpi_base::{Error, ErrorKind, Result};
use oxmpi_progress::Progress;

use self::huge::HugePages;

/// From this length on, an allocation starts on a page and is shown to the transports.
const PAGE: usize = 4096;
const CACHE_LINE: usize = 64;

#[derive(Default)]
pub(crate) struct Memory {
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

impl Memory {
    /// `len` uninitialised bytes, aligned to `least`, which is a power of two, or more.
    pub(crate) fn allocate(
        &self,
        progress: &Progress,
        len: usize,
        least: usize,
    ) -> Result<NonNull<u8>> {
        let lack = || Error::new(ErrorKind::NoMemory, format!("cannot allocate {len} bytes"));
        let align = least.max(if len < PAGE { CACHE_LINE } else { PAGE });
        let layout = Layout::from_size_align(len.max(1), align).map_err(|_| lack())?;
        let start = if suits_huge_pages(layout) {
            lock(&self.huge).take(len)
        } else {
            // SAFETY: the layout's size is not 0.
            NonNull::new(unsafe { std::alloc::alloc(layout) })
        };
        let start = start.ok_or_else(lack)?;
        lock(&self.live).insert(start.addr().get(), layout);
        if len >= PAGE {
            // SAFETY: the memory is disowned before it is freed.
            unsafe { progress.adopt(start.as_ptr(), len) };
        }
        Ok(start)
    }

    /// # Safety
    /// Nothing uses the memory any more.
    pub(crate) unsafe fn deallocate(&self, progress: &Progress, start: *mut u8) -> Result<()> {
        let layout = lock(&self.live).remove(&start.addr()).ok_or_else(|| {
            let text = format!("{start:p} was not allocated by this library, or was freed already");
            Error::new(ErrorKind::Buffer, text)
        })?;
        if layout.size() >= PAGE {
            progress.disown(start);
        }
        if suits_huge_pages(layout) {
            lock(&self.huge).give(start, layout.size());
        } else {
            // SAFETY: it was allocated with this layout, and has not been freed.
            unsafe { std::alloc::dealloc(start, layout) };
        }
        Ok(())
    }
}
