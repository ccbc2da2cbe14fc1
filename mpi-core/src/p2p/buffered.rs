//! Buffered sends.
//!
//! The copies are kept on the heap. An attached buffer only sets how much they may add up to, so it
//! never fragments, and the room that the standard's model promises is always there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use oxmpi_btl::Rank;
use oxmpi_pml::{Label, Source};

use super::sendrecv::Packed;
use crate::request::Kind;
use crate::{Comm, Request, Runtime};
use crate::{Error, ErrorKind, Result};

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

/// The attached buffers: a communicator's under its context, and the process's under `None`.
#[derive(Default)]
pub(crate) struct SendBuffers(Mutex<BTreeMap<Option<u64>, Arc<Account>>>);

struct Account {
    buffer: SendBuffer,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    bytes: usize,
    next_serial: u64,
    in_transit: BTreeSet<u64>,
}

/// One message's share of an account.
struct Share {
    account: Arc<Account>,
    serial: u64,
    bytes: usize,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Account {
    fn share(self: Arc<Self>, len: usize) -> Result<Share> {
        let (mut usage, bytes) = (locked(&self.usage), len + BSEND_OVERHEAD);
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
        Ok(Share { account: self, serial, bytes })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut usage = locked(&self.account.usage);
        usage.bytes -= self.bytes;
        usage.in_transit.remove(&self.serial);
    }
}

impl Runtime {
    /// Attaches a buffer to `comm`, or to the process.
    pub fn attach_buffer(&self, comm: Option<&Comm>, buffer: SendBuffer) -> Result<()> {
        let mut accounts = locked(&self.send_buffers().0);
        if accounts.contains_key(&comm.map(Comm::context)) {
            return Err(Error::new(
                ErrorKind::Buffer,
                "a buffer is attached already: detach it first",
            ));
        }
        accounts
            .insert(comm.map(Comm::context), Arc::new(Account { buffer, usage: Mutex::default() }));
        Ok(())
    }

    /// Waits until the buffer's messages have left, and detaches it. `None` if there is none.
    pub fn detach_buffer(&self, comm: Option<&Comm>) -> Option<SendBuffer> {
        let _ = self.wait_in("MPI_Buffer_detach", self.flush_buffer(comm));
        locked(&self.send_buffers().0)
            .remove(&comm.map(Comm::context))
            .map(|account| account.buffer)
    }

    /// A request that completes when the messages that are now in the buffer have left.
    pub fn flush_buffer(&self, comm: Option<&Comm>) -> Request {
        let account = locked(&self.send_buffers().0).get(&comm.map(Comm::context)).cloned();
        let Some(account) = account else { return Request::SENT };
        let next = locked(&account.usage).next_serial;
        self.add_chore(Kind::Condition(Box::new(move || {
            locked(&account.usage).in_transit.first().is_none_or(|&oldest| oldest >= next)
        })))
    }
}

impl Comm {
    /// # Safety
    /// The source is readable.
    #[inline(never)]
    pub(super) unsafe fn send_copy(&self, to: Rank, label: Label, source: Source) -> Result<()> {
        let runtime = self.runtime();
        let account = {
            let accounts = locked(&runtime.send_buffers().0);
            accounts.get(&Some(self.context())).or(accounts.get(&None)).cloned()
        };
        let account = account.ok_or_else(|| {
            Error::new(ErrorKind::Buffer, "a buffered send needs a buffer: attach one first")
        })?;
        let share = account.clone().share(source.len()).or_else(|_| {
            runtime.progress();
            account.share(source.len())
        })?;
        // SAFETY: the caller's promise.
        let copy = unsafe { Packed::new(source) }?;
        let owner = runtime.clone();
        let send = async move {
            let _share = share;
            // SAFETY: the copy outlives the transfer.
            unsafe { owner.post_send(to, label, copy.buffer().source()) }.await.map(drop)
        };
        // SAFETY: all that the future holds is `Send`.
        runtime.free(unsafe { runtime.spawn("MPI_Bsend", self.context(), send) })
    }
}
