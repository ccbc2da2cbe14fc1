//! Memory that the ranks of a node see as one slice.

use std::fmt;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering::SeqCst, fence};

use oxmpi_osc::Memory;

use super::handle::{Handle, bytes_of, is_same_everywhere};
use crate::{Communicator, Element, Error, ErrorKind, Result};

/// One array in the memory of a node, with a part for each rank, in their order.
///
/// The ranks take turns together: all [`write`](Self::write) their own parts, or all [`read`](Self::read) the
/// whole.
///
/// ```
/// # let universe = oxmpi::init()?;
/// let node = universe.world().split_by_node()?;
/// let mut table = node.shared_window::<usize>(2)?;
/// table.write()?.fill(node.rank());
/// assert_eq!(table.read()?.last(), Some(&(node.size() - 1)));
/// table.free()?;
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// A slice ends with its turn:
///
/// ```compile_fail,E0499
/// # let universe = oxmpi::init()?;
/// # let mut table = universe.alone().shared_window::<u8>(1)?;
/// let all = table.read()?;
/// table.write()?.copy_from_slice(all);
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// It is dropped as a [`Window`](crate::Window) is.
pub struct SharedWindow<'u, T> {
    handle: Handle<'u, T>,
    /// Where each rank's part starts, and then the length of all.
    bounds: Vec<usize>,
    start: NonNull<T>,
}

impl<'u> Communicator<'u> {
    /// Makes an array with `len` zeroed elements from this rank. The ranks must be on one node, as they are
    /// after [`split_by_node`](Self::split_by_node). Collective.
    pub fn shared_window<T: Element>(&self, len: usize) -> Result<SharedWindow<'u, T>> {
        let handle = Handle::<T>::new(self, Memory::Shared(bytes_of::<T>(len)), None)?;
        let parts = || (0..self.size()).map(|rank| handle.part(rank));
        let mut bounds = vec![0];
        parts().for_each(|part| bounds.push(bounds[bounds.len() - 1] + part.len()));
        let start =
            parts().find(|part| !part.is_empty()).map_or(NonNull::dangling(), NonNull::cast);
        if !start.is_aligned() {
            return Err(Error::new(
                ErrorKind::Type,
                "shared elements are aligned to a page at most",
            ));
        }
        Ok(SharedWindow { handle, bounds, start })
    }
}

impl<T: Element> SharedWindow<'_, T> {
    /// Where each rank's part lies in the whole.
    pub fn parts(&self) -> Vec<Range<usize>> {
        self.bounds.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }

    /// Waits until all ranks have called this, and gives the whole array.
    pub fn read(&mut self) -> Result<&[T]> {
        self.take_turn(false)?;
        // SAFETY: the parts are adjacent. No rank writes before this one's next turn, which ends the borrow.
        Ok(unsafe { self.whole().as_ref() })
    }

    /// Waits until all ranks have called this, and gives this rank's part.
    pub fn write(&mut self) -> Result<&mut [T]> {
        self.take_turn(true)?;
        // SAFETY: every rank has only its own part until this one's next turn, which ends the borrow.
        Ok(unsafe { self.handle.part(self.handle.raw().comm().rank()).as_mut() })
    }

    /// The whole array, for programs that order their accesses themselves, as with atomics. Using it is
    /// `unsafe`, since only they know that no other rank has a conflicting slice.
    pub fn whole(&self) -> NonNull<[T]> {
        NonNull::slice_from_raw_parts(self.start, self.bounds[self.bounds.len() - 1])
    }

    /// Waits until all ranks have freed or dropped it, and returns its memory. Collective.
    pub fn free(self) -> Result<()> {
        self.handle.free()
    }

    fn take_turn(&self, writes: bool) -> Result<()> {
        fence(SeqCst);
        if !is_same_everywhere(&self.handle.ranks(), [writes.into()])? {
            let cause = "some ranks would read a shared window while others write: all must make the same call";
            return Err(Error::new(ErrorKind::Mismatch, cause));
        }
        fence(SeqCst);
        Ok(())
    }
}

impl<T: Element> fmt::Debug for SharedWindow<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("SharedWindow").field("parts", &self.parts()).finish()
    }
}
