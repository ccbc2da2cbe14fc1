//! The receiving side: polling the shared queue and the rings that are lent.

use std::hint::cold_path;
use std::sync::atomic::Ordering::{Relaxed, Release};

use oxmpi_btl::{Fault, Flow, Rank, Receiver, prefetch};
use oxmpi_tuning::shm::Shm;

use crate::cells::Cells;
use crate::limits::RINGS;
use crate::queue::{Arrival, Consumer, LINE, Position, Queue, weight};
use crate::segment::{Mailbox, Segment};

/// A sender's notice, in an empty frame's slot, that its later frames take another queue, or a
/// receiver's request for that.
#[derive(Clone, Copy)]
pub(crate) enum Switch {
    Borrow(usize),
    Return(usize),
    Recall,
}

impl Switch {
    /// Says whether there was room.
    pub(crate) fn send(self, shared: &Queue<'_>, sender: usize) -> bool {
        let Ok(room) = shared.reserve(sender, 0) else { return false };
        let code = match self {
            Self::Borrow(ring) => ring,
            Self::Return(ring) => RINGS + 1 + ring,
            Self::Recall => RINGS,
        };
        // SAFETY: a short frame's room is the whole of its slot.
        unsafe { room.start.write(code as u8) };
        room.commit();
        true
    }

    fn read(frame: &Arrival) -> Self {
        // SAFETY: a short frame has the whole of its slot, and shared memory is initialised.
        match usize::from(unsafe { frame.start.read() }) {
            ring @ ..RINGS => Self::Borrow(ring),
            RINGS => Self::Recall,
            code => Self::Return(code - RINGS - 1),
        }
    }
}

struct Ring {
    consumer: Consumer<'static>,
    sender: Rank,
    /// The sender's place in the node.
    place: usize,
    index: usize,
    /// Where its head was at the last review.
    reviewed_head: Option<Position>,
}

pub(crate) struct Inbox {
    rings: Vec<Ring>,
    shared: Consumer<'static>,
    mailbox: &'static Mailbox,
    me: usize,
    tuning: Shm,
    pub(crate) cells: Cells,
    /// The frame that was last peeked at, with its ring's place in the list and its cell.
    peeked: Option<(usize, Arrival, Option<u32>)>,
    /// Whether room has been made that sleeping senders have not been told of.
    pub(crate) has_made_room: bool,
    /// The traffic through the shared queue since the last review.
    recent: u32,
    /// The senders whose idle rings are to be recalled, and the receivers who have recalled theirs.
    pub(crate) to_recall: Vec<usize>,
    pub(crate) recalled_by: Vec<usize>,
}

impl Ring {
    /// Delivers and releases its next frame, and says whether that gave the sender room.
    #[inline(always)]
    fn deliver(
        &mut self,
        mut frame: Arrival,
        cells: &mut Cells,
        tuning: &Shm,
        receiver: &mut dyn Receiver,
    ) -> (Flow, bool) {
        let cell = cells.resolve(&mut frame);
        if frame.len > 2 * LINE {
            // So that the data's first lines come along with the header's, instead of after it.
            (0..frame.len.min(tuning.prefetch))
                .step_by(LINE)
                .for_each(|at| prefetch::for_reading(frame.start.wrapping_add(at)));
            if frame.len > tuning.prefetch_next_from {
                prefetch::for_reading(self.consumer.slot_ahead(1));
            }
        }
        let flow = deliver(receiver, self.sender, &frame);
        cells.keep(self.place, cell);
        (flow, self.consumer.release(frame))
    }
}

impl Inbox {
    /// # Safety
    /// `segment` outlives this.
    pub(crate) unsafe fn new(segment: &Segment, me: usize, tuning: Shm) -> Self {
        // SAFETY: the caller's promise.
        let (shared, mailbox, cells) = unsafe {
            (
                segment.queue(me, None),
                &segment.mailboxes()[me],
                segment.cells(me, tuning.cells_per_peer),
            )
        };
        Self {
            rings: Vec::new(),
            shared: Consumer::new(shared),
            mailbox,
            me,
            tuning,
            cells,
            peeked: None,
            has_made_room: false,
            recent: 0,
            to_recall: Vec::new(),
            recalled_by: Vec::new(),
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.is_shared_ready() || self.has_ready_ring()
    }

    #[inline(always)]
    pub(crate) fn has_ready_ring(&self) -> bool {
        for ring in &self.rings {
            if ring.consumer.is_ready() {
                // So that a program that tests in a loop takes no jump.
                cold_path();
                return true;
            }
        }
        false
    }

    #[inline(always)]
    pub(crate) fn is_shared_ready(&self) -> bool {
        self.shared.is_ready()
    }

    pub(crate) fn linger(&self) {
        let mut spins = self.tuning.spins;
        while spins > 0 && !self.is_ready() {
            std::hint::spin_loop();
            spins -= 1;
        }
    }

    pub(crate) fn prefetch(&self) {
        self.rings.iter().for_each(|ring| prefetch::for_reading(ring.consumer.slot_ahead(0)));
    }

    /// Asks `sender`, if it has a ring, to write long frames past the cache, or no longer to.
    pub(crate) fn ask_for_uncached(&self, sender: Rank, is_wanted: bool) {
        if let Some(ring) = self.rings.iter().find(|ring| ring.sender == sender) {
            self.mark_uncached(ring.index, is_wanted);
        }
    }

    fn mark_uncached(&self, ring: usize, is_wanted: bool) {
        // Only this rank writes it, and only for a change, since senders keep its line.
        let marks = self.mailbox.uncached_rings.load(Relaxed);
        if (marks >> ring & 1 == 1) != is_wanted {
            self.mailbox.uncached_rings.store(marks ^ 1 << ring, Relaxed);
        }
    }

    /// The sender of the first ring that has a frame. Polls read that ring first from now on.
    #[inline(always)]
    pub(crate) fn next_sender(&mut self) -> Option<Rank> {
        let place = self.rings.iter().position(|ring| ring.consumer.is_ready())?;
        if place > 0 {
            self.rings.swap(0, place);
            self.peeked = None;
        }
        Some(self.rings[0].sender)
    }

    /// The next frame in the ring of `sender`, which is the next of all its frames.
    #[inline(always)]
    pub(crate) fn peek(&mut self, sender: Rank, may_linger: bool) -> Option<&[u8]> {
        let place = self.rings.iter().position(|ring| ring.sender == sender)?;
        let consumer = &self.rings[place].consumer;
        consumer.await_frame(if may_linger { self.tuning.spins } else { 0 });
        let mut frame = consumer.peek()?;
        let cell = self.cells.resolve(&mut frame);
        let (_, frame, _) = self.peeked.insert((place, frame, cell));
        // SAFETY: the frame lies in its queue, and cannot be released during this borrow.
        Some(unsafe { std::slice::from_raw_parts(frame.start, frame.len) })
    }

    #[inline(always)]
    pub(crate) fn consume(&mut self) {
        if let Some((place, frame, cell)) = self.peeked.take() {
            self.cells.keep(self.rings[place].place, cell);
            self.has_made_room |= self.rings[place].consumer.release(frame);
        }
    }

    /// Gives each ring a turn, however the receiver answers, so that none starves.
    #[inline(always)]
    pub(crate) fn poll_rings(&mut self, receiver: &mut dyn Receiver) -> bool {
        let mut moved = false;
        for ring in &mut self.rings {
            for taken in 0..self.tuning.poll_batch {
                let Some(frame) = ring.consumer.peek() else { break };
                if taken > 0 {
                    // Only in a stream: after a lone frame it would take a line that the sender needs.
                    prefetch::for_reading(ring.consumer.slot_ahead(4));
                }
                let (flow, has_made_room) =
                    ring.deliver(frame, &mut self.cells, &self.tuning, receiver);
                self.has_made_room |= has_made_room;
                moved = true;
                if flow == Flow::Pause {
                    break;
                }
            }
        }
        moved
    }

    /// Says whether there was a frame. `ranks` gives the world rank of each of the node's ranks.
    ///
    /// # Safety
    /// `segment` is the one that this was made with.
    #[inline(never)]
    pub(crate) unsafe fn poll_shared(
        &mut self,
        segment: &Segment,
        ranks: &[Rank],
        receiver: &mut dyn Receiver,
    ) -> Result<bool, Fault> {
        let mut moved = false;
        for _ in 0..self.tuning.poll_batch {
            let Some(frame) = self.shared.peek() else { break };
            moved = true;
            let &sender = ranks.get(frame.sender).ok_or_else(damaged)?;
            let flow = match (frame.len == 0).then(|| Switch::read(&frame)) {
                None => {
                    self.recent = self.recent.saturating_add(weight(frame.len));
                    deliver(receiver, sender, &frame)
                }
                Some(Switch::Borrow(index)) => {
                    // SAFETY: the segment outlives this.
                    let consumer = Consumer::new(unsafe { segment.queue(self.me, Some(index)) });
                    let place = frame.sender;
                    self.rings.push(Ring { consumer, sender, place, index, reviewed_head: None });
                    Flow::Continue
                }
                Some(Switch::Recall) => {
                    self.recalled_by.push(frame.sender);
                    Flow::Continue
                }
                Some(Switch::Return(index)) => self.reclaim_ring(index, receiver)?,
            };
            self.has_made_room |= self.shared.release(frame);
            if flow == Flow::Pause {
                break;
            }
        }
        if self.recent >= self.tuning.ring_review {
            self.review();
        }
        Ok(moved)
    }

    /// Finds the rings that have fallen idle while busy senders go without.
    fn review(&mut self) {
        self.recent = 0;
        let has_none_left = self.rings.len() == RINGS;
        for ring in &mut self.rings {
            let head = Some(ring.consumer.head());
            if std::mem::replace(&mut ring.reviewed_head, head) == head && has_none_left {
                self.to_recall.push(ring.place);
            }
        }
    }

    /// Delivers all that is left in a ring, which its sender wrote before it gave it back.
    fn reclaim_ring(&mut self, index: usize, receiver: &mut dyn Receiver) -> Result<Flow, Fault> {
        let place = self.rings.iter().position(|ring| ring.index == index).ok_or_else(damaged)?;
        let mut ring = self.rings.swap_remove(place);
        while let Some(frame) = ring.consumer.peek() {
            ring.deliver(frame, &mut self.cells, &self.tuning, receiver);
        }
        ring.consumer.publish();
        self.cells.release(ring.place);
        self.mark_uncached(index, false);
        // Acquired by the next borrower.
        self.mailbox.lent_rings.fetch_and(!(1 << index), Release);
        Ok(Flow::Continue)
    }
}

#[inline(always)]
fn deliver(receiver: &mut dyn Receiver, sender: Rank, frame: &Arrival) -> Flow {
    // SAFETY: the frame lies in its queue, and no producer reuses that room before its release.
    receiver.frame(sender, unsafe { std::slice::from_raw_parts(frame.start, frame.len) })
}

fn damaged() -> Fault {
    Fault::new("this node's shared memory is damaged: a rank has written through a stray pointer")
}
