//! The transport: streams, and when each is read, written and checked.

use std::collections::BTreeSet;
use std::io;
use std::mem::{self, MaybeUninit};
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use oxmpi_btl::settings::Settings;
use oxmpi_btl::{
    Armed, Busy, Directory, Fault, Identity, Limits, Rank, RawBytes, RawBytesMut, Receiver,
    Refusal, Taken, Transport,
};

use crate::config::{Config, TIMEOUT};
use crate::decoder::{Buffer, MAX_FRAME, Outlet, PADDING, PREFIX, Spares};
use crate::hot::{Few, Tally};
use crate::poller::{BATCH, Interest, Poller, Token};
use crate::socket::Delivery;
use crate::stream::Stream;
use crate::switchboard::Switchboard;

/// Up to about this size, copying a message costs less than a second read to place it.
const STAGING: usize = (8 << 10) + 256;
/// Up to this size, copying a payload behind its header costs less than a vectored write.
const JOINED: usize = 2048;
/// From this size, a frame is padded.
const PADDED: usize = JOINED;
/// Up to this size, the round trip of a rendezvous would be a large part of a message's time.
const EAGER: usize = 256 << 10;

/// How long the poller is left alone while some streams are hot and others are not.
const GAP_WITH_COLD_STREAMS: Duration = Duration::from_micros(2);
/// The same when only new callers can be waiting.
const GAP_OTHERWISE: Duration = Duration::from_micros(200);
/// The most polls in a row that end at once because someone wants what a hot stream just brought.
const SHORTCUTS: u32 = 8;

#[derive(Default)]
struct Counts {
    connections: u64,
    frames: u64,
    buffered: u64,
    placed: u64,
    hot_reads: u64,
    connecting: u64,
    queue_full: u64,
}

/// One rank's TCP transport.
pub struct Tcp {
    rank: Rank,
    poller: Poller,
    switchboard: Switchboard,
    /// By rank.
    streams: Vec<Option<Box<Stream>>>,
    /// The peers that have a stream.
    open: BTreeSet<Rank>,
    hot: Few,
    tally: Tally,
    /// The peers whose streams are in doubt, and when they are next checked.
    in_doubt: Vec<Rank>,
    next_check: Duration,
    epoch: Instant,
    last_sweep: Duration,
    shortcuts: u32,
    /// The frame that is being written, behind its prefix.
    outgoing: Buffer,
    staging: Box<[MaybeUninit<u8>]>,
    spares: Spares,
    is_closing: bool,
    /// After a fault no socket is used again, since lent and placed memory may be gone.
    fault: Option<Fault>,
    counts: Counts,
}

impl Tcp {
    /// The name by which `OXMPI_BTL` and the directory know this transport.
    pub const NAME: &str = "tcp";

    /// Starts to listen for peers, or says why this host cannot.
    pub fn open(
        identity: Identity,
        settings: &Settings,
        directory: Arc<dyn Directory>,
    ) -> Result<Self, Fault> {
        let config = Config::read(settings)?;
        let poller = Poller::new()?;
        Ok(Self {
            rank: identity.rank,
            switchboard: Switchboard::open(identity, &config, directory, &poller)?,
            poller,
            streams: (0..identity.size).map(|_| None).collect(),
            open: BTreeSet::new(),
            hot: Few::default(),
            tally: Tally::default(),
            in_doubt: Vec::new(),
            next_check: Duration::ZERO,
            epoch: Instant::now(),
            last_sweep: Duration::ZERO,
            shortcuts: 0,
            outgoing: Buffer::new(),
            staging: Box::new_uninit_slice(STAGING),
            spares: Spares::default(),
            is_closing: false,
            fault: None,
            counts: Counts::default(),
        })
    }

    /// What peers need to reach this rank, to be published under [`NAME`](Self::NAME).
    pub fn card(&self) -> Vec<u8> {
        self.switchboard.card.encode()
    }

    #[inline]
    fn stream(&self, peer: Rank) -> Option<&Stream> {
        self.streams.get(peer as usize)?.as_deref()
    }

    /// Runs `work` unless there has been a fault, and remembers any.
    #[inline]
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        work(self).inspect_err(|fault| self.fault = Some(fault.clone()))
    }

    #[cold]
    fn lost(&self, peer: Rank, error: &io::Error) -> Fault {
        let reason = match error.raw_os_error() {
            Some(libc::EFAULT) => {
                let peer = self.switchboard.name(peer);
                return Fault::new(format!(
                    "the buffer of a message to or from {peer} is not valid memory"
                ));
            }
            Some(libc::ETIMEDOUT | libc::EHOSTUNREACH | libc::ENETUNREACH) => format!(
                "its host has not answered for {} s ({}), so the host or the network is down",
                self.switchboard.tuning.timeout.as_secs(),
                TIMEOUT.name
            ),
            _ => error.to_string(),
        };
        let [this, other] = [self.rank, peer].map(|rank| self.switchboard.name(rank));
        Fault::lost(peer, format!("{this} lost its TCP connection to {other}: {reason}"))
    }

    /// Checks that `peer` can take a frame of `len` bytes, and starts it with room for `filled`.
    #[inline]
    fn begin(&mut self, peer: Rank, len: usize, filled: usize) -> Result<RawBytesMut<'_>, Refusal> {
        if !self.stream(peer).is_some_and(Stream::is_flushed) || !(1..=MAX_FRAME).contains(&len) {
            return Err(self.guarded(|this| this.refuse(peer, len))?.into());
        }
        let padding = if len >= PADDED { &PADDING[..] } else { &[] };
        self.outgoing.clear();
        self.outgoing.reserve(padding.len() + PREFIX + filled);
        // SAFETY: there is room, and the elements need no initialising.
        unsafe { self.outgoing.set_len(padding.len() + PREFIX + filled) };
        let mut room = RawBytesMut::from(&mut self.outgoing[..]);
        room.put(padding.into());
        room.put((len as u32).to_le_bytes()[..].into());
        Ok(room)
    }

    #[cold]
    fn refuse(&mut self, peer: Rank, len: usize) -> Result<Busy, Fault> {
        if !(1..=MAX_FRAME).contains(&len) {
            return Err(Fault::new(format!("a TCP frame holds 1 to {MAX_FRAME} bytes, not {len}")));
        }
        if self.is_closing || peer as usize >= self.streams.len() {
            return Err(Fault::new(format!("TCP is closed to rank {peer}")));
        }
        if self.stream(peer).is_some() {
            self.counts.queue_full += 1;
            return Ok(Busy::QueueFull);
        }
        if !self.switchboard.connector.is_dialling(peer) {
            self.switchboard.dial(peer, &self.poller, self.epoch.elapsed())?;
        }
        self.counts.connecting += 1;
        Ok(Busy::Connecting)
    }

    /// Writes the frame that was begun, and then `rest`.
    ///
    /// # Safety
    /// If `is_lent`, `rest` lasts as the payload of [`Transport::lend`] does.
    #[inline]
    unsafe fn finish(
        &mut self,
        peer: Rank,
        rest: RawBytes<'_>,
        is_lent: bool,
    ) -> Result<Taken, Fault> {
        self.guarded(|this| {
            let stream = this.streams.get_mut(peer as usize).and_then(Option::as_deref_mut);
            let Some(stream) = stream.filter(|it| it.is_flushed() && !this.outgoing.is_empty())
            else {
                return Err(Fault::new(format!("no frame was reserved for rank {peer}")));
            };
            // SAFETY: the caller's promise; no stream is used after a fault.
            let outcome = unsafe {
                stream.write([this.outgoing[..].into(), rest], is_lent, &mut this.spares)
            };
            this.outgoing.clear();
            this.counts.frames += 1;
            let is_routine = stream.in_doubt && stream.is_flushed();
            let taken = outcome.map_err(|error| this.lost(peer, &error))?;
            if !is_routine {
                this.counts.buffered += u64::from(taken == Taken::Buffered);
                this.after_write(peer)?;
            }
            Ok(taken)
        })
    }

    /// # Safety
    /// As for [`finish`](Self::finish).
    #[inline]
    unsafe fn transmit(
        &mut self,
        peer: Rank,
        header: &[u8],
        payload: RawBytes<'_>,
        is_lent: bool,
    ) -> Result<Taken, Refusal> {
        let [joined, rest] = if payload.len() <= JOINED {
            [payload, RawBytes::EMPTY]
        } else {
            [RawBytes::EMPTY, payload]
        };
        let mut room =
            self.begin(peer, header.len() + payload.len(), header.len() + joined.len())?;
        room.put(header.into());
        room.put(joined);
        // SAFETY: the caller's promise.
        Ok(unsafe { self.finish(peer, rest, is_lent) }?)
    }

    /// Does what follows from a write: watching for room and for silence, or the stream's end.
    fn after_write(&mut self, peer: Rank) -> Result<(), Fault> {
        let Some(stream) = self.streams[peer as usize].as_deref_mut() else { return Ok(()) };
        if self.is_closing
            && let Err(error) = stream.say_goodbye(&mut self.spares)
        {
            return Err(self.lost(peer, &error));
        }
        if !mem::replace(&mut stream.in_doubt, true) {
            self.in_doubt.push(peer);
        }
        stream.register(&self.poller)?;
        self.retire_if_finished(peer)
    }

    fn retire_if_finished(&mut self, peer: Rank) -> Result<(), Fault> {
        if let Some(stream) = self.streams[peer as usize].take_if(|stream| stream.is_finished()) {
            self.open.remove(&peer);
            self.poller.release(stream.watched)?;
        }
        Ok(())
    }

    /// Writes to and reads from one stream as `ready` suggests, and says whether anything moved.
    #[inline]
    fn service(
        &mut self,
        peer: Rank,
        ready: Interest,
        outlet: &mut Outlet<'_>,
    ) -> Result<bool, Fault> {
        let Some(stream) = self.streams[peer as usize].as_deref_mut() else { return Ok(false) };
        let is_hot = stream.is_hot;
        let read =
            if ready == Interest::OUT { Ok(false) } else { stream.read(&mut self.staging, outlet) };
        let outcome = read.and_then(|read| {
            Ok((read, ready.contains(Interest::OUT) && stream.flush(outlet.spares)?))
        });
        let (read, wrote) = outcome.map_err(|error| self.lost(peer, &error))?;
        if read {
            self.tally.count(peer);
            self.counts.hot_reads += u64::from(is_hot);
        }
        if wrote {
            self.after_write(peer)?;
        } else if self.is_closing {
            self.retire_if_finished(peer)?;
        }
        Ok(read || wrote)
    }

    fn set_hot(&mut self, hot: Few) -> Result<(), Fault> {
        for peer in mem::replace(&mut self.hot, hot).into_iter().chain(hot).flatten() {
            if let Some(stream) = &mut self.streams[peer as usize] {
                stream.is_hot = hot.contains(&Some(peer));
                stream.register(&self.poller)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn poll_into(&mut self, outlet: &mut Outlet<'_>) -> Result<bool, Fault> {
        let mut moved = false;
        let mut hot = 0;
        for peer in self.hot.into_iter().flatten() {
            moved |= self.service(peer, Interest::IN | Interest::OUT, outlet)?;
            hot += 1;
        }
        if outlet.paused && self.shortcuts < SHORTCUTS {
            self.shortcuts += 1;
            return Ok(moved);
        }
        self.shortcuts = 0;
        let gap = match hot {
            0 => Duration::ZERO,
            _ if self.open.len() > hot => GAP_WITH_COLD_STREAMS,
            _ => GAP_OTHERWISE,
        };
        let now = self.epoch.elapsed();
        if now >= self.last_sweep + gap {
            self.last_sweep = now;
            moved |= self.sweep(outlet, now)?;
        }
        if let Some(hot) = self.tally.verdict().filter(|&hot| hot != self.hot) {
            self.set_hot(hot)?;
        }
        Ok(moved)
    }

    /// Attends to every socket that the poller finds ready, and then to timers.
    #[inline(never)]
    fn sweep(&mut self, outlet: &mut Outlet<'_>, now: Duration) -> Result<bool, Fault> {
        let mut space = [MaybeUninit::uninit(); BATCH];
        let events = self.poller.ready(&mut space)?;
        let mut moved = false;
        for event in events {
            match Token::of(event) {
                Token::Stream(peer) => moved |= self.service(peer, event.flags, outlet)?,
                Token::Call(id) => self.switchboard.service(id, &self.poller, now)?,
                Token::Listener(index) => self.switchboard.accept(index, &self.poller, now)?,
            }
            // Strangers are no progress, but the end of a handshake may be what a close awaits.
            moved |= self.is_closing;
        }
        if self.switchboard.connector.deadline().is_some_and(|at| at <= now) {
            self.switchboard.tick(&self.poller, now)?;
        }
        while let Some((peer, socket)) = self.switchboard.chosen.pop() {
            let tuned = socket.tune_for_frames(&self.switchboard.tuning);
            tuned.map_err(|errno| self.lost(peer, &errno.into()))?;
            self.streams[peer as usize] = Some(Box::new(Stream::new(peer, socket)));
            self.open.insert(peer);
            self.counts.connections += 1;
            self.after_write(peer)?;
            moved = true;
        }
        if !self.in_doubt.is_empty() && self.next_check <= now {
            self.check_delivery(now)?;
        }
        Ok(moved)
    }

    /// Looks for hosts that have stopped acknowledging. Keep-alives cover only idle connections.
    #[cold]
    fn check_delivery(&mut self, now: Duration) -> Result<(), Fault> {
        let timeout = self.switchboard.tuning.timeout;
        self.next_check = now + timeout / 10;
        for peer in mem::take(&mut self.in_doubt) {
            let Some(stream) = self.streams[peer as usize].as_deref_mut() else { continue };
            match stream.watched.socket.delivery(timeout) {
                Ok(Delivery::Acknowledged) => stream.in_doubt = false,
                Ok(Delivery::UnderWay) => self.in_doubt.push(peer),
                Ok(Delivery::Silent) => {
                    return Err(self.lost(peer, &rustix::io::Errno::TIMEDOUT.into()));
                }
                Err(error) => return Err(self.lost(peer, &error)),
            }
        }
        Ok(())
    }
}

impl Transport for Tcp {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn limits(&self) -> Limits {
        Limits { max_frame: MAX_FRAME, eager: EAGER, put_from: None, poll_is_costly: true }
    }

    fn reaches(&mut self, peer: Rank) -> Result<bool, Fault> {
        Ok(peer != self.rank
            && (peer as usize) < self.streams.len()
            && self.switchboard.knows(peer)?)
    }

    fn reserve(&mut self, peer: Rank, len: usize) -> Result<RawBytesMut<'_>, Refusal> {
        self.begin(peer, len, len)
    }

    fn commit(&mut self, peer: Rank) -> Result<Taken, Fault> {
        // SAFETY: nothing is lent.
        unsafe { self.finish(peer, RawBytes::EMPTY, false) }
    }

    fn send(&mut self, peer: Rank, header: &[u8], payload: RawBytes<'_>) -> Result<Taken, Refusal> {
        // SAFETY: nothing is lent.
        unsafe { self.transmit(peer, header, payload, false) }
    }

    unsafe fn lend(
        &mut self,
        peer: Rank,
        header: &[u8],
        payload: RawBytes<'_>,
    ) -> Result<Taken, Refusal> {
        // SAFETY: the caller's promise.
        unsafe { self.transmit(peer, header, payload, true) }
    }

    fn poll(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        let mut spares = mem::take(&mut self.spares);
        let mut outlet = Outlet { receiver, spares: &mut spares, paused: false, placed: 0 };
        let moved = self.guarded(|this| this.poll_into(&mut outlet));
        self.counts.placed += outlet.placed;
        self.spares = spares;
        moved
    }

    fn is_flushed(&self, peer: Rank) -> bool {
        self.stream(peer).is_none_or(Stream::is_flushed)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.poller.descriptor())
    }

    fn arm(&mut self) -> Result<Armed, Fault> {
        // Epoll reports states and not changes, so what is already there makes it readable too.
        self.guarded(|this| this.set_hot(Few::default()))?;
        self.tally = Tally::default();
        let check = (!self.in_doubt.is_empty()).then_some(self.next_check);
        let deadline = check.into_iter().chain(self.switchboard.connector.deadline()).min();
        Ok(match deadline.map(|at| at.checked_sub(self.epoch.elapsed())) {
            None => Armed::Idle,
            Some(None) => Armed::Ready,
            Some(Some(left)) => Armed::IdleFor(left),
        })
    }

    fn disarm(&mut self) {}

    /// Completes when every connected peer has closed too. A socket that is closed while the peer
    /// may still write is reset, and the frames that it has yet to deliver are lost.
    fn close(&mut self) -> Result<bool, Fault> {
        self.guarded(|this| {
            if !mem::replace(&mut this.is_closing, true) {
                this.open.clone().into_iter().try_for_each(|peer| this.after_write(peer))?;
            }
            Ok(this.open.is_empty() && !this.switchboard.connector.is_busy())
        })
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let counts = &self.counts;
        vec![
            ("connections", counts.connections),
            ("strangers_dropped", self.switchboard.connector.strangers()),
            ("frames_sent", counts.frames),
            ("frames_buffered", counts.buffered),
            ("bytes_read_in_place", counts.placed),
            ("reads_without_epoll", counts.hot_reads),
            ("busy_connecting", counts.connecting),
            ("busy_queue_full", counts.queue_full),
        ]
    }
}
