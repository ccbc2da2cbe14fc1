//! Sends.

use oxmpi_base::Result;
use oxmpi_pml::Id;
use oxmpi_progress::{Buffer, Request};

use super::address::Address;
use crate::Comm;

/// When a send may end. A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// When its data has been taken.
    Standard,
    /// Not before a receive has matched it.
    Synchronous,
    /// At once, by way of the attached buffer.
    Buffered,
}

impl Comm {
    /// Sends `data`.
    ///
    /// # Safety
    /// The data is readable.
    #[inline(always)]
    pub unsafe fn send(&self, data: Buffer<'_>, to: Address, mode: Mode) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if mode == Mode::Standard && data.run().is_some_and(|run| self.try_send(run, to)) {
                return Ok(());
            }
            self.send_slow(data, to, mode)
        }
    }

    #[inline(never)]
    unsafe fn send_slow(&self, data: Buffer<'_>, to: Address, mode: Mode) -> Result<()> {
        // SAFETY: the caller's promise, and the send ends before this returns.
        if let Some(id) = unsafe { self.start_send(data, to, mode) }? {
            self.finish_send(if mode == Mode::Synchronous { "MPI_Ssend" } else { "MPI_Send" }, id);
        }
        Ok(())
    }

    /// Starts a send of `data`.
    ///
    /// # Safety
    /// The data stays readable and unchanged until the send ends.
    #[inline(always)]
    pub unsafe fn isend(&self, data: Buffer<'_>, to: Address, mode: Mode) -> Result<Request> {
        let run = data.run().filter(|_| mode == Mode::Standard);
        // SAFETY: the caller's promise.
        unsafe {
            match run.and_then(|run| self.try_isend(run, to)) {
                Some(started) => started,
                None => self.isend_slow(data, to, mode),
            }
        }
    }

    #[inline(never)]
    unsafe fn isend_slow(&self, data: Buffer<'_>, to: Address, mode: Mode) -> Result<Request> {
        // SAFETY: the caller's promise, and the request keeps the datatype.
        match unsafe { self.start_send(data, to, mode) }? {
            None => Ok(Request::SENT),
            Some(id) => self.progress().request(id, self.origin(to.peer), data.keep_alive()),
        }
    }

    /// `None` if the send has ended.
    #[inline(always)]
    unsafe fn start_send(&self, data: Buffer<'_>, to: Address, mode: Mode) -> Result<Option<Id>> {
        let Some((rank, label)) = self.destination(to)? else { return Ok(None) };
        let source = data.source();
        // SAFETY: the caller's promise.
        unsafe {
            let mode = match mode {
                Mode::Standard => oxmpi_pml::Mode::Standard,
                Mode::Synchronous => oxmpi_pml::Mode::Synchronous,
                Mode::Buffered => return self.send_buffered(rank, label, source).map(|()| None),
            };
            Ok(self.progress().send(rank, label, source, mode))
        }
    }

    #[inline(never)]
    pub(super) fn finish_send(&self, call: &'static str, id: Id) {
        self.progress().finish(call, id);
    }
}
