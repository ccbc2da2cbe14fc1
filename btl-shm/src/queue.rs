//! A bounded queue of frames with one consumer, and one producer or many.
//!
//! Each frame takes one *slot*, a cache line that ends up holding its ready mark, and the frame too
//! if it is short. A longer frame also takes the next bytes of a circular data area. Neither side
//! reads the other's position for each frame: the consumer watches the next slot's mark, and
//! publishes how far it has got only now and then.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{Area, AtomicU32, AtomicU64, Shared};

pub(crate) const LINE: usize = 64;
/// The longest frame that lies in its slot.
pub(crate) const INLINE: usize = 56;
/// Where a frame starts in its first line of data, so that what follows a 24-byte header is aligned.
pub(crate) const SKEW: usize = 40;
const LEN_BITS: u32 = 20;
/// The number of senders that a slot can tell apart.
pub(crate) const SENDERS: usize = 1 << (32 - LEN_BITS);

#[repr(C, align(64))]
pub(crate) struct Slot {
    /// One more than the position of the frame that was last completed here.
    pub(crate) mark: AtomicU32,
    /// The sender and the length.
    pub(crate) sender_and_len: Shared<u32>,
    pub(crate) bytes: Shared<[MaybeUninit<u8>; INLINE]>,
}

/// A [`Position`] on a pair of cache lines of its own, since prefetchers fetch lines in pairs.
#[repr(C, align(128))]
pub(crate) struct Cursor(pub(crate) AtomicU64);

#[repr(C)]
pub(crate) struct Cursors {
    /// All before this has been consumed.
    pub(crate) head: Cursor,
    /// All before this has been reserved. A lone producer keeps its own instead.
    pub(crate) tail: Cursor,
}

/// The slots and bytes that have gone through a queue, each modulo 2^32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position {
    slot: u32,
    byte: u32,
}

impl Position {
    #[inline(always)]
    fn pack(self) -> u64 {
        u64::from(self.slot) | u64::from(self.byte) << 32
    }

    #[inline(always)]
    fn unpack(word: u64) -> Self {
        Self { slot: word as u32, byte: (word >> 32) as u32 }
    }
}

/// What a frame counts for, as traffic that earns a ring.
pub(crate) fn weight(len: usize) -> u32 {
    1 + len as u32 / 4096
}

/// A view of a queue. The numbers of slots and of data bytes are powers of two.
#[derive(Clone, Copy)]
pub(crate) struct Queue<'a> {
    pub(crate) cursors: &'a Cursors,
    pub(crate) slots: &'a [Slot],
    pub(crate) data: Area,
    pub(crate) data_len: u32,
    /// The front of the data, at whose end frames of less than a sixteenth of it wrap round. So
    /// light traffic touches few pages.
    pub(crate) front_len: u32,
}

/// Room for one frame, which the consumer will not pass until it is committed.
#[must_use]
pub(crate) struct Reservation<'a> {
    slot: &'a Slot,
    /// The position of the slot after this one.
    pub(crate) mark: u32,
    sender_and_len: u32,
    /// Where to write the frame.
    pub(crate) start: *mut u8,
}

/// There is no room, and will be none while the head stays here.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Full(pub(crate) Position);

impl Reservation<'_> {
    #[inline(always)]
    pub(crate) fn commit(self) {
        // SAFETY: the slot is this reservation's alone until its mark is set.
        unsafe { self.slot.sender_and_len.for_writing().write(self.sender_and_len) };
        // Acquired by `Consumer::peek`.
        self.slot.mark.store(self.mark, Release);
    }
}

impl<'a> Queue<'a> {
    /// The longest frame for a data area of this length. Two of them, one wasted at the area's end,
    /// fit beside what the consumer may hold back, so an empty queue never seems full.
    pub(crate) const fn longest_frame(data_len: usize) -> usize {
        data_len / 8 * 3 - LINE
    }

    /// How far the consumer has said that it has got.
    #[inline]
    pub(crate) fn head(&self) -> Position {
        // Acquires `Consumer::publish`, after which the consumer no longer reads what is before it.
        Position::unpack(self.cursors.head.0.load(Acquire))
    }

    /// Reserves as one of many producers.
    #[inline]
    pub(crate) fn reserve(&self, sender: usize, len: usize) -> Result<Reservation<'a>, Full> {
        // The head first, so that the tail is not behind it.
        let head = self.head();
        let mut tail = self.cursors.tail.0.load(Relaxed);
        loop {
            let at = Position::unpack(tail);
            let (offset, next) = self.place(at, len);
            if !self.fits(head, next) {
                return Err(Full(head));
            }
            match self.cursors.tail.0.compare_exchange(tail, next.pack(), Relaxed, Relaxed) {
                Ok(_) => return Ok(self.reservation(at, offset, sender, len)),
                Err(now) => tail = now,
            }
        }
    }

    /// Refuses a producer whose last frame, which ended at slot `previous`, is still in a queue that
    /// is mostly full. The rest is kept for those with no frame there, whom a flood would starve.
    #[inline]
    pub(crate) fn check_share(&self, previous: u32) -> Result<(), Full> {
        let head = self.head();
        let tail = Position::unpack(self.cursors.tail.0.load(Relaxed));
        let slots = tail.slot.wrapping_sub(head.slot);
        let is_mostly_full = slots as usize >= self.slots.len() / 4 * 3
            || tail.byte.wrapping_sub(head.byte) >= self.data_len / 2;
        let has_a_frame = (1..=slots).contains(&previous.wrapping_sub(head.slot));
        if is_mostly_full && has_a_frame { Err(Full(head)) } else { Ok(()) }
    }

    /// Where in the data area the frame at `at` lies, if it is long, and where the next one is.
    #[inline(always)]
    fn place(&self, at: Position, len: usize) -> (usize, Position) {
        let slot = at.slot.wrapping_add(1);
        if len <= INLINE {
            return (0, Position { slot, ..at });
        }
        let needed = (SKEW + len).next_multiple_of(LINE) as u32;
        let offset = at.byte & (self.data_len - 1);
        let wrap_at = if needed < self.front_len / 16 { self.front_len } else { self.data_len };
        let (offset, skipped) =
            if offset + needed <= wrap_at { (offset, 0) } else { (0, self.data_len - offset) };
        (offset as usize + SKEW, Position { slot, byte: at.byte.wrapping_add(skipped + needed) })
    }

    #[inline(always)]
    fn fits(&self, head: Position, next: Position) -> bool {
        next.slot.wrapping_sub(head.slot) as usize <= self.slots.len()
            && next.byte.wrapping_sub(head.byte) <= self.data_len
    }

    #[inline(always)]
    fn slot(&self, position: u32) -> &'a Slot {
        // SAFETY: there are slots, and the mask is one less than their number.
        unsafe { self.slots.get_unchecked(position as usize & (self.slots.len() - 1)) }
    }

    #[inline(always)]
    fn reservation(
        &self,
        at: Position,
        offset: usize,
        sender: usize,
        len: usize,
    ) -> Reservation<'a> {
        let slot = self.slot(at.slot);
        let start = if len <= INLINE {
            slot.bytes.for_writing().cast()
        } else {
            self.data.for_writing(offset, len)
        };
        let sender_and_len = (sender as u32) << LEN_BITS | len as u32;
        Reservation { slot, mark: at.slot.wrapping_add(1), sender_and_len, start }
    }
}

/// The only producer of a queue.
pub(crate) struct Producer<'a> {
    pub(crate) queue: Queue<'a>,
    pub(crate) tail: Position,
    head: Position,
}

impl<'a> Producer<'a> {
    /// Takes over a queue that is empty, and whose consumer has published so.
    pub(crate) fn new(queue: Queue<'a>) -> Self {
        let head = queue.head();
        Self { queue, tail: head, head }
    }

    /// `len` is at most [`Queue::longest_frame`].
    #[inline(always)]
    pub(crate) fn reserve(&mut self, sender: usize, len: usize) -> Result<Reservation<'a>, Full> {
        let (offset, next) = self.queue.place(self.tail, len);
        if !self.queue.fits(self.head, next) {
            self.head = self.queue.head();
            if !self.queue.fits(self.head, next) {
                return Err(Full(self.head));
            }
        }
        let at = std::mem::replace(&mut self.tail, next);
        Ok(self.queue.reservation(at, offset, sender, len))
    }

    /// The slot that will be written after `frames` more frames.
    #[inline(always)]
    pub(crate) fn slot_ahead(&self, frames: u32) -> &'a Slot {
        self.queue.slot(self.tail.slot.wrapping_add(frames))
    }
}

/// A frame that is still in its queue.
pub(crate) struct Arrival {
    pub(crate) sender: usize,
    pub(crate) start: *const u8,
    pub(crate) len: usize,
    next: Position,
}

/// The only consumer of a queue.
pub(crate) struct Consumer<'a> {
    queue: Queue<'a>,
    /// The slot at `head`.
    watched: &'a Slot,
    head: Position,
    published: Position,
}

impl<'a> Consumer<'a> {
    /// Starts from where the queue's last consumer published.
    pub(crate) fn new(queue: Queue<'a>) -> Self {
        let head = queue.head();
        Self { queue, watched: queue.slot(head.slot), head, published: head }
    }

    pub(crate) fn head(&self) -> Position {
        self.head
    }

    #[inline(always)]
    pub(crate) fn is_ready(&self) -> bool {
        // Acquires `Reservation::commit`.
        self.watched.mark.load(Acquire) == self.head.slot.wrapping_add(1)
    }

    /// The slot that will be read after `frames` more frames.
    #[inline(always)]
    pub(crate) fn slot_ahead(&self, frames: u32) -> &'a Slot {
        self.queue.slot(self.head.slot.wrapping_add(frames))
    }

    /// Spins until there is a frame, for at most `spins` checks.
    #[inline(always)]
    pub(crate) fn await_frame(&self, spins: u32) {
        let (watched, mark) = (self.watched, self.head.slot.wrapping_add(1));
        for _ in 0..spins {
            if watched.mark.load(Relaxed) == mark {
                break;
            }
            std::hint::spin_loop();
        }
    }

    /// The next frame. One whose length is impossible is given as empty.
    #[inline(always)]
    pub(crate) fn peek(&self) -> Option<Arrival> {
        if !self.is_ready() {
            return None;
        }
        // SAFETY: the mark says that the slot has been written, and no producer reuses it yet.
        let sender_and_len = unsafe { self.watched.sender_and_len.for_reading().read() };
        let (sender, len) =
            ((sender_and_len >> LEN_BITS) as usize, (sender_and_len % (1 << LEN_BITS)) as usize);
        let inline = |len| {
            let start = self.watched.bytes.for_reading().cast();
            Arrival { sender, start, len, next: self.queue.place(self.head, 0).1 }
        };
        Some(match len {
            ..=INLINE => inline(len),
            _ if len > Queue::longest_frame(self.queue.data_len as usize) => inline(0),
            _ => {
                let (offset, next) = self.queue.place(self.head, len);
                Arrival { sender, start: self.queue.data.for_reading(offset, len), len, next }
            }
        })
    }

    /// Releases the frame, and says whether producers have been given room.
    #[inline(always)]
    pub(crate) fn release(&mut self, frame: Arrival) -> bool {
        self.head = frame.next;
        self.watched = self.queue.slot(self.head.slot);
        let is_due = self.head.slot.wrapping_sub(self.published.slot) as usize
            >= self.queue.slots.len() / 4
            || self.head.byte.wrapping_sub(self.published.byte) >= self.queue.front_len / 8;
        if is_due {
            self.publish();
        }
        is_due
    }

    #[inline]
    pub(crate) fn publish(&mut self) {
        self.published = self.head;
        self.queue.cursors.head.0.store(self.head.pack(), Release);
    }
}
