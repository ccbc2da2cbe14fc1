//! Taking what a poll finds. Nothing here trusts a frame's ids or lengths, or calls a transport.

use std::mem;

use oxmpi_btl::{COMBINE_UNIT, Fault, Flow, FrameHead, Landing, Rank, Receiver};

use crate::backlog::Control;
use crate::envelope::Envelope;
use crate::message::Body;
use crate::operation::{End, Stage};
use crate::peer::Peer;
use crate::receive_state::ReceiveState;
use crate::state::State;
use crate::storage::Storage;
use crate::wire::{Frame, Rts, whole_message};

/// Where a frame's data belongs.
#[derive(Clone, Copy)]
struct Destination {
    receive: u32,
    offset: usize,
    /// The bytes that this frame is a piece of.
    total: usize,
}

impl Receiver for State {
    #[inline]
    fn frame(&mut self, from: Rank, bytes: &[u8]) -> Flow {
        if let Some((label, data)) = whole_message(bytes)
            && self.is_peer(from)
            && let peer @ Peer { arriving: None, .. } = &mut self.peers[from]
        {
            peer.messages_received += 1;
            return self.on_whole(Envelope { peer: from, label, len: data.len() }, data);
        }
        self.on_other(from, bytes)
    }

    fn departed(&mut self, peer: Rank) {
        if peer >= self.job_size && self.is_peer(peer) {
            let peer = &mut self.peers[peer];
            peer.has_departed = true;
            peer.backlog.control.retain(|it| !matches!(it, Control::Frame(Frame::Credit { .. })));
        }
    }

    fn put_done(&mut self, token: u64) {
        self.on_transfer_done(token, Self::on_put_done);
    }

    fn get_done(&mut self, token: u64) {
        self.on_transfer_done(token, Self::on_get_done);
    }

    unsafe fn place(&mut self, from: Rank, head: &FrameHead, len: usize) -> Option<Landing> {
        if len == 0 || !self.is_from_its_transport(from) {
            return None;
        }
        let Destination { receive, offset, .. } =
            self.destination(from, Frame::decode(head)?.0, len)?;
        let data = &self.operations[receive].data;
        let start = data.start().filter(|_| offset + len <= data.len())?.wrapping_add(offset);
        self.peers[from].landing = Some(receive);
        // SAFETY: the bytes lie in the receive's room. It cannot be abandoned while they land, and
        // cannot end: its sender cannot put, and no other data of that peer is taken meanwhile.
        Some(unsafe { Landing::new(start) })
    }

    unsafe fn landed(&mut self, from: Rank, head: &FrameHead, len: usize) -> Flow {
        self.on_landed(from, head, len).unwrap_or_else(|| self.reject(from))
    }
}

impl State {
    #[inline(always)]
    pub(crate) fn is_peer(&self, rank: Rank) -> bool {
        (rank as usize) < self.peers.count() && rank != self.rank
    }

    /// Whether the transport that is being polled may speak for `rank`.
    fn is_from_its_transport(&mut self, rank: Rank) -> bool {
        self.is_peer(rank) && self.peers[rank].bind(self.polled)
    }

    /// Takes a message that came in one frame.
    #[inline(always)]
    fn on_whole(&mut self, envelope: Envelope, data: &[u8]) -> Flow {
        let Some(receive) = self.match_posted(&envelope) else {
            self.keep_whole(envelope, data);
            // A probe may be waiting for it, and looking for another would cost a cache miss.
            return if self.unexpected.len() == 1 { self.after_receive() } else { Flow::Continue };
        };
        // SAFETY: the receive has not ended, so its room is writable.
        unsafe { self.operations[receive].data.write(0, data.into()) };
        self.operations.end(receive, End::Received);
        self.owe(envelope.peer, envelope.len);
        self.after_receive()
    }

    #[inline(never)]
    fn keep_whole(&mut self, envelope: Envelope, data: &[u8]) {
        let charge = self.charge_eager(envelope.peer, envelope.len);
        let body = Body::filled(data.len(), &mut self.spares, |mut room| room.put(data.into()));
        self.keep(envelope, body, charge);
    }

    /// With no receive left, the next frame would only have to be copied twice.
    #[inline]
    fn after_receive(&self) -> Flow {
        if self.posted.is_empty() { Flow::Pause } else { Flow::Continue }
    }

    #[inline(never)]
    fn on_other(&mut self, from: Rank, bytes: &[u8]) -> Flow {
        self.dispatch(from, bytes).unwrap_or_else(|| self.reject(from))
    }

    /// `None` if the frame breaks the protocol.
    fn dispatch(&mut self, from: Rank, bytes: &[u8]) -> Option<Flow> {
        self.is_from_its_transport(from).then_some(())?;
        let (frame, data) = Frame::decode(bytes)?;
        match frame {
            Frame::Eager { .. } | Frame::More | Frame::Data { .. } => {
                let to = self.destination(from, frame, data.len())?;
                // SAFETY: the receive has not ended, so its room is writable.
                unsafe {
                    self.operations[to.receive].data.write_piece(to.offset, data.into(), to.total)
                };
                return self.advance(from, to, data.len());
            }
            Frame::PutFin { receive } => {
                self.revoke_target(from, receive)?.then_some(())?;
                let to = self.next_piece(receive)?;
                return self.advance(from, to, to.total);
            }
            Frame::Rts { label, len, rts } => {
                self.on_rts(Envelope { peer: from, label, len }, rts)?;
                return Some(Flow::Continue);
            }
            Frame::Reply { send, reply } => self.on_reply(from, send, reply)?,
            Frame::Credit { bytes } => {
                let peer = &mut self.peers[from];
                (peer.spent, peer.has_polled_for_credit) = (peer.spent.checked_sub(bytes)?, false);
            }
            Frame::Recall { send, what } => {
                if self.grant_recall(from, send, what) {
                    let ack = Control::Frame(Frame::RecallAck { send, what });
                    self.peers.backlog(from).control.push_back(ack);
                }
            }
            Frame::RecallAck { send, what } => self.on_recall_ack(from, send, what)?,
        }
        self.peers[from].other_frames_received += 1;
        Some(Flow::Continue)
    }

    fn on_rts(&mut self, envelope: Envelope, rts: Rts) -> Option<()> {
        self.peers[envelope.peer].messages_received += 1;
        match self.match_posted(&envelope) {
            Some(receive) => {
                if rts.is_held {
                    self.grant(envelope.peer, envelope.len);
                }
                self.match_rts(receive, rts);
            }
            None if self.remote_messages.contains_key(&(envelope.peer, rts.send)) => return None,
            None => self.keep_remote(envelope, rts),
        }
        Some(())
    }

    fn on_landed(&mut self, from: Rank, head: &FrameHead, len: usize) -> Option<Flow> {
        self.is_from_its_transport(from).then_some(())?;
        let placed = self.peers[from].landing.take()?;
        let to = self.destination(from, Frame::decode(head)?.0, len)?;
        (to.receive == placed).then_some(())?;
        self.advance(from, to, len)
    }

    fn on_transfer_done(&mut self, token: u64, on_done: fn(&mut Self, Rank, u32) -> Option<()>) {
        let id = token as u32;
        let peer = self.operations.get(id).map(|operation| operation.message.peer);
        let peer = peer.filter(|&peer| self.is_from_its_transport(peer));
        if peer.and_then(|peer| on_done(self, peer, id)).is_none() {
            let message = "a transport reported the end of a transfer that was not under way";
            self.fault.get_or_insert_with(|| Fault::new(message));
        }
    }

    /// Where a frame with `len` bytes of data goes. Until [`Self::advance`], asking again about the
    /// same frame gives the same answer and changes nothing.
    fn destination(&mut self, from: Rank, frame: Frame, len: usize) -> Option<Destination> {
        let peer = &self.peers[from];
        let receive = match (frame, peer.arriving) {
            _ if peer.landing.is_some() => return None,
            (Frame::Eager { .. }, Some(receive)) if peer.is_in_first_frame => receive,
            (Frame::Eager { label, len }, None) if len > 0 => {
                self.begin_eager(Envelope { peer: from, label, len })
            }
            (Frame::More, Some(receive)) => receive,
            // If the sender had a key, it has declined to put.
            (Frame::Data { receive }, _) => self.revoke_target(from, receive).map(|_| receive)?,
            _ => return None,
        };
        let to = self.next_piece(receive)?;
        let left = to.total - to.offset;
        (len == left || len < left && len.is_multiple_of(COMBINE_UNIT)).then_some(to)
    }

    fn next_piece(&self, receive: u32) -> Option<Destination> {
        let operation = &self.operations[receive];
        let (offset, total) = match operation.stage {
            Stage::Receive(ReceiveState::Eager { received }) => (received, operation.message.len),
            Stage::Receive(ReceiveState::Arriving { part, received, .. }) => (received, part.len),
            _ => return None,
        };
        Some(Destination { receive, offset, total })
    }

    /// Finds a receive for an eager message that may come in pieces.
    fn begin_eager(&mut self, envelope: Envelope) -> u32 {
        let receive = if let Some(receive) = self.match_posted(&envelope) {
            self.owe(envelope.peer, envelope.len);
            receive
        } else {
            let charge = self.charge_eager(envelope.peer, envelope.len);
            let message = self.keep(envelope, Body::Stored(Storage::new(0)), charge);
            self.start_filling(message)
        };
        self.operations[receive].stage = Stage::Receive(ReceiveState::Eager { received: 0 });
        let peer = &mut self.peers[envelope.peer];
        (peer.arriving, peer.is_in_first_frame) = (Some(receive), true);
        receive
    }

    /// Notes that a frame has brought `len` bytes to their destination.
    fn advance(&mut self, from: Rank, to: Destination, len: usize) -> Option<Flow> {
        let peer = &mut self.peers[from];
        if peer.arriving == Some(to.receive) && mem::take(&mut peer.is_in_first_frame) {
            peer.messages_received += 1;
        } else {
            peer.other_frames_received += 1;
        }
        match self.operations.receive_from(to.receive, from)? {
            ReceiveState::Eager { received } | ReceiveState::Arriving { received, .. }
                if to.offset + len < to.total =>
            {
                *received += len;
                return Some(Flow::Continue);
            }
            &mut ReceiveState::Arriving { origin, part, .. } => {
                self.on_part_arrived(to.receive, origin, part.rest);
            }
            _ => {
                peer.arriving = None;
                self.end_receive(to.receive);
            }
        }
        Some(self.after_receive())
    }

    #[cold]
    fn reject(&mut self, peer: Rank) -> Flow {
        self.fault.get_or_insert_with(|| {
            Fault::new(format!(
                "rank {peer} sent a frame that makes no sense: check that every rank runs the \
                 same version of oxmpi, and that the program does not overwrite memory"
            ))
        });
        Flow::Pause
    }
}
