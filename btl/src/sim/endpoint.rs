//! One rank's end of a simulated network.

use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::os::fd::BorrowedFd;

use super::fabric::{Delivery, Frame, Loan, SharedFabric};
use crate::{
    Access, Armed, Fault, Flow, FrameHead, Get, GetStatus, InMemory, Limits, OneSided, Put, Rank,
    RawBytes, RawBytesMut, Receiver, Refusal, RemoteKey, Rendezvous, Taken, Transport,
};

/// One rank's [`Transport`] on a [`Network`](super::Network). It refuses misuse that a real one might let pass.
pub struct Endpoint {
    fabric: SharedFabric,
    rank: Rank,
    reach: Range<Rank>,
    reserved_for: Option<Rank>,
    reserved: Vec<MaybeUninit<u8>>,
    peeked: Option<(Rank, Frame)>,
    counts: Counts,
}

#[derive(Default)]
struct Counts {
    frames: u64,
    buffered: u64,
    placed: u64,
    puts: u64,
    gets: u64,
    late_gets: u64,
    consumed: u64,
    /// Those that it was asked about, and has not heard the end of.
    open_rendezvous: u64,
    sleeps_through_fins: u64,
    /// By reason.
    busy: [u64; 3],
}

impl Endpoint {
    pub(super) fn new(fabric: SharedFabric, rank: Rank) -> Self {
        let reach = 0..fabric.lock().ranks();
        assert!(reach.contains(&rank), "the network has no rank {rank}");
        Self {
            fabric,
            rank,
            reach,
            reserved_for: None,
            reserved: Vec::new(),
            peeked: None,
            counts: Counts::default(),
        }
    }

    /// Makes it reach only `ranks`, as shared memory reaches only a node.
    #[must_use]
    pub fn within(mut self, ranks: Range<Rank>) -> Self {
        self.reach = ranks;
        self
    }

    fn admit(&mut self, peer: Rank, len: usize) -> Result<(), Refusal> {
        assert!(self.reserved_for.is_none(), "a reserved frame was not committed");
        let verdict = self.fabric.lock().admit(self.rank, peer, len);
        if let Err(Refusal::Busy(reason)) = verdict {
            self.counts.busy[reason as usize] += 1;
        }
        verdict
    }

    /// # Safety
    /// `tail` lasts as the payload of [`Transport::lend`] does.
    unsafe fn take(&mut self, peer: Rank, frame: Frame, tail: Loan) -> Taken {
        // SAFETY: the caller's promise.
        let taken = unsafe { self.fabric.lock().take(self.rank, peer, frame, tail) };
        self.counts.frames += 1;
        self.counts.buffered += u64::from(taken == Taken::Buffered);
        taken
    }

    fn deliver(&mut self, delivery: Delivery, receiver: &mut dyn Receiver) -> Flow {
        match delivery {
            Delivery::Frame { from, frame } => receiver.frame(from, &frame),
            Delivery::Place { from, frame } => {
                // SAFETY: only the rest of the frame is written there, just before `landed`.
                let place =
                    |(head, rest): (_, &[_])| unsafe { receiver.place(from, head, rest.len()) };
                let Some(landing) = split(&frame).and_then(place) else {
                    return receiver.frame(from, &frame);
                };
                self.counts.placed += 1;
                self.fabric.lock().defer(from, self.rank, frame, landing);
                Flow::Continue
            }
            Delivery::Land { from, frame, landing } => {
                let (head, rest) = split(&frame).expect("it was split when it was placed");
                // SAFETY: the receiver made the landing for this many bytes.
                unsafe { RawBytesMut::new(landing.start(), rest.len()) }.put(rest.into());
                // SAFETY: they have just been written.
                unsafe { receiver.landed(from, head, rest.len()) }
            }
            Delivery::GetDone { token } => {
                receiver.get_done(token);
                Flow::Continue
            }
            Delivery::PutDone { token } => {
                receiver.put_done(token);
                Flow::Continue
            }
        }
    }
}

/// The head and the rest of a frame that has both.
fn split(frame: &[u8]) -> Option<(&FrameHead, &[u8])> {
    frame.split_first_chunk().filter(|(_, rest)| !rest.is_empty())
}

impl Transport for Endpoint {
    fn name(&self) -> &'static str {
        "sim"
    }

    fn limits(&self) -> Limits {
        self.fabric.lock().config.limits
    }

    fn reaches(&mut self, peer: Rank) -> Result<bool, Fault> {
        Ok(peer != self.rank && self.reach.contains(&peer))
    }

    fn reserve(&mut self, peer: Rank, len: usize) -> Result<RawBytesMut<'_>, Refusal> {
        self.admit(peer, len)?;
        self.reserved_for = Some(peer);
        // Bytes that the caller fails to fill stand out, and are the same on every run.
        self.reserved = vec![MaybeUninit::new(0xdb); len];
        Ok(self.reserved.as_mut_slice().into())
    }

    fn commit(&mut self, peer: Rank) -> Result<Taken, Fault> {
        assert_eq!(self.reserved_for.take(), Some(peer), "the frame was not reserved");
        let mut frame = Vec::new();
        RawBytes::from(&mem::take(&mut self.reserved)[..]).append_to(&mut frame);
        // SAFETY: nothing is lent.
        Ok(unsafe { self.take(peer, frame, Loan::NONE) })
    }

    unsafe fn lend(
        &mut self,
        peer: Rank,
        header: &[u8],
        payload: RawBytes<'_>,
    ) -> Result<Taken, Refusal> {
        let len = header.len() + payload.len();
        self.admit(peer, len)?;
        let mut frame = Vec::with_capacity(len);
        frame.extend_from_slice(header);
        let tail = Loan { start: payload.as_ptr().cast_mut(), len: payload.len() };
        // SAFETY: the caller's promise.
        Ok(unsafe { self.take(peer, frame, tail) })
    }

    fn poll(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        assert!(self.reserved_for.is_none(), "a reserved frame was not committed");
        self.peeked = None;
        if !self.fabric.lock().begin_poll(self.rank) {
            return Ok(false);
        }
        loop {
            let Some(delivery) = self.fabric.lock().next_delivery(self.rank)? else {
                return Ok(true);
            };
            let flow = self.deliver(delivery, receiver);
            if flow == Flow::Pause && self.fabric.lock().random.chance(50) {
                return Ok(true);
            }
        }
    }

    fn is_flushed(&self, peer: Rank) -> bool {
        self.fabric.lock().is_flushed(self.rank, peer)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn arm(&mut self) -> Result<Armed, Fault> {
        Ok(if self.fabric.lock().has_events(self.rank) { Armed::Ready } else { Armed::Idle })
    }

    fn disarm(&mut self) {}

    fn close(&mut self) -> Result<bool, Fault> {
        Ok(!self.fabric.lock().holds_frames(self.rank))
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let counts = &self.counts;
        vec![
            ("frames_sent", counts.frames),
            ("frames_buffered", counts.buffered),
            ("frames_placed", counts.placed),
            ("frames_consumed", counts.consumed),
            ("puts", counts.puts),
            ("gets", counts.gets),
            ("late_gets", counts.late_gets),
            ("exposed", self.fabric.lock().exposed_by(self.rank) as u64),
            ("open_rendezvous", counts.open_rendezvous),
            ("sleeps_through_fins", counts.sleeps_through_fins),
            ("busy_connecting", counts.busy[0]),
            ("busy_queue_full", counts.busy[1]),
            ("busy_no_buffers", counts.busy[2]),
        ]
    }

    fn in_memory(&mut self) -> Option<&mut dyn InMemory> {
        let config = self.fabric.lock().config;
        (config.in_memory && config.buffered == 0).then_some(self)
    }

    fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        self.limits().put_from.is_some().then_some(self)
    }
}

impl InMemory for Endpoint {
    fn linger(&mut self) {}

    fn peek(&mut self, peer: Rank, _: bool) -> Option<&[u8]> {
        self.peeked = self.fabric.lock().peek(peer, self.rank).map(|frame| (peer, frame));
        self.peeked.as_ref().map(|(_, frame)| &frame[..])
    }

    fn consume(&mut self) -> Result<(), Fault> {
        let (peer, _) = self.peeked.take().expect("no frame was peeked at");
        self.fabric.lock().consume(peer, self.rank);
        self.counts.consumed += 1;
        Ok(())
    }
}

// SAFETY: the fabric copies frames whole, and checks each transfer against the exposed regions.
unsafe impl OneSided for Endpoint {
    unsafe fn expose(
        &mut self,
        peer: Rank,
        start: *mut u8,
        len: usize,
        access: Access,
    ) -> Option<RemoteKey> {
        self.fabric.lock().expose(self.rank, peer, Loan { start, len }, access)
    }

    fn revoke(&mut self, key: RemoteKey) {
        self.fabric.lock().revoke(key);
    }

    unsafe fn put(&mut self, peer: Rank, put: Put<'_>) -> Result<bool, Refusal> {
        // SAFETY: the caller's promise.
        let is_started = unsafe { self.fabric.lock().put(self.rank, peer, put) }?;
        self.counts.puts += u64::from(is_started);
        Ok(is_started)
    }

    fn has_get(&self) -> bool {
        self.fabric.lock().config.has_get
    }

    unsafe fn get(&mut self, peer: Rank, get: Get) -> Result<GetStatus, Fault> {
        // SAFETY: the caller's promise.
        let status = unsafe { self.fabric.lock().get(self.rank, peer, get) }?;
        self.counts.gets += u64::from(status != GetStatus::Declined);
        self.counts.late_gets += u64::from(status == GetStatus::Started);
        Ok(status)
    }

    fn share_to_get(&mut self, _: Rank, Rendezvous { len, .. }: Rendezvous) -> Option<usize> {
        self.counts.open_rendezvous += 1;
        self.fabric.lock().random.pick(&[None, Some(0), Some(len / 2), Some(len - 1), Some(len)])
    }

    fn rendezvous_ended(&mut self, _: Rank) {
        let open = self.counts.open_rendezvous.checked_sub(1);
        self.counts.open_rendezvous = open.expect("only a rendezvous that it was asked about ends");
    }

    fn sleep_through_fins(&mut self) {
        self.counts.sleeps_through_fins += 1;
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.fabric.lock().end(self.rank);
    }
}
