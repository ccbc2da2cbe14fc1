//! From a handle to its object, with no lock, and with freed handles told from live ones.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::lock;
use crate::abi::{Handle, MPI_ERR_NO_MEM, PAYLOAD_BITS};
use crate::boundary::{Failure, Result, fail};

/// A payload is the index of a slot, below a count of that slot's uses.
const INDEX_BITS: u32 = 21;
const CAPACITY: usize = 1 << INDEX_BITS;
const CHUNK: usize = 1024;
/// So many other slots are freed before one is used again. With the count of uses, a handle's value
/// comes back only after more than 32,000 frees.
const QUARANTINE: usize = 1024;

static THREADS_MAY_OVERLAP: AtomicBool = AtomicBool::new(true);

/// Says whether several threads may be in MPI at once, which until then is assumed.
pub fn set_threads_may_overlap(may_overlap: bool) {
    THREADS_MAY_OVERLAP.store(may_overlap, Ordering::Relaxed);
}

/// The objects of one kind that the program has made.
pub struct Table<H, T> {
    chunks: [OnceLock<Box<[Slot<T>; CHUNK]>>; CAPACITY / CHUNK],
    free_list: Mutex<FreeList>,
    owns: PhantomData<(H, Arc<T>)>,
}

struct Slot<T> {
    handle: AtomicUsize,
    /// From `Arc::into_raw`, or null.
    object: AtomicPtr<T>,
}

struct FreeList {
    /// The next payload of each freed slot, oldest first.
    freed: VecDeque<u32>,
    never_used: usize,
}

impl<H: Handle, T> Table<H, T> {
    pub const fn new() -> Self {
        Self {
            chunks: [const { OnceLock::new() }; CAPACITY / CHUNK],
            free_list: Mutex::new(FreeList { freed: VecDeque::new(), never_used: 0 }),
            owns: PhantomData,
        }
    }

    pub fn insert(&self, object: impl Into<Arc<T>>) -> Result<H> {
        let payload = self.next_payload()?;
        let (handle, index) = (H::from_payload(payload), payload as usize % CAPACITY);
        let vacant = |_| Slot { handle: AtomicUsize::new(0), object: AtomicPtr::default() };
        let chunk =
            self.chunks[index / CHUNK].get_or_init(|| Box::new(std::array::from_fn(vacant)));
        let slot = &chunk[index % CHUNK];
        slot.handle.store(handle.word(), Ordering::Relaxed);
        // Pairs with the load in `find`.
        slot.object.store(Arc::into_raw(object.into()).cast_mut(), Ordering::Release);
        Ok(handle)
    }

    #[inline]
    pub fn get(&self, handle: H) -> Result<ObjectRef<T>> {
        let (_, object) = self.find(handle).ok_or_else(|| Failure::bad_handle(handle))?;
        let counted = THREADS_MAY_OVERLAP.load(Ordering::Relaxed);
        if counted {
            // SAFETY: the table's own count keeps the object alive. MPI forbids freeing a handle
            // while a call that takes it is starting.
            unsafe { Arc::increment_strong_count(object.as_ptr()) };
        }
        Ok(ObjectRef { object, counted })
    }

    /// The object, for use after the handle may have been freed.
    pub fn share(&self, handle: H) -> Result<Arc<T>> {
        let held = self.get(handle)?;
        // SAFETY: the pointer is from `Arc::into_raw`, and `held` shows that the object is alive.
        unsafe {
            Arc::increment_strong_count(held.object.as_ptr());
            Ok(Arc::from_raw(held.object.as_ptr()))
        }
    }

    /// Whether `handle` still stands for `object`.
    pub fn holds(&self, handle: H, object: &T) -> bool {
        self.find(handle).is_some_and(|(_, found)| ptr::eq(found.as_ptr(), object))
    }

    pub fn remove(&self, handle: H) -> Result<Arc<T>> {
        let mut free_list = lock(&self.free_list);
        let (slot, object) = self.find(handle).ok_or_else(|| Failure::bad_handle(handle))?;
        slot.object.store(ptr::null_mut(), Ordering::Relaxed);
        let next_use = (handle.word() as u32).wrapping_add(1 << INDEX_BITS);
        free_list.freed.push_back(next_use % (1 << PAYLOAD_BITS));
        // SAFETY: this is the table's own count, which the lock lets only one caller take.
        Ok(unsafe { Arc::from_raw(object.as_ptr()) })
    }

    /// The live handles whose objects are `wanted`. Takes linear time.
    pub fn select(&self, wanted: impl Fn(&T) -> bool) -> Vec<H> {
        let _no_removals = lock(&self.free_list);
        let slots = self.chunks.iter().filter_map(OnceLock::get).flat_map(|chunk| chunk.iter());
        let handles = slots.map(|slot| H::from_word(slot.handle.load(Ordering::Relaxed)));
        // SAFETY: the table's own count keeps each object alive while the lock is held.
        handles
            .filter(|&h| self.find(h).is_some_and(|(_, o)| wanted(unsafe { o.as_ref() })))
            .collect()
    }

    #[inline]
    fn find(&self, handle: H) -> Option<(&Slot<T>, NonNull<T>)> {
        let index = handle.word() % CAPACITY;
        let slot = &self.chunks[index / CHUNK].get()?[index % CHUNK];
        let object = NonNull::new(slot.object.load(Ordering::Acquire))?;
        (slot.handle.load(Ordering::Relaxed) == handle.word()).then_some((slot, object))
    }

    fn next_payload(&self) -> Result<u32> {
        let mut free_list = lock(&self.free_list);
        if free_list.freed.len() <= QUARANTINE && free_list.never_used < CAPACITY {
            free_list.never_used += 1;
            return Ok(free_list.never_used as u32 - 1);
        }
        match free_list.freed.pop_front() {
            Some(payload) => Ok(payload),
            None => {
                fail!(MPI_ERR_NO_MEM, "all {CAPACITY} {} handles are in use: free some", H::NOUN)
            }
        }
    }
}

/// An object, for the length of one call.
///
/// Another thread may free the handle of a communicator or datatype that a blocked call is using.
/// So under `MPI_THREAD_MULTIPLE` this holds a count, and otherwise it only borrows.
pub struct ObjectRef<T> {
    object: NonNull<T>,
    counted: bool,
}

impl<T> ObjectRef<T> {
    #[inline(always)]
    pub fn predefined(object: &'static T) -> Self {
        Self { object: NonNull::from(object), counted: false }
    }
}

impl<T> Deref for ObjectRef<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the object is static, or counted, or only this thread could free it.
        unsafe { self.object.as_ref() }
    }
}

impl<T> Drop for ObjectRef<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.counted {
            // A jump is nothing beside the locked instruction.
            std::hint::cold_path();
            // SAFETY: `Table::get` took this count.
            unsafe { Arc::decrement_strong_count(self.object.as_ptr()) }
        }
    }
}
