//! Making and freeing a window. Its memory lives until every rank has let go of it.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use oxmpi_osc::Memory;

use crate::instance::{Instance, UniverseBorrow};
use crate::raw::Comm;
use crate::{Communicator, Element, Error, ErrorKind, Info, Request, Result, op};

/// The program's own elements under a window. Dropping this leaks them, as other ranks may use them.
pub(super) struct Lent {
    start: *mut u8,
    capacity: usize,
    free: unsafe fn(*mut u8, usize),
}

impl Lent {
    pub fn new<T: Element>(elements: Vec<T>) -> (Self, Memory) {
        let (start, len, capacity) = elements.into_raw_parts();
        let free = |start: *mut u8, capacity| {
            // SAFETY: it is called once, with these parts. Elements need no drop.
            drop(unsafe { Vec::from_raw_parts(start.cast::<T>(), 0, capacity) });
        };
        (
            Self { start: start.cast(), capacity, free },
            Memory::Own(start.cast(), len * size_of::<T>()),
        )
    }
}

struct Parts {
    raw: oxmpi_osc::Window,
    lent: Option<Lent>,
    instance: &'static Instance,
}

/// A window that this rank has let go of.
struct Leaving {
    parts: Parts,
    agreement: Agreement,
}

// SAFETY: only threads that may call MPI reach it.
unsafe impl Send for Leaving {}

/// It ends once all ranks have let go of a window or finalized, and says whether any still holds it.
type Agreement = Request<'static, bool>;

fn agree(instance: &'static Instance, comm: Arc<Comm>, is_held: bool) -> Result<Agreement> {
    // A barrier would match another rank's fence.
    let ranks = Communicator::new(instance, comm);
    let agreement =
        ranks.nonblocking().allreduce(crate::in_place(), vec![u8::from(is_held)], op::Max)?;
    Ok(agreement.map(|(_, is_held)| is_held[0] != 0))
}

impl Parts {
    /// `None`, with the window leaked, if finalizing has answered for it.
    fn leave(self) -> Result<Option<Leaving>> {
        let (instance, context) = (self.instance, self.raw.comm().context());
        let Some(comm) = lock(&instance.open_windows.held).remove(&context) else {
            std::mem::forget(self);
            return Ok(None);
        };
        if let Err(error) = self.raw.check_idle() {
            lock(&instance.open_windows.held).insert(context, comm);
            std::mem::forget(self);
            return Err(error);
        }
        Ok(Some(Leaving { agreement: agree(instance, comm, false)?, parts: self }))
    }
}

impl Leaving {
    fn free(self) -> Result<()> {
        let Self { parts, agreement } = self;
        if agreement.wait()? {
            std::mem::forget(parts);
            return Ok(());
        }
        let Parts { raw, lent, .. } = parts;
        // SAFETY: every rank has given up its handle, which every epoch and slice borrows.
        unsafe {
            raw.block_on("MPI_Win_free", raw.release())?;
            lent.into_iter().for_each(|it| (it.free)(it.start, it.capacity));
        }
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The windows that have not been freed.
#[derive(Default)]
pub(crate) struct OpenWindows {
    /// The communicators, by context, of those that the program holds.
    held: Mutex<BTreeMap<u64, Arc<Comm>>>,
    /// These still serve other ranks. A drop must not wait, or it would hide the error that causes it.
    dropped: Mutex<Vec<Leaving>>,
}

impl OpenWindows {
    /// Frees those that all ranks have let go of.
    fn free_unused(&self) -> Result<()> {
        let (unused, used): (Vec<_>, Vec<_>) = { std::mem::take(&mut *lock(&self.dropped)) }
            .into_iter()
            .partition(|it| it.agreement.is_done());
        lock(&self.dropped).extend(used);
        unused.into_iter().map(Leaving::free).fold(Ok(()), Result::and)
    }

    /// Frees all but those that some rank still holds, which stay until the processes end.
    pub fn finalize(&self, instance: &'static Instance) -> Result<()> {
        let held = std::mem::take(&mut *lock(&self.held));
        let agreements = Vec::from_iter(held.into_values().map(|comm| agree(instance, comm, true)));
        let dropped = std::mem::take(&mut *lock(&self.dropped));
        let agreed = agreements.into_iter().map(|it| it?.wait().map(drop));
        dropped.into_iter().map(Leaving::free).chain(agreed).fold(Ok(()), Result::and)
    }
}

/// A window of `T` on all its ranks.
pub(super) struct Handle<'u, T> {
    parts: Option<Parts>,
    borrows: PhantomData<(UniverseBorrow<'u>, *mut T)>,
}

impl<'u, T: Element> Handle<'u, T> {
    /// Library memory starts as zeros.
    pub fn new(on: &Communicator<'u>, memory: Memory, lent: Option<Lent>) -> Result<Self> {
        const { assert!(size_of::<T>() > 0, "a window's elements need a size") };
        let (instance, mut hints) = (on.instance(), Info::new());
        hints.set("mpi_minimum_memory_alignment", &align_of::<T>().to_string())?;
        let (_guard, request) =
            (on.call("a new window", || on.lock_collectives())?, (memory, size_of::<T>()));
        // SAFETY: the program's memory is lent until the window is freed.
        let making =
            unsafe { oxmpi_osc::Window::create(&instance.windows, on.raw(), request, &hints) };
        let raw = match on.raw().block_on("MPI_Win_create", making) {
            Ok(raw) => raw,
            Err(error) => {
                // SAFETY: no rank has the window.
                lent.into_iter().for_each(|it| unsafe { (it.free)(it.start, it.capacity) });
                return Err(error);
            }
        };
        let is_fresh = lent.is_none();
        lock(&instance.open_windows.held).insert(raw.comm().context(), raw.comm().clone());
        let ranks = Communicator::new(instance, raw.comm().clone());
        let handle = Self { parts: Some(Parts { raw, lent, instance }), borrows: PhantomData };
        if is_fresh {
            let own = handle.part(ranks.rank());
            // SAFETY: no other rank has its handle before the reduction below.
            unsafe { own.cast::<T>().write_bytes(0, own.len()) };
        }
        let ours = [T::SHAPE.signature(), size_of::<T>() as u64, align_of::<T>() as u64];
        if !is_same_everywhere(&ranks, ours)? {
            let cause =
                format!("another rank's window has other elements than {}", T::SHAPE.name());
            return Err(Error::new(ErrorKind::Type, cause));
        }
        instance.open_windows.free_unused()?;
        Ok(handle)
    }

    /// The elements of a rank whose memory this process can address.
    pub fn part(&self, rank: usize) -> NonNull<[T]> {
        let part = self.raw().segment(rank).expect("the rank is the window's");
        let start = part.start.filter(|_| part.size > 0).map_or(NonNull::dangling(), NonNull::cast);
        NonNull::slice_from_raw_parts(start, part.size / size_of::<T>())
    }

    /// The window's own communicator.
    pub fn ranks(&self) -> Communicator<'u> {
        Communicator::new(self.parts().instance, self.raw().comm().clone())
    }
}

impl<T> Handle<'_, T> {
    #[inline]
    fn parts(&self) -> &Parts {
        self.parts.as_ref().expect("it is taken only at the end")
    }

    #[inline]
    pub fn raw(&self) -> &oxmpi_osc::Window {
        &self.parts().raw
    }

    pub fn instance(&self) -> &'static Instance {
        self.parts().instance
    }

    /// The window, to open an epoch on.
    #[inline]
    pub fn running(&self) -> Result<&oxmpi_osc::Window> {
        self.parts().instance.check_running().map(|()| self.raw())
    }

    pub fn free(mut self) -> Result<()> {
        self.running()?;
        self.parts.take().map_or(Ok(()), |parts| parts.leave()?.map_or(Ok(()), Leaving::free))
    }
}

impl<T> Drop for Handle<'_, T> {
    fn drop(&mut self) {
        let Some(parts) = self.parts.take() else { return };
        let instance = parts.instance;
        match parts.leave() {
            Ok(leaving) => lock(&instance.open_windows.dropped).extend(leaving),
            Err(error) => instance.runtime.warn(&format!("a window was dropped, but {error}")),
        }
    }
}

/// Whether all ranks give the same words. All get the same answer.
pub(super) fn is_same_everywhere<const N: usize>(
    ranks: &Communicator<'_>,
    words: [u64; N],
) -> Result<bool> {
    let both_ways = words.map(|word| [word, !word]);
    Ok(ranks.allreduce_value(both_ways, op::Max)?.iter().all(|&[most, least]| most == !least))
}

/// A length that no memory can hold stays so, and then fails on all ranks.
pub(super) fn bytes_of<T>(len: usize) -> usize {
    len.saturating_mul(size_of::<T>())
}
