//! The transport trait.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use crate::{Fault, Rank, RawBytes, RawBytesMut, Refusal};

/// The sizes at which a transport works best. They are the same on every rank.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The longest frame, header included. At least [`Limits::MIN_FRAME`].
    pub max_frame: usize,
    /// The longest message that is sent, in one frame or several, without waiting for its receive.
    pub eager: usize,
    /// The shortest transfer for which [`Transport::put`] beats frames, if there is one.
    pub put_from: Option<usize>,
    /// Whether a poll that finds nothing costs a system call, and so should not slow other
    /// transports' polling.
    pub poll_is_costly: bool,
}

impl Limits {
    /// Every transport carries frames of this length.
    pub const MIN_FRAME: usize = 128;
}

/// The start of a frame, from which a [`Receiver`] can tell where the rest belongs.
/// Senders initialise these bytes of every frame that is longer.
pub type FrameHead = [u8; 24];

/// Where a [`Receiver`] wants the rest of a frame.
#[derive(Debug)]
pub struct Landing(*mut u8);

// SAFETY: whoever made it gave up the memory, so any thread may write there.
unsafe impl Send for Landing {}

impl Landing {
    /// Names the memory at `start`.
    ///
    /// # Safety
    /// As many bytes as [`Receiver::place`] was asked about stay writable, and nothing else uses
    /// them, until [`Receiver::landed`], a fault from the transport, or its end.
    pub unsafe fn new(start: *mut u8) -> Self {
        Self(start)
    }

    /// The first byte's address.
    pub fn start(&self) -> *mut u8 {
        self.0
    }
}

/// Whether a [`Receiver`] wants more from this poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Deliver what else there is.
    Continue,
    /// Someone is waiting for what just arrived: return soon. This is a hint.
    Pause,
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

/// Takes what a poll finds.
pub trait Receiver {
    /// Lends one frame for the length of this call, so no buffer ever waits on the application.
    fn frame(&mut self, from: Rank, frame: RawBytes<'_>) -> Flow;

    /// The source of the [`Put`] with this token is no longer needed.
    fn put_done(&mut self, token: u64);

    /// Offers to write the `len` bytes that follow `head` straight to where they belong, which
    /// saves a copy. A transport may ask this once about any frame, when all earlier ones from that
    /// peer have been delivered.
    ///
    /// After `None`, the whole frame comes through [`frame`](Self::frame), perhaps in a later poll.
    /// Otherwise [`landed`](Self::landed) takes the place of that call. Either way no other frame
    /// of that peer comes between, except a [`Put`]'s notice, though other peers' frames may.
    fn place(&mut self, from: Rank, head: &FrameHead, len: usize) -> Option<Landing> {
        let _ = (from, head, len);
        None
    }

    /// All the bytes that [`place`](Self::place) accepted, given the same arguments, are there.
    fn landed(&mut self, from: Rank, head: &FrameHead, len: usize) -> Flow {
        let _ = (from, head, len);
        Flow::Continue
    }
}

/// Names a window to the one peer that may write it. Only the transport knows what the words mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowKey(pub [u64; 2]);

/// A direct transfer that fills a peer's window.
#[derive(Clone, Copy, Debug)]
pub struct Put<'a> {
    /// The window, as the peer's [`Transport::expose`] named it.
    pub window: WindowKey,
    /// The data's address.
    pub source: *const u8,
    /// The data's length, which is also the window's. Never 0; may exceed 4 GiB.
    pub len: usize,
    /// A frame of at most 32 bytes that the peer receives once all the data has landed. It may
    /// overtake, or be overtaken by, other frames.
    pub notice: &'a [u8],
    /// Passed to [`Receiver::put_done`].
    pub token: u64,
}

/// A long message whose data the receiver could [`get`](Transport::get).
#[derive(Clone, Copy, Debug)]
pub struct Fetch {
    /// Its address in the sender's memory.
    pub source: u64,
    /// Its address in this rank's.
    pub target: usize,
    /// Its length.
    pub len: usize,
    /// Whether long sends of this rank are under way meanwhile.
    pub is_exchange: bool,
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
/// - No bytes from a peer or a stranger cause a panic. A lost peer is a [`Fault`] that names it.
pub trait Transport: Send {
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

    /// Sends `header` and then `payload` as one frame, for data that needs no packing.
    #[inline]
    fn send(&mut self, peer: Rank, header: &[u8], payload: RawBytes<'_>) -> Result<Taken, Refusal> {
        let mut frame = self.reserve(peer, header.len() + payload.len())?;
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

    /// Does a bounded amount of pending work, and says whether anything moved.
    fn poll(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault>;

    /// Whether every frame taken for `peer` is now [`Taken::Gone`].
    fn is_flushed(&self, peer: Rank) -> bool {
        let _ = peer;
        true
    }

    /// Lets `peer` write `len` bytes at `start`, or declines, and the data then comes in frames.
    ///
    /// # Safety
    /// The bytes stay writable, and nothing else uses them, until [`withdraw`](Self::withdraw) or
    /// the transport's end.
    unsafe fn expose(&mut self, peer: Rank, start: *mut u8, len: usize) -> Option<WindowKey> {
        let _ = (peer, start, len);
        None
    }

    /// Closes a window that has been filled, or that the peer has declined to fill.
    fn withdraw(&mut self, window: WindowKey) {
        let _ = window;
    }

    /// Starts a direct transfer, or returns `false` to decline, and the data then goes in frames.
    ///
    /// # Safety
    /// The source stays readable and unchanged until [`Receiver::put_done`] or the transport's end.
    /// The window is open, and of this length.
    unsafe fn put(&mut self, peer: Rank, put: Put<'_>) -> Result<bool, Refusal> {
        let _ = (peer, put);
        Ok(false)
    }

    /// Whether frames arrive in plain memory, so that there are [`linger`](Self::linger),
    /// [`peek`](Self::peek) and [`pass`](Self::pass), and never a [`Taken::Buffered`].
    fn is_memory(&self) -> bool {
        false
    }

    /// Spins for up to about a microsecond, until a poll would find a frame. Says whether it did spin.
    fn linger(&mut self) -> bool {
        false
    }

    /// Lends the next frame from `peer`, if it is at hand, after lingering if `may_linger`.
    fn peek(&mut self, peer: Rank, may_linger: bool) -> Option<RawBytes<'_>> {
        let _ = (peer, may_linger);
        None
    }

    /// Counts the frame that was just peeked at as delivered. Otherwise it stays for a poll.
    fn pass(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether peers may [`get`](Self::get) from this rank, and so should be told where its data is.
    fn has_get(&self) -> bool {
        false
    }

    /// How many bytes at the end of a message this rank should [`get`](Self::get), while `peer` puts
    /// the rest, if any. After `None` it comes in frames. [`fetched`](Self::fetched) follows.
    ///
    /// A transport that gives a share never answers [`Taken::Buffered`], and reports each
    /// [`put_done`](Receiver::put_done) before any frame that answers that put's notice.
    fn share_to_get(&mut self, peer: Rank, fetch: Fetch) -> Option<usize> {
        let _ = (peer, fetch);
        None
    }

    /// Hears that all of a message that it was [asked about](Self::share_to_get) has come.
    fn fetched(&mut self, peer: Rank) {
        let _ = peer;
    }

    /// Fills `room` from the address `source` in the memory of `peer`, and says whether it could.
    fn get(&mut self, peer: Rank, source: u64, room: RawBytesMut<'_>) -> bool {
        let _ = (peer, source, room);
        false
    }

    /// Hears that the library has allocated this memory for messages, and will say before it frees
    /// it, so whatever was done to prepare it for transfers stays valid.
    fn adopt(&mut self, start: *mut u8, len: usize) {
        let _ = (start, len);
    }

    /// Hears that adopted memory, which no transfer is using, is about to be freed.
    fn disown(&mut self, start: *mut u8) {
        let _ = start;
    }

    /// The descriptor to sleep on, which never changes. A simulated transport has none.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;

    /// Asks to be woken for new frames, room and faults, and then checks that none is already
    /// there. [`disarm`](Self::disarm) follows before any other call, whatever the answer.
    fn arm(&mut self) -> Result<Armed, Fault>;

    /// Ends what [`arm`](Self::arm) began, and consumes any wake-up.
    fn disarm(&mut self);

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
}
