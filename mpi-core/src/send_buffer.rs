//! The buffers of buffered sends (MPI 4.1, 3.6).
//!
//! The copies are kept on the heap. An attached buffer only sets how much they may add up to, so it
//! never fragments, and the room that the standard's model promises is always there.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use oxmpi_base::{Error, ErrorKind, Result};
use oxmpi_progress::{Progress, Request};

/// What a buffered message takes beside its data: `MPI_BSEND_OVERHEAD`.
pub const BSEND_OVERHEAD: usize = 96;

/// A buffer as the user attached it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SendBuffer {
    /// Given back when it is detached, and not otherwise used.
    pub address: usize,
    /// Its length. `None` is `MPI_BUFFER_AUTOMATIC`: there is always room.
    pub len: Option<usize>,
}

/// The place for the buffer of a communicator, or of the process.
#[derive(Default)]
pub struct AttachedBuffer(Mutex<Option<Arc<Account>>>);

/// How much of a buffer is in use.
pub(crate) struct Account {
    buffer: SendBuffer,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    bytes: usize,
    next_serial: u64,
    in_transit: BTreeSet<u64>,
    /// Each flush in progress, with the first serial number that it does not wait for.
    flushes: VecDeque<(u64, Request)>,
}

/// One message's room in a buffer, until it is dropped.
pub(crate) struct Reservation {
    progress: Arc<Progress>,
    account: Arc<Account>,
    serial: u64,
    bytes: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl AttachedBuffer {
    /// `MPI_Buffer_attach`.
    pub fn attach(&self, buffer: SendBuffer) -> Result<()> {
        let mut place = lock(&self.0);
        if place.is_some() {
            let text = "a buffer is attached already: detach it first";
            return Err(Error::new(ErrorKind::Buffer, text));
        }
        *place = Some(Arc::new(Account { buffer, usage: Mutex::default() }));
        Ok(())
    }

    /// Waits until the buffer's messages have left, and detaches it. `None` if there is none.
    pub fn detach(&self, progress: &Progress) -> Option<SendBuffer> {
        let _ = progress.wait_in("MPI_Buffer_detach", self.flush(progress));
        lock(&self.0).take().map(|account| account.buffer)
    }

    /// A request that completes when the messages that are now in the buffer have left.
    pub fn flush(&self, progress: &Progress) -> Request {
        let Some(account) = self.account() else { return Request::SENT };
        let mut usage = lock(&account.usage);
        if usage.in_transit.is_empty() {
            return Request::SENT;
        }
        let flush = (usage.next_serial, progress.generalized(()));
        usage.flushes.push_back(flush);
        flush.1
    }

    pub(crate) fn account(&self) -> Option<Arc<Account>> {
        lock(&self.0).clone()
    }
}

impl Account {
    pub(crate) fn room(&self) -> usize {
        self.buffer.len.unwrap_or(usize::MAX) - lock(&self.usage).bytes
    }

    pub(crate) fn reserve(
        self: Arc<Self>,
        progress: &Arc<Progress>,
        len: usize,
    ) -> Result<Reservation> {
        let (mut usage, bytes) = (lock(&self.usage), len + BSEND_OVERHEAD);
        if let Some(capacity) = self.buffer.len.filter(|&capacity| usage.bytes + bytes > capacity) {
            let text = format!(
                "a buffered send needs {bytes} bytes, but only {} of the attached buffer's \
                 {capacity} are free: attach a larger one",
                capacity - usage.bytes
            );
            return Err(Error::new(ErrorKind::Buffer, text));
        }
        let serial = usage.next_serial;
        usage.next_serial += 1;
        usage.bytes += bytes;
        usage.in_transit.insert(serial);
        drop(usage);
        Ok(Reservation { progress: progress.clone(), account: self, serial, bytes })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut usage = lock(&self.account.usage);
        usage.bytes -= self.bytes;
        usage.in_transit.remove(&self.serial);
        let oldest = usage.in_transit.first().copied().unwrap_or(u64::MAX);
        while let Some((_, flush)) = usage.flushes.pop_front_if(|(end, _)| *end <= oldest) {
            // It fails only if the program has completed the request itself.
            let _ = self.progress.complete_generalized(flush);
        }
    }
}
