//! The operations of an access epoch.

use std::fmt;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};

use oxmpi_osc::{Completion, Operation, Remote};

use crate::element::{datatype_of, zeroed};
use crate::op::{self, Update, raw_update};
use crate::{Buffer, BufferMut, Datatype, Element, Result, raw};

/// Elements of a target's window: an index, for consecutive ones from there on, or `(index, &datatype)` for
/// those that the datatype selects.
#[derive(Clone, Copy)]
pub struct Place<'a, T> {
    index: usize,
    pattern: Option<&'a Datatype<T>>,
}

impl<T> From<usize> for Place<'_, T> {
    #[inline]
    fn from(index: usize) -> Self {
        Self { index, pattern: None }
    }
}

impl<'a, T> From<(usize, &'a Datatype<T>)> for Place<'a, T> {
    fn from((index, pattern): (usize, &'a Datatype<T>)) -> Self {
        Self { index, pattern: Some(pattern) }
    }
}

impl<'a, T: Element> Place<'a, T> {
    /// `bytes` are the packed bytes of the origin's buffer.
    #[inline]
    fn at(self, rank: usize, bytes: usize) -> Remote<'a> {
        let (count, datatype) = match self.pattern {
            Some(pattern) => (1, pattern.raw()),
            None => (bytes.checked_div(T::SHAPE.packed_size()).unwrap_or(0), datatype_of::<T>()),
        };
        Remote { rank, displacement: self.index.try_into().unwrap_or(isize::MAX), count, datatype }
    }
}

impl<T> fmt::Debug for Place<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Place").field("index", &self.index).finish_non_exhaustive()
    }
}

/// Access to other ranks' parts of a [`Window`](crate::Window).
///
/// [`put`](Self::put), [`get`](Self::get) and the accumulates only start, and borrow their buffers for `'b`,
/// which outlasts the epoch. The other calls return with their results.
///
/// ```compile_fail,E0503
/// # let universe = oxmpi::init()?;
/// # let mut window = universe.world().allocate_window::<u8>(1)?;
/// let mut room = [0];
/// window.lock(0, |epoch| {
///     epoch.get(&mut room, 0, 0)?;
///     Ok(room[0])
/// })?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// Accumulates, `fetch_and_op` and `compare_and_swap` are atomic for each element, and take effect in the
/// order of their calls. A put that meets another access to its element leaves, or gives, a mix of their
/// bytes. That is always a valid element, and no reference sees it change.
pub struct Epoch<'w, 'b, T> {
    raw: &'w oxmpi_osc::Window,
    /// Both are invariant, and it stays on its thread.
    borrows: PhantomData<*mut (&'b (), T)>,
}

impl<'w, 'b, T: Element> Epoch<'w, 'b, T> {
    /// The caller completes its operations before `'b` ends.
    pub(super) fn new(raw: &'w oxmpi_osc::Window) -> Self {
        Self { raw, borrows: PhantomData }
    }

    /// Starts to write `data` at `rank`.
    #[inline]
    pub fn put<'p, B: Buffer<Item = T> + ?Sized>(
        &self,
        data: &'b B,
        rank: usize,
        place: impl Into<Place<'p, T>>,
    ) -> Result<()> {
        let (region, place) = (data.region(), place.into());
        let data = region.whole()?;
        let remote = place.at(rank, data.len());
        let run = data.run().filter(|_| is_one_run(place));
        // SAFETY: the data is borrowed.
        unsafe {
            if run.is_some_and(|run| self.raw.try_put(run, rank, remote.displacement)) {
                return Ok(());
            }
            self.issue("MPI_Put", Operation::Put(data), remote)
        }
    }

    /// Starts to fill `buffer` from `rank`.
    #[inline]
    pub fn get<'p, B: BufferMut<Item = T> + ?Sized>(
        &self,
        buffer: &'b mut B,
        rank: usize,
        place: impl Into<Place<'p, T>>,
    ) -> Result<()> {
        let (region, place) = (buffer.region_mut(), place.into());
        let room = region.whole()?;
        let remote = place.at(rank, room.len());
        let run = room.run().filter(|_| is_one_run(place));
        // SAFETY: the buffer is borrowed exclusively, and any bytes make its elements.
        unsafe {
            if run.is_some_and(|run| self.raw.try_get(run, rank, remote.displacement)) {
                return Ok(());
            }
            self.issue("MPI_Get", Operation::Get(room), remote)
        }
    }

    /// Starts to combine `data` into the elements at `rank`.
    #[inline]
    pub fn accumulate<'p, B: Buffer<Item = T> + ?Sized>(
        &self,
        data: &'b B,
        rank: usize,
        place: impl Into<Place<'p, T>>,
        op: impl Update<T>,
    ) -> Result<()> {
        let (region, op) = (data.region(), &raw_update(op));
        let data = region.whole()?;
        let operation = Operation::Accumulate { data: Some(data), result: None, op };
        // SAFETY: the data is borrowed.
        unsafe { self.issue("MPI_Accumulate", operation, place.into().at(rank, data.len())) }
    }

    /// As [`accumulate`](Self::accumulate), and `old` gets each element as it was.
    #[inline]
    pub fn get_accumulate<'p, B: Buffer<Item = T> + ?Sized, O: BufferMut<Item = T> + ?Sized>(
        &self,
        data: &'b B,
        old: &'b mut O,
        rank: usize,
        place: impl Into<Place<'p, T>>,
        op: impl Update<T>,
    ) -> Result<()> {
        let (data, old, op) = (data.region(), old.region_mut(), &raw_update(op));
        let (data, result) = (data.whole()?, old.whole()?);
        let operation = Operation::Accumulate { data: Some(data), result: Some(result), op };
        // SAFETY: both are borrowed, `old` exclusively, and any bytes make its elements.
        unsafe { self.issue("MPI_Get_accumulate", operation, place.into().at(rank, data.len())) }
    }

    /// Fills `buffer` from `rank`, and waits for that.
    pub fn read<'p, B: BufferMut<Item = T> + ?Sized>(
        &self,
        buffer: &mut B,
        rank: usize,
        place: impl Into<Place<'p, T>>,
    ) -> Result<()> {
        Epoch::new(self.raw).get(buffer, rank, place)?;
        self.wait("MPI_Get", Some(rank), Completion::Local)
    }

    /// Combines `value` into one element at `rank`, and returns that as it was.
    #[inline]
    pub fn fetch_and_op(
        &self,
        value: T,
        rank: usize,
        index: usize,
        op: impl Update<T>,
    ) -> Result<T> {
        let (data, mut old) = ([value], [zeroed()]);
        Epoch::new(self.raw).get_accumulate(&data, &mut old, rank, index, op)?;
        self.wait("MPI_Fetch_and_op", Some(rank), Completion::Local)?;
        Ok(old[0])
    }

    /// Replaces one integer at `rank` with `new` if it is `expected`, and returns it as it was.
    #[inline]
    pub fn compare_and_swap(&self, expected: T, new: T, rank: usize, index: usize) -> Result<T>
    where
        op::BitXor: Update<T>,
    {
        const CALL: &str = "MPI_Compare_and_swap";
        let mut values = [new, expected, zeroed()];
        let (first, datatype) = (values.as_mut_ptr(), datatype_of::<T>());
        let [new, expected, result] = [0, 1, 2].map(|at| raw::Buffer {
            base: first.wrapping_add(at).cast(),
            count: 1,
            datatype,
        });
        let remote = Place::<T>::from(index).at(rank, new.len());
        // SAFETY: the values outlive the wait.
        unsafe { self.issue(CALL, Operation::CompareAndSwap { new, expected, result }, remote) }?;
        self.wait(CALL, Some(rank), Completion::Local)?;
        Ok(values[2])
    }

    /// Waits until the operations so far have taken effect at `rank`.
    #[inline]
    pub fn flush(&self, rank: usize) -> Result<()> {
        match self.raw.try_flush(rank) {
            true => Ok(()),
            false => self.wait("MPI_Win_flush", Some(rank), Completion::Remote),
        }
    }

    /// The same for all ranks.
    pub fn flush_all(&self) -> Result<()> {
        self.wait("MPI_Win_flush_all", None, Completion::Remote)
    }

    /// A part of the epoch that ends with [`flush_all`](Self::flush_all), so its buffers need last only as long.
    pub fn scope<'s, R>(&self, body: impl FnOnce(&Epoch<'_, 's, T>) -> Result<R>) -> Result<R> {
        ending(|| body(&Epoch::new(self.raw)), || self.flush_all())
    }

    /// # Safety
    /// The buffers stay valid, and otherwise unused, until the operation is complete.
    #[inline]
    unsafe fn issue(
        &self,
        call: &'static str,
        operation: Operation<'_>,
        remote: Remote<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        self.raw.block_on(call, unsafe { self.raw.issue(operation, remote, false) }).map(drop)
    }

    #[inline]
    fn wait(&self, call: &'static str, rank: Option<usize>, completion: Completion) -> Result<()> {
        self.raw.block_on(call, self.raw.await_operations(rank, completion))
    }
}

impl<T> fmt::Debug for Epoch<'_, '_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Epoch").field(&self.raw.comm().describe()).finish()
    }
}

#[inline]
fn is_one_run<T: Element>(place: Place<'_, T>) -> bool {
    place.pattern.is_none() && T::SHAPE.packed_size() == size_of::<T>()
}

/// Runs `end` after `body`, even if that panics.
#[inline]
pub(super) fn ending<R>(
    body: impl FnOnce() -> Result<R>,
    end: impl FnOnce() -> Result<()>,
) -> Result<R> {
    let (outcome, ended) = (panic::catch_unwind(AssertUnwindSafe(body)), end());
    let value = outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))?;
    ended.map(|()| value)
}
