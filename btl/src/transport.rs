//! The trait that every transport implements, and the capabilities that one may add.

use std::any::Any;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use crate::bytes::{RawBytes, RawBytesMut};
use crate::fault::{Fault, Refusal};
use crate::rank::Rank;
use crate::receiver::Receiver;
use crate::remote::{Access, Get, GetStatus, Put, RemoteKey, Rendezvous};

/// The sizes at which a transport works best. They are the same on every rank.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The longest frame, header included. At least [`Limits::MIN_FRAME`].
    pub max_frame: usize,
    /// The longest message that is sent, in one frame or several, without waiting for its receive.
    pub eager: usize,
    /// The shortest transfer for which [`OneSided`] access beats frames, if there is one.
    pub put_from: Option<usize>,
    /// Whether a poll that finds nothing costs a system call, and so should not slow other
    /// transports' polling.
    pub poll_is_costly: bool,
}

impl Limits {
    /// Every transport carries frames of this length.
    pub const MIN_FRAME: usize = 128;
}

/// What became of a frame that a transport took.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taken {
    /// It arrives even if this rank makes no further call.
    Gone,
    /// It needs polls until [`Transport::is_flushed`]. Its send is not reported complete before
    /// then, or a rank that went on to compute would hold the message back.
    Buffered,
}

/// What a transport says when asked whether its owner may sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Armed {
    /// No: poll again.
    Ready,
    /// Yes, until its descriptor is readable.
    Idle,
    /// Yes, but no longer than this.
    IdleFor(Duration),
}

/// Ordered, reliable frames to each peer that it reaches, without ever blocking.
///
/// - Frames hold from 1 to [`Limits::max_frame`] bytes. A rank never sends to itself.
/// - After [`Refusal::Busy`] or [`Taken::Buffered`], when there may be room, a poll says that
///   something moved and an armed descriptor becomes readable.
/// - One peer's frames never keep another's from being delivered.
/// - No bytes from a peer or a stranger cause a panic. A lost peer is a [`Fault`] that names it.
///
/// Unsafe code relies on none of this. A transport that breaks it can fail or stall its job, or
/// deliver wrong bytes, but cannot reach memory that it was not lent.
///
/// A transport offers a capability by implementing its trait, and returning `Some(self)` from the
/// method of that name. Any other object is ignored, so a wrapper, which can change frames, cannot
/// pass on the capabilities of what it wraps.
pub trait Transport: Any + Send {
    /// The name by which `OXMPI_BTL` and the [`Directory`](crate::Directory) know it.
    fn name(&self) -> &'static str;

    /// Its sizes, which never change.
    fn limits(&self) -> Limits;

    /// Whether it can carry frames to `peer`, who gives the same answer about this rank.
    fn reaches(&mut self, peer: Rank) -> Result<bool, Fault>;

    /// Makes room for a frame of exactly `len` bytes. The caller fills it, and then calls
    /// [`commit`](Self::commit) before anything else.
    fn reserve(&mut self, peer: Rank, len: usize) -> Result<RawBytesMut<'_>, Refusal>;

    /// Sends the frame that was just reserved. It is never held back to be sent with others.
    fn commit(&mut self, peer: Rank) -> Result<Taken, Fault>;

    /// Does a bounded amount of pending work, and says whether anything moved.
    fn poll(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault>;

    /// The descriptor to sleep on, which never changes. A simulated transport has none.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;

    /// Asks to be woken for new frames, room and faults, and then checks that none is already
    /// there. [`disarm`](Self::disarm) follows before any other call, whatever the answer.
    fn arm(&mut self) -> Result<Armed, Fault>;

    /// Ends what [`arm`](Self::arm) began, and consumes any wake-up.
    fn disarm(&mut self);

    /// Sends `header` and then `payload` as one frame, for data that needs no packing.
    #[inline]
    fn send(&mut self, peer: Rank, header: &[u8], payload: RawBytes<'_>) -> Result<Taken, Refusal> {
        let len = header.len() + payload.len();
        let mut frame = self.reserve(peer, len)?;
        if frame.len() != len {
            return Err(Fault::wrong_reservation(self.name(), len).into());
        }
        frame.put(header.into());
        frame.put(payload);
        Ok(self.commit(peer)?)
    }

    /// As [`send`](Self::send), but what cannot go at once may stay borrowed instead of copied.
    ///
    /// # Safety
    /// After [`Taken::Buffered`], `payload` stays readable and unchanged until
    /// [`is_flushed`](Self::is_flushed) for `peer`, a fault from the transport, or its end.
    #[inline]
    unsafe fn lend(
        &mut self,
        peer: Rank,
        header: &[u8],
        payload: RawBytes<'_>,
    ) -> Result<Taken, Refusal> {
        self.send(peer, header, payload)
    }

    /// As [`lend`](Self::lend), for the message of a nonblocking send. If it is one of a burst, it may be
    /// held until the next poll, but for no more than about 100 µs.
    ///
    /// # Safety
    /// As for `lend`.
    #[inline]
    unsafe fn lend_or_hold(
        &mut self,
        peer: Rank,
        header: &[u8],
        payload: RawBytes<'_>,
    ) -> Result<Taken, Refusal> {
        // SAFETY: the caller's promise.
        unsafe { self.lend(peer, header, payload) }
    }

    /// Whether every frame taken for `peer` is now [`Taken::Gone`].
    fn is_flushed(&self, peer: Rank) -> bool {
        let _ = peer;
        true
    }

    /// Starts or continues an orderly end, and says whether it is complete. Until it is, the caller
    /// polls, sleeps and asks again, but sends nothing. All frames that were taken are delivered to
    /// peers that still poll, and peers do not take this rank's exit for a fault.
    fn close(&mut self) -> Result<bool, Fault> {
        Ok(true)
    }

    /// Named counts of what it has done, for statistics and tests.
    fn counters(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }

    /// The threads that it has started. They never send, so deadlock diagnosis discounts them.
    fn own_threads(&self) -> usize {
        0
    }

    /// Itself, if its frames arrive in plain memory.
    fn in_memory(&mut self) -> Option<&mut dyn InMemory> {
        None
    }

    /// Itself, if it can reach its peers' memory.
    fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        None
    }

    /// Itself, if it prepares memory for transfers.
    fn registration(&mut self) -> Option<&mut dyn Registration> {
        None
    }
}

/// Frames arrive in plain memory, where a receive can watch for its own. Such a transport never
/// answers [`Taken::Buffered`].
pub trait InMemory: Transport {
    /// Spins for up to about a microsecond, until a poll would find a frame.
    fn linger(&mut self);

    /// Whether a poll is sure to do nothing. It lets a program that tests in a loop skip that.
    fn is_idle(&self) -> bool {
        false
    }

    /// Starts fetching what the next poll will read first, for a caller that has other work until then.
    fn prefetch(&mut self) {}

    /// The peer whose frame the next poll is sure to deliver first, if that is known, after lingering
    /// if `may_linger`.
    fn next_sender(&mut self, may_linger: bool) -> Option<Rank> {
        let _ = may_linger;
        None
    }

    /// Lends the next frame from `peer`, if it is at hand, after lingering if `may_linger`.
    fn peek(&mut self, peer: Rank, may_linger: bool) -> Option<&[u8]>;

    /// Counts the frame that was just peeked at as delivered. Otherwise it stays for a poll.
    fn consume(&mut self) -> Result<(), Fault>;
}

/// Transfers straight between the memory of two ranks. Any of them may be declined, and the data
/// then goes in frames.
///
/// # Safety
/// Remote keys, and word that memory has been filled, travel in frames. So all that this trait and
/// [`Transport`] promise is relied on. In particular, frames arrive unchanged, once, and under their
/// sender's rank; no memory is touched but what a call names, for as long as it allows; no transfer
/// is reported before it has ended; and a poll that delivers anything says that something moved.
pub unsafe trait OneSided: Transport {
    /// Lets `peer` use `len` bytes at `start`, or declines.
    ///
    /// # Safety
    /// Until [`revoke`](Self::revoke) or the transport's end, the bytes stay readable and unchanged
    /// for [`Access::Read`], and writable and otherwise unused for [`Access::Write`].
    unsafe fn expose(
        &mut self,
        peer: Rank,
        start: *mut u8,
        len: usize,
        access: Access,
    ) -> Option<RemoteKey>;

    /// Takes back exposed memory, which the peer is no longer using.
    fn revoke(&mut self, key: RemoteKey);

    /// Starts a put, or returns `false` to decline.
    ///
    /// # Safety
    /// The source stays readable and unchanged until [`Receiver::put_done`] or the transport's end.
    /// The range lies within memory that `peer` has exposed to this rank for writing.
    unsafe fn put(&mut self, peer: Rank, put: Put<'_>) -> Result<bool, Refusal>;

    /// Whether it has [`get`](Self::get), so that the data of long sends should be exposed.
    fn has_get(&self) -> bool {
        false
    }

    /// Makes or starts a get.
    ///
    /// # Safety
    /// The target stays writable, and nothing else uses it, until the get or the transport ends. The
    /// range lies within memory that `peer` has exposed to this rank for reading.
    unsafe fn get(&mut self, peer: Rank, get: Get) -> Result<GetStatus, Fault> {
        let _ = (peer, get);
        Ok(GetStatus::Declined)
    }

    /// How many bytes at the end of a message this rank should [`get`](Self::get), while `peer` puts
    /// the rest, if any. After `None` it comes in frames.
    fn share_to_get(&mut self, peer: Rank, rendezvous: Rendezvous) -> Option<usize> {
        let _ = peer;
        Some(rendezvous.len)
    }

    /// Hears that all of a message that it was [asked about](Self::share_to_get) has come.
    fn rendezvous_ended(&mut self, peer: Rank) {
        let _ = peer;
    }

    /// Sends a FIN: the frame that only tells `peer` that its data has been got.
    fn send_fin(&mut self, peer: Rank, frame: &[u8]) -> Result<Taken, Refusal> {
        self.send(peer, frame, RawBytes::EMPTY)
    }

    /// Lets the sleep that is [armed](Transport::arm) next go on through FINs, since nothing waits
    /// for one. That spares their senders a system call, and this rank's program an interruption.
    fn sleep_through_fins(&mut self) {}
}

/// Memory is registered for transfers, which is worth doing only once where that is safe.
pub trait Registration: Transport {
    /// Hears that the library has allocated this memory for messages, so that its registrations can
    /// be kept.
    ///
    /// # Safety
    /// The same pages stay mapped there until [`disown`](Self::disown) or the transport's end.
    unsafe fn adopt(&mut self, start: *mut u8, len: usize);

    /// Hears that adopted memory, which no transfer is using, is about to be freed.
    fn disown(&mut self, start: *mut u8);
}
