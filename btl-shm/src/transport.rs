//! The transport: it joins the inbox, the outbox, sleeping and CMA.

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::BorrowedFd;
use std::time::Instant;

use oxmpi_btl::settings::Settings;
use oxmpi_btl::{
    Access, Armed, Busy, Fault, FrameHead, Get, GetStatus, InMemory, Limits, OneSided, Put, Rank,
    RawBytes, RawBytesMut, Receiver, Refusal, RemoteKey, Rendezvous, Taken, Transport,
    defeats_string_copy, prefetch,
};
use oxmpi_tuning::shm::{self, CopyMethod};
use oxmpi_tuning::{Log, Tuning, log};

use crate::cma::{self, Process};
use crate::handover::{self, Host};
use crate::inbox::{Inbox, Switch};
use crate::limits::MAX_FRAME;
use crate::outbox::Outbox;
use crate::queue::{INLINE, Reservation};
use crate::random::random;
use crate::segment::{Mailbox, Segment};
use crate::selector::Selector;
use crate::wake::Waker;

const HEAD: usize = size_of::<FrameHead>();
const NOT_ON_NODE: u16 = u16::MAX;

/// The ranks that share a segment.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    /// Their world ranks, in ascending order. The first is the [`Host`].
    pub ranks: &'a [Rank],
    /// This process's world rank.
    pub me: Rank,
    /// Whether they outnumber their CPUs.
    pub is_crowded: bool,
}

/// A direct transfer whose data has been copied, and whose notice has yet to go.
struct Notice {
    peer: Rank,
    frame: Vec<u8>,
    token: u64,
}

/// The shared-memory transport of one rank.
pub struct Shm {
    inbox: Inbox,
    outbox: Outbox,
    /// The place in the node of each world rank from `first` on.
    places: Vec<u16>,
    first: Rank,
    ranks: Vec<Rank>,
    mailboxes: &'static [Mailbox],
    reserved: Option<Reservation<'static>>,
    waker: Waker,
    notices: VecDeque<Notice>,
    /// What this rank's [`Absence`](crate::absence::Absence) says.
    is_absent: bool,
    sleeps_through_fins: bool,
    uses_cma: bool,
    is_crowded: bool,
    /// The processes that have been probed, by place.
    processes: BTreeMap<usize, Option<Process>>,
    selectors: BTreeMap<Rank, Selector>,
    tuning: shm::Shm,
    log: Log,
    cma_bytes: u64,
    uncached_frames: u64,
    _identity_secret: Box<u64>,
    /// What all the `'static` views above are of.
    segment: Segment,
}

// SAFETY: its pointers are into the segment, which it owns, and any thread may use that.
unsafe impl Send for Shm {}

impl Shm {
    /// The transport's name.
    pub const NAME: &str = "shm";

    /// Opens the transport as the node's first rank, once every other has joined.
    pub fn host(host: Host, node: Node<'_>, settings: &Settings) -> Result<Self, Fault> {
        let card = host.card();
        Self::open(host.serve()?, &card, node, settings)
    }

    /// Opens the transport as any other rank, with the [card](Host::card) of the first.
    pub fn join(card: &[u8], node: Node<'_>, settings: &Settings) -> Result<Self, Fault> {
        Self::open(handover::fetch(card, node.ranks.len())?, card, node, settings)
    }

    fn open(
        segment: Segment,
        name: &[u8],
        node: Node<'_>,
        settings: &Settings,
    ) -> Result<Self, Fault> {
        let me = node.ranks.binary_search(&node.me);
        let me = me.map_err(|_| Fault::new(format!("rank {} is not among its node's", node.me)))?;
        let (first, tuning) = (node.ranks[0], Tuning::from_settings(settings)?.shm);
        let mut places = vec![NOT_ON_NODE; (node.ranks[node.ranks.len() - 1] - first) as usize + 1];
        for (place, rank) in node.ranks.iter().enumerate().filter(|&(place, _)| place != me) {
            places[(rank - first) as usize] = place as u16;
        }
        // SAFETY: the views are kept beside the segment, and never given out.
        let (mailboxes, inbox) = unsafe { (segment.mailboxes(), Inbox::new(&segment, me, tuning)) };
        let identity_secret = Box::new(random()?);
        mailboxes[me].identity.publish(&identity_secret);
        let log = Log::from_settings(settings, node.me)?;
        let uses_cma = settings.switch(&cma::SETTING)?
            && matches!(tuning.method, None | Some(CopyMethod::Cma));
        if !uses_cma {
            let method =
                tuning.method.filter(|&it| it != CopyMethod::Cma).unwrap_or(CopyMethod::Pieces);
            log!(log, Protocol, "shm: all long messages move by method {}", method.name());
        }
        Ok(Self {
            inbox,
            outbox: Outbox::new(mailboxes, me, &tuning),
            places,
            first,
            ranks: node.ranks.into(),
            mailboxes,
            reserved: None,
            waker: Waker::new(name, me, &tuning)?,
            notices: VecDeque::new(),
            is_absent: false,
            sleeps_through_fins: false,
            uses_cma,
            is_crowded: node.is_crowded,
            processes: BTreeMap::new(),
            selectors: BTreeMap::new(),
            tuning,
            log,
            cma_bytes: 0,
            uncached_frames: 0,
            _identity_secret: identity_secret,
            segment,
        })
    }

    /// Lets `launcher` and its descendants, which are the job's ranks on this node, reach into this
    /// process by CMA. Under Yama's usual scope only its ancestors may.
    pub fn admit_descendants_of(&self, launcher: u32) {
        if self.uses_cma {
            cma::admit_descendants_of(launcher);
        }
    }

    #[inline(always)]
    fn place(&self, peer: Rank) -> usize {
        self.places.get(peer.wrapping_sub(self.first) as usize).map_or(NOT_ON_NODE, |&it| it).into()
    }

    #[inline(always)]
    fn room(&mut self, to: usize, len: usize) -> Result<Reservation<'static>, Refusal> {
        if let Some(link) = self.outbox.links.get_mut(to)
            && let Some(ring) = &mut link.ring
            && len <= MAX_FRAME
            && let Ok(room) = if len <= INLINE {
                ring.reserve(0, len)
            } else {
                self.inbox.cells.reserve(ring, to, len)
            }
        {
            return Ok(room);
        }
        self.other_room(to, len)
    }

    #[inline(never)]
    fn other_room(&mut self, to: usize, len: usize) -> Result<Reservation<'static>, Refusal> {
        if to >= self.ranks.len() || !(1..=MAX_FRAME).contains(&len) {
            return Err(
                Fault::new(format!("shared memory cannot carry {len} bytes to that rank")).into()
            );
        }
        // SAFETY: the outbox was made from this segment, and is kept beside it.
        let room = unsafe { self.outbox.reserve(&self.segment, to, len) };
        self.announce_returns()?;
        if room.is_none() {
            // The ring may be full of FINs that woke nobody.
            self.wake_if_asleep(to)?;
        }
        room.ok_or(Busy::QueueFull.into())
    }

    #[inline(always)]
    fn dispatch(&mut self, to: usize, room: Reservation<'_>) -> Result<Taken, Fault> {
        room.commit();
        self.wake_if_asleep(to).map(|()| Taken::Gone)
    }

    #[inline(always)]
    fn wake_if_asleep(&mut self, to: usize) -> Result<(), Fault> {
        if self.mailboxes[to].sleep_flag.take_frame_request(self.waker.is_registered) {
            self.waker.wake(to)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn send_any(
        &mut self,
        to: usize,
        header: &[u8],
        payload: RawBytes<'_>,
    ) -> Result<Taken, Refusal> {
        let len = header.len() + payload.len();
        let room = self.room(to, len)?;
        // SAFETY: the reservation is `len` bytes that nothing else uses.
        let mut frame = unsafe { RawBytesMut::new(room.start, len) };
        frame.put(header.into());
        if payload.len() >= self.tuning.uncached_piece
            && (self.tuning.method == Some(CopyMethod::UncachedPieces)
                || self.outbox.links[to].wants_uncached())
        {
            self.uncached_frames += 1;
            frame.put_past_cache(payload);
        } else {
            frame.put(payload);
        }
        Ok(self.dispatch(to, room)?)
    }

    /// The process of `peer`, if CMA reaches it.
    pub fn process(&mut self, peer: Rank) -> Option<Process> {
        let place = self.place(peer);
        let mailbox = self.mailboxes.get(place).filter(|_| self.uses_cma)?;
        *self.processes.entry(place).or_insert_with(|| {
            let process = mailbox.identity.probe();
            let verdict = if process.is_some() { "allowed" } else { "denied" };
            log!(self.log, Transport, "shm: CMA with rank {peer} is {verdict}");
            process
        })
    }

    fn set_absent(&mut self, is_absent: bool) {
        if std::mem::replace(&mut self.is_absent, is_absent) != is_absent {
            self.mailboxes[self.outbox.me].absence.set(is_absent);
        }
    }

    /// Whether `sender` sleeps, or has gone on to compute instead of waiting for its send. In an exchange,
    /// one that has yet to wait is more likely to be copying its own part of a collective.
    fn is_away(&self, sender: Rank, is_exchange: bool) -> bool {
        let mailbox = &self.mailboxes[self.place(sender)];
        mailbox.sleep_flag.is_armed() || !is_exchange && mailbox.absence.lasts(self.tuning.absence)
    }

    /// Asks for idle rings back, and returns those that have been asked for.
    fn exchange_recalls(&mut self) -> Result<(), Fault> {
        while let Some(sender) = self.inbox.to_recall.pop() {
            // SAFETY: the queue does not outlast this call.
            let shared = unsafe { self.segment.queue(sender, None) };
            // If there is no room, the next review asks again.
            if Switch::Recall.send(&shared, self.outbox.me) {
                self.wake_if_asleep(sender)?;
            }
        }
        while let Some(receiver) = self.inbox.recalled_by.pop() {
            // SAFETY: as above.
            self.outbox.return_ring(receiver, &unsafe { self.segment.queue(receiver, None) });
        }
        self.announce_returns()
    }

    fn announce_returns(&mut self) -> Result<(), Fault> {
        while let Some(receiver) = self.outbox.returned_to.pop() {
            self.inbox.cells.release(receiver);
            self.wake_if_asleep(receiver)?;
        }
        Ok(())
    }

    /// Wakes the senders that sleep for want of room.
    #[inline(never)]
    fn announce_room(&mut self) -> Result<(), Fault> {
        self.inbox.has_made_room = false;
        if self.mailboxes[self.outbox.me].sleep_flag.take_room_requests(self.waker.is_registered) {
            for (place, mailbox) in self.mailboxes.iter().enumerate() {
                if mailbox.sleep_flag.take_room_request() {
                    self.waker.wake(place)?;
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn has_other_work(&self) -> bool {
        // Not `||`: one branch is cheaper than five, where nearly always all are false.
        self.inbox.is_shared_ready()
            | self.inbox.has_made_room
            | self.is_absent
            | (self.outbox.stalls.len() | self.notices.len() != 0)
    }

    /// All that a poll does but for reading rings.
    #[inline(never)]
    fn poll_slow(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        // SAFETY: the inbox was made from this segment.
        let mut moved = unsafe { self.inbox.poll_shared(&self.segment, &self.ranks, receiver) }?;
        self.set_absent(false);
        self.exchange_recalls()?;
        if self.inbox.has_made_room {
            self.announce_room()?;
        }
        let stalls = self.outbox.stalls.len();
        self.outbox.stalls.retain(|stall| !stall.is_over());
        moved |= self.outbox.stalls.len() < stalls;
        for _ in 0..self.notices.len() {
            let Some(notice) = self.notices.pop_front() else { break };
            match self.send_any(self.place(notice.peer), &notice.frame, RawBytes::EMPTY) {
                Ok(_) => {
                    receiver.put_done(notice.token);
                    moved = true;
                }
                Err(Refusal::Busy(_)) => self.notices.push_back(notice),
                Err(Refusal::Fault(fault)) => return Err(fault),
            }
        }
        Ok(moved)
    }
}

impl Transport for Shm {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn limits(&self) -> Limits {
        let shm::Shm { eager, longest_piece, .. } = self.tuning;
        let put_from = self.uses_cma.then_some(eager + 1);
        Limits { max_frame: HEAD + longest_piece, eager, put_from, poll_is_costly: false }
    }

    fn reaches(&mut self, peer: Rank) -> Result<bool, Fault> {
        Ok(self.place(peer) < self.ranks.len())
    }

    fn reserve(&mut self, peer: Rank, len: usize) -> Result<RawBytesMut<'_>, Refusal> {
        let room = self.room(self.place(peer), len)?;
        // SAFETY: the reservation is `len` bytes that nothing else uses before it is committed.
        Ok(unsafe { RawBytesMut::new(self.reserved.insert(room).start, len) })
    }

    fn commit(&mut self, peer: Rank) -> Result<Taken, Fault> {
        let room = self.reserved.take().ok_or_else(|| Fault::new("no frame was reserved"))?;
        self.dispatch(self.place(peer), room)
    }

    #[inline(always)]
    fn send(&mut self, peer: Rank, header: &[u8], payload: RawBytes<'_>) -> Result<Taken, Refusal> {
        let (to, len) = (self.place(peer), HEAD + payload.len());
        if let Ok(head) = <&FrameHead>::try_from(header)
            && payload.len() <= INLINE - HEAD
            && let Some(link) = self.outbox.links.get_mut(to)
            && let Some(ring) = &mut link.ring
            && let Ok(room) = ring.reserve(0, len)
        {
            prefetch::for_writing(ring.slot_ahead(2));
            // SAFETY: the reservation is `len` bytes that nothing else uses.
            let mut frame = unsafe { RawBytesMut::new(room.start, len) };
            for word in head.as_chunks::<8>().0 {
                // The caller has just stored these words one by one. A wider load could not be
                // served from those stores, and would wait for every store before them.
                frame.put(load_whole(word).as_slice().into());
            }
            frame.put(payload);
            return Ok(self.dispatch(to, room)?);
        }
        self.send_any(to, header, payload)
    }

    fn poll(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        let mut moved = self.inbox.poll_rings(receiver);
        if self.has_other_work() {
            moved |= self.poll_slow(receiver)?;
        }
        self.waker.has_slept &= !moved;
        Ok(moved)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.waker.descriptor())
    }

    fn arm(&mut self) -> Result<Armed, Fault> {
        let sleeps_through_fins = std::mem::take(&mut self.sleeps_through_fins);
        let stalls = &self.outbox.stalls;
        let is_stalled = |peer| stalls.iter().any(|stall| stall.receiver == self.place(peer));
        if self.notices.iter().any(|notice| !is_stalled(notice.peer)) {
            return Ok(Armed::Ready);
        }
        let stalled_on = stalls.iter().map(|stall| &self.mailboxes[stall.receiver].sleep_flag);
        let flag = &self.mailboxes[self.outbox.me].sleep_flag;
        if sleeps_through_fins && stalls.is_empty() {
            flag.arm_but_for_fins();
        } else {
            flag.arm(stalled_on);
        }
        let armed = self.waker.sleeper_fence();
        let is_ready = self.inbox.is_ready() || stalls.iter().any(|stall| stall.is_over());
        Ok(if is_ready { Armed::Ready } else { armed })
    }

    fn disarm(&mut self) {
        self.mailboxes[self.outbox.me].sleep_flag.disarm();
        self.waker.consume();
    }

    fn close(&mut self) -> Result<bool, Fault> {
        Ok(self.notices.is_empty())
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("shared_queue_frames", self.outbox.shared_frames),
            ("rings_borrowed", self.outbox.rings_borrowed),
            ("rings_returned", self.outbox.rings_returned),
            ("cell_frames", self.inbox.cells.frames_sent),
            ("uncached_frames", self.uncached_frames),
            ("cma_bytes", self.cma_bytes),
            ("wake_ups_sent", self.waker.wake_ups_sent),
        ]
    }

    fn in_memory(&mut self) -> Option<&mut dyn InMemory> {
        Some(self)
    }

    fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        self.uses_cma.then_some(self)
    }
}

impl InMemory for Shm {
    fn linger(&mut self) {
        self.inbox.linger();
    }

    fn is_idle(&self) -> bool {
        !self.has_other_work() && !self.inbox.has_ready_ring()
    }

    fn prefetch(&mut self) {
        self.inbox.prefetch();
    }

    fn next_sender(&mut self, may_linger: bool) -> Option<Rank> {
        if may_linger {
            self.inbox.linger();
        }
        self.inbox.next_sender()
    }

    fn peek(&mut self, peer: Rank, may_linger: bool) -> Option<&[u8]> {
        self.waker.has_slept = false;
        self.inbox.peek(peer, may_linger)
    }

    fn consume(&mut self) -> Result<(), Fault> {
        self.inbox.consume();
        if self.inbox.has_made_room { self.announce_room() } else { Ok(()) }
    }
}

/// The address of a range within exposed memory, whose key is its address and length.
fn remote_address(
    RemoteKey([start, exposed]): RemoteKey,
    offset: usize,
    len: usize,
) -> Option<u64> {
    (offset.checked_add(len)? as u64 <= exposed).then(|| start.wrapping_add(offset as u64))
}

// SAFETY: the queues deliver each frame whole and once, and the kernel has made each copy, to or
// from a process that has proved which rank it is, by the time that it is reported.
unsafe impl OneSided for Shm {
    unsafe fn expose(
        &mut self,
        _: Rank,
        start: *mut u8,
        len: usize,
        access: Access,
    ) -> Option<RemoteKey> {
        if access == Access::Read {
            self.set_absent(true);
        }
        Some(RemoteKey([start.expose_provenance() as u64, len as u64]))
    }

    fn revoke(&mut self, _: RemoteKey) {}

    unsafe fn put(&mut self, peer: Rank, put: Put<'_>) -> Result<bool, Refusal> {
        let target = self.process(peer).zip(remote_address(put.key, put.offset, put.len));
        // SAFETY: the caller's promise that the range is exposed.
        if !target.is_some_and(|(it, address)| unsafe { it.write(put.source, address, put.len) }) {
            return Ok(false);
        }
        self.cma_bytes += put.len as u64;
        self.notices.push_back(Notice { peer, frame: put.notice.into(), token: put.token });
        Ok(true)
    }

    fn has_get(&self) -> bool {
        true
    }

    unsafe fn get(&mut self, peer: Rank, get: Get) -> Result<GetStatus, Fault> {
        let source = self.process(peer).zip(remote_address(get.key, get.offset, get.len));
        // SAFETY: the caller's promise that the target is writable.
        let mut room = unsafe { RawBytesMut::new(get.target, get.len) };
        if !source.is_some_and(|(process, address)| process.read(address, &mut room)) {
            return Ok(GetStatus::Declined);
        }
        self.cma_bytes += get.len as u64;
        Ok(GetStatus::Done)
    }

    fn share_to_get(&mut self, peer: Rank, rendezvous: Rendezvous) -> Option<usize> {
        let Rendezvous { source: RemoteKey([source, _]), target, len, is_exchange } = rendezvous;
        let allows_cma = self.process(peer).is_some();
        let suits_cma = allows_cma && !defeats_string_copy(source as usize, target);
        // Where ranks share CPUs, a sender is seldom running, and yet soon will be.
        let is_away = suits_cma && !self.is_crowded && self.is_away(peer, is_exchange);
        let method = match self.tuning.method {
            Some(CopyMethod::Cma) if !allows_cma => CopyMethod::Pieces,
            Some(forced) => forced,
            None => {
                let selector =
                    self.selectors.entry(peer).or_insert_with(|| Selector::new(self.tuning));
                let method = match is_away {
                    true => selector.begin_untimed(CopyMethod::Cma),
                    false => selector.begin(len, is_exchange, suits_cma, Instant::now()),
                };
                self.inbox.ask_for_uncached(peer, selector.wants_uncached());
                method
            }
        };
        log!(
            self.log,
            Protocol,
            "shm: {len} bytes from rank {peer} move by method {}",
            method.name()
        );
        // The sender has enough to copy already, or would only hold this rank up.
        let reads_all =
            is_exchange || is_away || (self.is_crowded && len < self.tuning.crowded_split_from);
        let share = if reads_all { len } else { (len / 2 + self.tuning.cma_head_start).min(len) };
        (method == CopyMethod::Cma).then_some(share)
    }

    fn rendezvous_ended(&mut self, peer: Rank) {
        if let Some(selector) = self.selectors.get_mut(&peer) {
            selector.end(Instant::now());
            self.inbox.ask_for_uncached(peer, selector.wants_uncached());
        }
    }

    fn send_fin(&mut self, peer: Rank, frame: &[u8]) -> Result<Taken, Refusal> {
        let to = self.place(peer);
        let ring = self.outbox.links.get_mut(to).and_then(|link| link.ring.as_mut());
        let ring = ring.filter(|_| (1..=INLINE).contains(&frame.len()));
        let Some(Ok(room)) = ring.map(|ring| ring.reserve(0, frame.len())) else {
            return self.send_any(to, frame, RawBytes::EMPTY);
        };
        // SAFETY: the reservation is that many bytes that nothing else uses.
        unsafe { RawBytesMut::new(room.start, frame.len()) }.put(frame.into());
        room.commit();
        if self.mailboxes[to].sleep_flag.take_fin_request(self.waker.is_registered) {
            self.waker.wake(to)?;
        }
        Ok(Taken::Gone)
    }

    fn sleep_through_fins(&mut self) {
        self.sleeps_through_fins = true;
    }
}

/// Loads a word that the compiler may not merge with its neighbours.
#[inline(always)]
fn load_whole(word: &[u8; 8]) -> [u8; 8] {
    #[derive(Clone, Copy)]
    #[repr(C, packed)]
    struct Unaligned(u64);
    // SAFETY: the reference is to 8 readable bytes, and the type needs no alignment.
    unsafe { word.as_ptr().cast::<Unaligned>().read_volatile() }.0.to_ne_bytes()
}
