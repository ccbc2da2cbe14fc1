//! Windows, and the scopes in which they are accessed.

use std::fmt;
use std::ops::{Deref, DerefMut};

use oxmpi_osc::{LockType, Memory};

use super::epoch::{Epoch, ending};
use super::handle::{Handle, Lent, bytes_of};
use crate::instance::Instance;
use crate::{Communicator, Element, Group, Result};

/// Elements on each rank that all ranks can access, even while their owner computes.
///
/// ```
/// use oxmpi::op::Sum;
/// # let universe = oxmpi::init()?;
/// # let world = universe.world();
/// let mut counter = world.allocate_window::<u64>(usize::from(world.rank() == 0))?;
/// let ticket = counter.lock_shared(0, |epoch| epoch.fetch_and_op(1, 0, 0, Sum))?;
/// assert!(ticket < world.size() as u64);
/// counter.free()?;
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// Accesses happen in an [`Epoch`], which is a scope. It ends, even after an error or a panic, before the
/// buffers that it has borrowed are free again:
///
/// ```compile_fail,E0597
/// # let universe = oxmpi::init()?;
/// # let mut window = universe.world().allocate_window::<u8>(1)?;
/// window.fence(|epoch| {
///     let short_lived = [7];
///     epoch.put(&short_lived, 0, 0)
/// })?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// A rank sees its own elements as a slice through [`local`](Self::local), which keeps other ranks out.
/// So no such slice lasts into an epoch:
///
/// ```compile_fail,E0499
/// # let universe = oxmpi::init()?;
/// # let mut window = universe.world().allocate_window::<u8>(1)?;
/// let mine = window.local()?;
/// window.fence(|_| Ok(mine[0]))?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// Dropping it does not wait. It serves the other ranks until all have dropped or [freed](Self::free) it,
/// and its memory is returned when the next window is made, or at `finalize`.
pub struct Window<'u, T>(Handle<'u, T>);

/// # Windows
impl<'u> Communicator<'u> {
    /// Makes a window with `len` zeroed elements on this rank. Ranks of one node reach them by loads and
    /// stores, so this is the fastest kind. Collective.
    pub fn allocate_window<T: Element>(&self, len: usize) -> Result<Window<'u, T>> {
        Handle::new(self, Memory::Allocate(bytes_of::<T>(len)), None).map(Window)
    }

    /// Makes a window over these elements, without copying them. Collective.
    pub fn create_window<T: Element>(&self, elements: Vec<T>) -> Result<Window<'u, T>> {
        let (lent, memory) = Lent::new(elements);
        Handle::new(self, memory, Some(lent)).map(Window)
    }
}

impl<T: Element> Window<'_, T> {
    /// The number of elements that `rank` has.
    pub fn len_at(&self, rank: usize) -> Result<usize> {
        Ok(self.0.raw().segment(rank)?.size / size_of::<T>())
    }

    /// Names it, for errors and deadlock reports.
    pub fn set_name(&self, name: &str) {
        self.0.raw().set_name(name.as_bytes());
    }

    /// This rank's elements, under an exclusive lock. Other ranks' locks wait until it is dropped.
    pub fn local(&mut self) -> Result<Local<'_, T>> {
        let (raw, rank) = (self.0.running()?, self.0.raw().comm().rank());
        raw.block_on("MPI_Win_lock", raw.lock(rank, Some(LockType::Exclusive)))?;
        Ok(Local { raw, instance: self.0.instance(), elements: self.0.part(rank).as_ptr() })
    }

    /// An epoch on `rank`, during which no other rank has a lock on it.
    #[inline]
    pub fn lock<'b, R>(
        &mut self,
        rank: usize,
        body: impl FnOnce(&Epoch<'_, 'b, T>) -> Result<R>,
    ) -> Result<R> {
        self.locked(rank, LockType::Exclusive, body)
    }

    /// An epoch on `rank`, during which other ranks may have shared locks on it.
    #[inline]
    pub fn lock_shared<'b, R>(
        &mut self,
        rank: usize,
        body: impl FnOnce(&Epoch<'_, 'b, T>) -> Result<R>,
    ) -> Result<R> {
        self.locked(rank, LockType::Shared, body)
    }

    #[inline]
    fn locked<'b, R>(
        &mut self,
        rank: usize,
        lock_type: LockType,
        body: impl FnOnce(&Epoch<'_, 'b, T>) -> Result<R>,
    ) -> Result<R> {
        let raw = self.0.running()?;
        raw.block_on("MPI_Win_lock", raw.lock(rank, Some(lock_type)))?;
        ending(|| body(&Epoch::new(raw)), || raw.block_on("MPI_Win_unlock", raw.unlock(rank)))
    }

    /// An epoch with a shared lock on every rank. It is not collective.
    pub fn lock_all<'b, R>(
        &mut self,
        body: impl FnOnce(&Epoch<'_, 'b, T>) -> Result<R>,
    ) -> Result<R> {
        let raw = self.0.running()?;
        raw.block_on("MPI_Win_lock_all", raw.lock_all(true))?;
        ending(|| body(&Epoch::new(raw)), || raw.block_on("MPI_Win_unlock_all", raw.unlock_all()))
    }

    /// An epoch of all ranks, between two fences. Afterwards, their accesses to this rank have ended too.
    /// Collective.
    pub fn fence<'b, R>(&mut self, body: impl FnOnce(&Epoch<'_, 'b, T>) -> Result<R>) -> Result<R> {
        let raw = self.0.running()?;
        raw.block_on("MPI_Win_fence", raw.fence(true))?;
        ending(|| body(&Epoch::new(raw)), || raw.block_on("MPI_Win_fence", raw.fence(false)))
    }

    /// An epoch in which this rank accesses `targets`, and `origins` access it: MPI's post, start, complete
    /// and wait. Each of those ranks calls this too, with this rank in the opposite group.
    pub fn exchange<'b, R>(
        &mut self,
        origins: &Group,
        targets: &Group,
        body: impl FnOnce(&Epoch<'_, 'b, T>) -> Result<R>,
    ) -> Result<R> {
        let raw = self.0.running()?;
        raw.ranks_of(&targets.members)?;
        raw.post(&origins.members)?;
        let access = || {
            raw.block_on("MPI_Win_start", raw.start(&targets.members))?;
            ending(|| body(&Epoch::new(raw)), || raw.block_on("MPI_Win_complete", raw.complete()))
        };
        ending(access, || raw.block_on("MPI_Win_wait", raw.wait()))
    }

    /// Waits until all ranks have freed or dropped it, and returns its memory. Collective.
    pub fn free(self) -> Result<()> {
        self.0.free()
    }
}

impl<T> fmt::Debug for Window<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Window").field(&self.0.raw().comm().describe()).finish()
    }
}

/// This rank's elements of a [`Window`], which no other rank accesses while this lives.
pub struct Local<'w, T> {
    raw: &'w oxmpi_osc::Window,
    instance: &'static Instance,
    /// Not `NonNull`, which would let `T` vary.
    elements: *mut [T],
}

impl<T> Deref for Local<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the lock keeps out passive epochs. An active one needs a call on the borrowed window.
        unsafe { &*self.elements }
    }
}

impl<T> DerefMut for Local<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { &mut *self.elements }
    }
}

impl<T> Drop for Local<'_, T> {
    fn drop(&mut self) {
        if self.instance.is_finalized() {
            return;
        }
        let unlocking = self.raw.unlock(self.raw.comm().rank());
        self.raw
            .block_on("MPI_Win_unlock", unlocking)
            .expect("it holds the lock, and has sent nothing");
    }
}

impl<T: fmt::Debug> fmt::Debug for Local<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(out)
    }
}
