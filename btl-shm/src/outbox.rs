//! The sending side: which queue a frame goes into.
//!
//! A sender starts on its receiver's shared queue. Once it has been busy there it borrows a ring,
//! and it gives back one that it has stopped using, or that is recalled. It says both through the
//! shared queue, so the receiver meets each switch in its place among that sender's frames, and
//! their order holds.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use oxmpi_tuning::shm::Shm;

use crate::inbox::Switch;
use crate::limits::RINGS;
use crate::queue::{Full, Position, Producer, Queue, Reservation, weight};
use crate::segment::{Mailbox, Segment};

/// The state of sending to one receiver.
pub(crate) struct Link {
    pub(crate) ring: Option<Producer<'static>>,
    pub(crate) mailbox: &'static Mailbox,
    ring_index: usize,
    /// Where the ring's tail was at the last review.
    reviewed_tail: Position,
    /// Where this rank's last frame in the shared queue ended.
    last_shared: u32,
    /// The traffic through its shared queue since the last review.
    recent: u32,
}

impl Link {
    /// Whether the receiver has [asked](crate::inbox::Inbox::ask_for_uncached) for that.
    #[inline]
    pub(crate) fn wants_uncached(&self) -> bool {
        self.ring.is_some() && self.mailbox.uncached_rings.load(Relaxed) >> self.ring_index & 1 == 1
    }
}

/// A queue that had no room.
pub(crate) struct Stall {
    pub(crate) receiver: usize,
    queue: Queue<'static>,
    head: Position,
}

impl Stall {
    pub(crate) fn is_over(&self) -> bool {
        self.queue.head() != self.head
    }
}

pub(crate) struct Outbox {
    pub(crate) links: Vec<Link>,
    pub(crate) stalls: Vec<Stall>,
    /// Receivers that have had a ring back, and must be woken as for a frame: others' frames may
    /// wait behind that notice. A borrow needs no wake-up, since a frame follows it at once.
    pub(crate) returned_to: Vec<usize>,
    pub(crate) me: usize,
    recent: u32,
    ring_after: u32,
    ring_review: u32,
    pub(crate) shared_frames: u64,
    pub(crate) rings_borrowed: u64,
    pub(crate) rings_returned: u64,
}

impl Outbox {
    pub(crate) fn new(mailboxes: &'static [Mailbox], me: usize, tuning: &Shm) -> Self {
        let link = |mailbox| Link {
            ring: None,
            mailbox,
            ring_index: 0,
            reviewed_tail: Position::default(),
            last_shared: 0,
            recent: 0,
        };
        Self {
            links: mailboxes.iter().map(link).collect(),
            stalls: Vec::new(),
            returned_to: Vec::new(),
            me,
            ring_after: tuning.ring_after,
            ring_review: tuning.ring_review,
            recent: 0,
            shared_frames: 0,
            rings_borrowed: 0,
            rings_returned: 0,
        }
    }

    /// Reserves room for a frame, or notes a stall.
    ///
    /// # Safety
    /// `segment` is the one that the mailboxes are in, and outlives this.
    pub(crate) unsafe fn reserve(
        &mut self,
        segment: &Segment,
        to: usize,
        len: usize,
    ) -> Option<Reservation<'static>> {
        // SAFETY: the caller's promise.
        let queue = |rank, ring| unsafe { segment.queue(rank, ring) };
        let has_ring_for_all = self.links.len() <= RINGS + 1;
        if self.links[to].ring.is_none()
            && (has_ring_for_all || self.links[to].recent >= self.ring_after)
        {
            self.borrow_ring(to, queue);
        }
        if self.recent >= self.ring_review && !has_ring_for_all {
            self.review(queue);
        }
        let link = &mut self.links[to];
        let (queue, reserved) = match &mut link.ring {
            Some(ring) => (ring.queue, ring.reserve(0, len)),
            None => {
                let shared = queue(to, None);
                let reserved = shared
                    .check_share(link.last_shared)
                    .and_then(|()| shared.reserve(self.me, len));
                if let Ok(room) = &reserved {
                    link.last_shared = room.mark;
                    link.recent = link.recent.saturating_add(weight(len));
                    self.recent = self.recent.saturating_add(weight(len));
                    self.shared_frames += 1;
                }
                (shared, reserved)
            }
        };
        reserved.map_err(|Full(head)| self.note(Stall { receiver: to, queue, head })).ok()
    }

    fn note(&mut self, stall: Stall) {
        match self.stalls.iter_mut().find(|known| known.receiver == stall.receiver) {
            Some(known) => *known = stall,
            None => self.stalls.push(stall),
        }
    }

    fn borrow_ring(&mut self, to: usize, queue: impl Fn(usize, Option<usize>) -> Queue<'static>) {
        let link = &mut self.links[to];
        link.recent = 0;
        let with_one_more =
            |lent: u32| (lent.trailing_ones() < RINGS as u32).then(|| lent | (lent + 1));
        // Acquires the receiver's release of the ring, and with it the ring's last head.
        let Ok(lent) = link.mailbox.lent_rings.fetch_update(Acquire, Relaxed, with_one_more) else {
            return;
        };
        let index = lent.trailing_ones() as usize;
        if Switch::Borrow(index).send(&queue(to, None), self.me) {
            (link.ring, link.ring_index) = (Some(Producer::new(queue(to, Some(index)))), index);
            self.rings_borrowed += 1;
        } else {
            // A read-modify-write, so it passes the receiver's release on to the next borrower.
            link.mailbox.lent_rings.fetch_and(!(1 << index), Relaxed);
        }
    }

    fn review(&mut self, queue: impl Fn(usize, Option<usize>) -> Queue<'static>) {
        self.recent = 0;
        for to in 0..self.links.len() {
            let link = &mut self.links[to];
            link.recent = 0;
            if let Some(ring) = &link.ring
                && std::mem::replace(&mut link.reviewed_tail, ring.tail) == ring.tail
            {
                self.return_ring(to, &queue(to, None));
            }
        }
    }

    /// Gives back the ring of `to`, whose queue `shared` is, unless a frame waits for room in it.
    pub(crate) fn return_ring(&mut self, to: usize, shared: &Queue<'_>) {
        let link = &mut self.links[to];
        if link.ring.is_some()
            && self.stalls.iter().all(|stall| stall.receiver != to)
            && Switch::Return(link.ring_index).send(shared, self.me)
        {
            link.ring = None;
            self.returned_to.push(to);
            self.rings_returned += 1;
        }
    }
}
