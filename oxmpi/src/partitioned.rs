//! Messages whose parts are filled, and used, one by one (MPI 4.1, chapter 4).

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use crate::address::destination;
use crate::element::datatype_of;
use crate::instance::Instance;
use crate::request::{ActiveRequest, Held};
use crate::{Communicator, Element, Persistent, Result, raw};

/// The elements of a `Vec` that a persistent request owns, and never resizes.
struct Elements<'u, T> {
    request: Persistent<'u, Vec<T>>,
    instance: &'static Instance,
    first: NonNull<T>,
    partitions: usize,
    /// The length of each.
    len: usize,
}

impl<'u, T: Element> Elements<'u, T> {
    /// # Safety
    /// What `set_up` makes uses only the buffer that it is given, and only during a run of `start`.
    unsafe fn new<S: Send + Sync + 'static>(
        on: &Communicator<'u>,
        (mut elements, partitions): (Vec<T>, usize),
        set_up: impl FnOnce(raw::Buffer<'_>) -> Result<Arc<S>>,
        start: unsafe fn(&Arc<S>) -> raw::Request,
    ) -> Result<(Self, Arc<S>)> {
        let (first, count) =
            (NonNull::new(elements.as_mut_ptr()).expect("it is a `Vec`'s"), elements.len());
        let side = set_up(raw::Buffer {
            base: first.as_ptr().cast(),
            count,
            datatype: datatype_of::<T>(),
        })?;
        let (instance, kept) = (on.instance(), side.clone());
        // SAFETY: the request holds the elements, and starts a run only after the last has ended.
        let request = unsafe {
            let start = Box::new(move |_: &mut Vec<T>| Ok(ActiveRequest::plain(start(&kept))));
            Persistent::new(instance, Held::new(elements, |_, _| {}), start)
        };
        let len = count.checked_div(partitions).unwrap_or(0);
        Ok((Self { request, instance, first, partitions, len }, side))
    }

    /// `index` is a partition's.
    fn partition(&self, index: usize) -> NonNull<[T]> {
        // SAFETY: it lies within the elements.
        NonNull::slice_from_raw_parts(unsafe { self.first.add(index * self.len) }, self.len)
    }
}

/// # Partitioned messages
///
/// A send and a receive match once, when they are set up, and in that order. They must have the same
/// length, but need not have the same partitions.
impl<'u> Communicator<'u> {
    /// Sets up a send of `elements`, cut into equal `partitions`.
    pub fn partitioned_send<T: Element>(
        &self,
        elements: Vec<T>,
        partitions: usize,
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<PartitionedSend<'u, T>> {
        let to = destination(to.into(), tag, T::SHAPE);
        let set_up =
            |whole: raw::Buffer<'_>| raw::PartitionedSend::new(self.raw(), whole, partitions, to);
        // SAFETY: a send reads a partition only after its mark, which ends its loan.
        let make = || unsafe {
            Elements::new(
                self,
                (elements, partitions),
                set_up,
                raw::PartitionedSend::start_for_any_thread,
            )
        };
        self.call("partitioned_send", make).map(|(elements, raw)| PartitionedSend { elements, raw })
    }

    /// Sets up a receive into `elements`, cut into equal `partitions`.
    pub fn partitioned_recv<T: Element>(
        &self,
        elements: Vec<T>,
        partitions: usize,
        from: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<PartitionedRecv<'u, T>> {
        let from = destination(from.into(), tag, T::SHAPE);
        let set_up = |whole: raw::Buffer<'_>| {
            raw::PartitionedReceive::new(self.raw(), whole, partitions, from, true)
        };
        // SAFETY: a partition is lent only once it has arrived, and any bytes make its elements.
        let make = || unsafe {
            Elements::new(self, (elements, partitions), set_up, raw::PartitionedReceive::start)
        };
        self.call("partitioned_recv", make).map(|(elements, raw)| PartitionedRecv { elements, raw })
    }
}

/// A persistent send whose partitions each leave as soon as they have been filled, on any thread.
///
/// ```
/// # let universe = oxmpi::init()?;
/// # let world = universe.alone();
/// let mut send = world.partitioned_send(vec![0_usize; 8], 4, 0, 7)?;
/// let mut receive = world.partitioned_recv(vec![0_usize; 8], 2, 0, 7)?;
/// receive.start()?;
/// let partitions = send.start()?;
/// std::thread::scope(|threads| {
///     for (index, mut partition) in partitions.into_iter().enumerate() {
///         threads.spawn(move || partition.fill(index));
///     }
/// });
/// send.wait()?;
/// assert_eq!(receive.wait()?, [0, 0, 1, 1, 2, 2, 3, 3]);
/// # drop((send, receive));
/// # universe.finalize()?;
/// # Ok::<(), oxmpi::Error>(())
/// ```
///
/// It cannot be waited for while a partition is still lent:
///
/// ```compile_fail,E0499
/// # let universe = oxmpi::init()?;
/// let mut send = universe.world().partitioned_send(vec![0; 8], 4, 0, 7)?;
/// let mut partitions = send.start()?;
/// send.wait()?;
/// partitions[0][0] = 1;
/// # Ok::<(), oxmpi::Error>(())
/// ```
pub struct PartitionedSend<'u, T> {
    elements: Elements<'u, T>,
    raw: Arc<raw::PartitionedSend>,
}

impl<T: Element> PartitionedSend<'_, T> {
    /// Starts a run, and lends every partition. Each is sent when it is dropped.
    pub fn start(&mut self) -> Result<Vec<Partition<'_, T>>> {
        self.elements.request.start()?;
        let lend = |index| Partition {
            elements: self.elements.partition(index),
            index,
            send: &self.raw,
            item: PhantomData,
        };
        Ok((0..self.elements.partitions).map(lend).collect())
    }

    /// Waits for the run to end, if there is one, and lends all the elements.
    pub fn wait(&mut self) -> Result<&mut [T]> {
        Ok(self.elements.request.wait()?)
    }
}

/// One part of a [`PartitionedSend`]. Dropping it sends it, unless its thread is panicking.
pub struct Partition<'a, T> {
    /// Not a reference, which would have to stay unique to the end of a function that drops this.
    elements: NonNull<[T]>,
    index: usize,
    send: &'a raw::PartitionedSend,
    item: PhantomData<&'a mut [T]>,
}

// SAFETY: it stands for a `&mut [T]`, and any thread may mark it.
unsafe impl<T: Send> Send for Partition<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Partition<'_, T> {}

impl<T> Deref for Partition<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: partitions are distinct, and the library leaves each alone until its mark.
        unsafe { self.elements.as_ref() }
    }
}

impl<T> DerefMut for Partition<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { self.elements.as_mut() }
    }
}

impl<T> Drop for Partition<'_, T> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.send.mark_ready(self.index).expect("each is lent once in a run");
        }
    }
}

/// A persistent receive whose partitions can each be read as soon as they have arrived.
///
/// One that is lent keeps the next run from starting:
///
/// ```compile_fail,E0502
/// # let universe = oxmpi::init()?;
/// let mut receive = universe.world().partitioned_recv(vec![0; 8], 4, 0, 7)?;
/// let first = receive.arrived(0)?.unwrap();
/// receive.start()?;
/// assert_eq!(first[0], 0);
/// # Ok::<(), oxmpi::Error>(())
/// ```
pub struct PartitionedRecv<'u, T> {
    elements: Elements<'u, T>,
    raw: Arc<raw::PartitionedReceive>,
}

impl<T: Element> PartitionedRecv<'_, T> {
    /// Starts a run.
    pub fn start(&mut self) -> Result<()> {
        self.elements.request.start()
    }

    /// Makes progress, and lends a partition if it has arrived. If the send is refused, it lends what was there,
    /// and [`wait`](Self::wait) gives the error.
    pub fn arrived(&self, partition: usize) -> Result<Option<&[T]>> {
        let has_arrived =
            self.elements.instance.call("arrived", || self.raw.has_arrived(partition))?;
        // SAFETY: the library has done with it until the next start.
        Ok(has_arrived.then(|| unsafe { self.elements.partition(partition).as_ref() }))
    }

    /// Waits for the run to end, if there is one, and lends all the elements.
    pub fn wait(&mut self) -> Result<&mut [T]> {
        Ok(self.elements.request.wait()?)
    }
}

impl<T> fmt::Debug for PartitionedSend<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("PartitionedSend").field(&self.elements.request).finish()
    }
}

impl<T> fmt::Debug for PartitionedRecv<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("PartitionedRecv").field(&self.elements.request).finish()
    }
}

impl<T: fmt::Debug> fmt::Debug for Partition<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(out)
    }
}
