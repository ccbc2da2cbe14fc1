//! One rank's end of a simulated network.

use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::os::fd::BorrowedFd;

use super::Network;
use super::fabric::{Delivery, Frame, Loan, append};
use crate::{
    Armed, Fault, Flow, FrameHead, Limits, Put, Rank, RawBytes, RawBytesMut, Receiver, Refusal,
    Taken, Transport, WindowKey,
};

/// One rank's [`Transport`] on a [`Network`]. It refuses misuse that a real one might let pass.
pub struct Endpoint {
    network: Network,
    rank: Rank,
    reach: Range<Rank>,
    reserved_for: Option<Rank>,
    frame: Frame,
    counts: Counts,
}

#[derive(Default)]
struct Counts {
    frames: u64,
    buffered: u64,
    placed: u64,
    puts: u64,
    /// By reason.
    busy: [u64; 3],
}

impl Endpoint {
    pub(super) fn new(network: Network, rank: Rank) -> Self {
        let reach = 0..network.fabric().ranks();
        assert!(reach.contains(&rank), "the network has no rank {rank}");
        Self {
            network,
            rank,
            reach,
            reserved_for: None,
            frame: Vec::new(),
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
        let verdict = self.network.fabric().admit(self.rank, peer, len);
        if let Err(Refusal::Busy(reason)) = verdict {
            self.counts.busy[reason as usize] += 1;
        }
        verdict
    }

    /// # Safety
    /// `tail` lasts as the payload of [`Transport::lend`] does.
    unsafe fn take(&mut self, peer: Rank, frame: Frame, tail: Loan) -> Taken {
        // SAFETY: the caller's promise.
        let taken = unsafe { self.network.fabric().take(self.rank, peer, frame, tail) };
        self.counts.frames += 1;
        self.counts.buffered += u64::from(taken == Taken::Buffered);
        taken
    }

    fn deliver(&mut self, delivery: Delivery, receiver: &mut dyn Receiver) -> Flow {
        match delivery {
            Delivery::Frame { from, frame } => receiver.frame(from, frame[..].into()),
            Delivery::Offer { from, frame } => {
                let offer = |(head, rest): (_, &[_])| receiver.place(from, &head, rest.len());
                let Some(landing) = split(&frame).and_then(offer) else {
                    return receiver.frame(from, frame[..].into());
                };
                self.counts.placed += 1;
                self.network.fabric().defer(from, self.rank, frame, landing);
                Flow::Continue
            }
            Delivery::Land { from, frame, landing } => {
                let (head, rest) = split(&frame).expect("it was split when it was offered");
                // SAFETY: the receiver made the landing for this many bytes.
                unsafe { RawBytesMut::new(landing.start(), rest.len()) }.put(rest.into());
                receiver.landed(from, &head, rest.len())
            }
            Delivery::PutDone { token } => {
                receiver.put_done(token);
                Flow::Continue
            }
        }
    }
}

/// The head and the rest of a frame that has both.
fn split(frame: &Frame) -> Option<(FrameHead, &[MaybeUninit<u8>])> {
    let (head, rest) = frame.split_first_chunk().filter(|(_, rest)| !rest.is_empty())?;
    // SAFETY: senders initialise a frame's head, as `FrameHead` requires.
    Some((head.map(|byte| unsafe { byte.assume_init() }), rest))
}

impl Transport for Endpoint {
    fn name(&self) -> &'static str {
        "sim"
    }

    fn limits(&self) -> Limits {
        self.network.fabric().config.limits
    }

    fn reaches(&mut self, peer: Rank) -> Result<bool, Fault> {
        Ok(peer != self.rank && self.reach.contains(&peer))
    }

    fn reserve(&mut self, peer: Rank, len: usize) -> Result<RawBytesMut<'_>, Refusal> {
        self.admit(peer, len)?;
        self.reserved_for = Some(peer);
        // Bytes that the caller fails to fill stand out, and are the same on every run.
        self.frame = vec![MaybeUninit::new(0xdb); len];
        Ok(self.frame.as_mut_slice().into())
    }

    fn commit(&mut self, peer: Rank) -> Result<Taken, Fault> {
        assert_eq!(self.reserved_for.take(), Some(peer), "the frame was not reserved");
        let frame = mem::take(&mut self.frame);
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
        append(&mut frame, header.into());
        let tail = Loan { start: payload.as_ptr().cast_mut(), len: payload.len() };
        // SAFETY: the caller's promise.
        Ok(unsafe { self.take(peer, frame, tail) })
    }

    fn poll(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        assert!(self.reserved_for.is_none(), "a reserved frame was not committed");
        if !self.network.fabric().begin_poll(self.rank) {
            return Ok(false);
        }
        loop {
            let Some(delivery) = self.network.fabric().next_delivery(self.rank)? else {
                return Ok(true);
            };
            let flow = self.deliver(delivery, receiver);
            if flow == Flow::Pause && self.network.fabric().heeds_pause() {
                return Ok(true);
            }
        }
    }

    fn is_flushed(&self, peer: Rank) -> bool {
        self.network.fabric().is_flushed(self.rank, peer)
    }

    unsafe fn expose(&mut self, peer: Rank, start: *mut u8, len: usize) -> Option<WindowKey> {
        self.network.fabric().expose(self.rank, peer, Loan { start, len })
    }

    fn withdraw(&mut self, window: WindowKey) {
        self.network.fabric().withdraw(window);
    }

    unsafe fn put(&mut self, peer: Rank, put: Put<'_>) -> Result<bool, Refusal> {
        // SAFETY: the caller's promise.
        let started = unsafe { self.network.fabric().put(self.rank, peer, put) }?;
        self.counts.puts += u64::from(started);
        Ok(started)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn arm(&mut self) -> Result<Armed, Fault> {
        Ok(if self.network.fabric().has_events(self.rank) { Armed::Ready } else { Armed::Idle })
    }

    fn disarm(&mut self) {}

    fn close(&mut self) -> Result<bool, Fault> {
        Ok(!self.network.fabric().holds_frames(self.rank))
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let Counts { frames, buffered, placed, puts, busy } = self.counts;
        vec![
            ("frames_sent", frames),
            ("frames_buffered", buffered),
            ("frames_placed", placed),
            ("puts", puts),
            ("busy_connecting", busy[0]),
            ("busy_queue_full", busy[1]),
            ("busy_no_buffers", busy[2]),
        ]
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.network.fabric().end(self.rank);
    }
}
