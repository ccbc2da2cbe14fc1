//! A transport from another crate, whose panics end the process.

use std::any::Any;
use std::os::fd::BorrowedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::bytes::{RawBytes, RawBytesMut};
use crate::fault::{Fault, Refusal};
use crate::owned::OwnedTransport;
use crate::rank::Rank;
use crate::receiver::Receiver;
use crate::remote::{Access, Get, GetStatus, Put, RemoteKey, Rendezvous};
use crate::transport::{Armed, InMemory, Limits, OneSided, Registration, Taken, Transport};

/// Passes every call on, and aborts if one panics. Unwinding through the engine would give buffers
/// back to the program while operations still name them.
pub struct Foreign {
    inner: OwnedTransport,
    has_get: bool,
}

impl Foreign {
    /// Wraps `transport`, and keeps its capabilities.
    pub fn new(transport: Box<dyn Transport>) -> Self {
        let mut inner = OwnedTransport::new(transport);
        Self { has_get: inner.one_sided().is_some_and(|it| it.has_get()), inner }
    }

    /// Whether any of `transports` is one.
    pub fn is_among(transports: &[Box<dyn Transport>]) -> bool {
        transports.iter().any(|it| <dyn Any>::is::<Self>(&**it))
    }

    fn as_in_memory(&mut self) -> &mut dyn InMemory {
        self.inner.in_memory().expect("a transport keeps its capabilities")
    }

    fn as_one_sided(&mut self) -> &mut dyn OneSided {
        self.inner.one_sided().expect("a transport keeps its capabilities")
    }

    fn as_registration(&mut self) -> &mut dyn Registration {
        self.inner.registration().expect("a transport keeps its capabilities")
    }
}

fn or_abort<T>(call: impl FnOnce() -> T) -> T {
    // The panic hook has printed the message.
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| std::process::abort())
}

impl Transport for Foreign {
    fn name(&self) -> &'static str {
        or_abort(|| self.inner.name())
    }

    fn limits(&self) -> Limits {
        or_abort(|| self.inner.limits())
    }

    fn reaches(&mut self, peer: Rank) -> Result<bool, Fault> {
        or_abort(|| self.inner.reaches(peer))
    }

    fn reserve(&mut self, peer: Rank, len: usize) -> Result<RawBytesMut<'_>, Refusal> {
        or_abort(|| self.inner.reserve(peer, len))
    }

    fn commit(&mut self, peer: Rank) -> Result<Taken, Fault> {
        or_abort(|| self.inner.commit(peer))
    }

    fn poll(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        or_abort(|| self.inner.poll(receiver))
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        or_abort(|| self.inner.descriptor())
    }

    fn arm(&mut self) -> Result<Armed, Fault> {
        or_abort(|| self.inner.arm())
    }

    fn disarm(&mut self) {
        or_abort(|| self.inner.disarm());
    }

    fn send(&mut self, peer: Rank, header: &[u8], payload: RawBytes<'_>) -> Result<Taken, Refusal> {
        or_abort(|| self.inner.send(peer, header, payload))
    }

    unsafe fn lend(
        &mut self,
        peer: Rank,
        header: &[u8],
        payload: RawBytes<'_>,
    ) -> Result<Taken, Refusal> {
        // SAFETY: the caller's promise.
        or_abort(|| unsafe { self.inner.lend(peer, header, payload) })
    }

    fn is_flushed(&self, peer: Rank) -> bool {
        or_abort(|| self.inner.is_flushed(peer))
    }

    fn close(&mut self) -> Result<bool, Fault> {
        or_abort(|| self.inner.close())
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        or_abort(|| self.inner.counters())
    }

    fn own_threads(&self) -> usize {
        or_abort(|| self.inner.own_threads())
    }

    fn in_memory(&mut self) -> Option<&mut dyn InMemory> {
        self.inner.in_memory().is_some().then_some(self)
    }

    fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        or_abort(|| self.inner.one_sided().is_some()).then_some(self)
    }

    fn registration(&mut self) -> Option<&mut dyn Registration> {
        or_abort(|| self.inner.registration().is_some()).then_some(self)
    }
}

impl InMemory for Foreign {
    fn linger(&mut self) {
        or_abort(|| self.as_in_memory().linger());
    }

    fn prefetch(&mut self) {
        or_abort(|| self.as_in_memory().prefetch());
    }

    fn peek(&mut self, peer: Rank, may_linger: bool) -> Option<&[u8]> {
        or_abort(|| self.as_in_memory().peek(peer, may_linger))
    }

    fn consume(&mut self) -> Result<(), Fault> {
        or_abort(|| self.as_in_memory().consume())
    }
}

// SAFETY: every call goes unchanged to a transport that makes the same promises, or aborts.
unsafe impl OneSided for Foreign {
    unsafe fn expose(
        &mut self,
        peer: Rank,
        start: *mut u8,
        len: usize,
        access: Access,
    ) -> Option<RemoteKey> {
        // SAFETY: the caller's promise.
        or_abort(|| unsafe { self.as_one_sided().expose(peer, start, len, access) })
    }

    fn revoke(&mut self, key: RemoteKey) {
        or_abort(|| self.as_one_sided().revoke(key));
    }

    unsafe fn put(&mut self, peer: Rank, put: Put<'_>) -> Result<bool, Refusal> {
        // SAFETY: the caller's promise.
        or_abort(|| unsafe { self.as_one_sided().put(peer, put) })
    }

    fn has_get(&self) -> bool {
        self.has_get
    }

    unsafe fn get(&mut self, peer: Rank, get: Get) -> Result<GetStatus, Fault> {
        // SAFETY: the caller's promise.
        or_abort(|| unsafe { self.as_one_sided().get(peer, get) })
    }

    fn share_to_get(&mut self, peer: Rank, rendezvous: Rendezvous) -> Option<usize> {
        or_abort(|| self.as_one_sided().share_to_get(peer, rendezvous))
    }

    fn rendezvous_ended(&mut self, peer: Rank) {
        or_abort(|| self.as_one_sided().rendezvous_ended(peer));
    }

    fn send_fin(&mut self, peer: Rank, frame: &[u8]) -> Result<Taken, Refusal> {
        or_abort(|| self.as_one_sided().send_fin(peer, frame))
    }

    fn sleep_through_fins(&mut self) {
        or_abort(|| self.as_one_sided().sleep_through_fins());
    }
}

impl Registration for Foreign {
    unsafe fn adopt(&mut self, start: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        or_abort(|| unsafe { self.as_registration().adopt(start, len) });
    }

    fn disown(&mut self, start: *mut u8) {
        or_abort(|| self.as_registration().disown(start));
    }
}
