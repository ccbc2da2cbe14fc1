//! Taking frames. Nothing here trusts a peer's ids or lengths, or calls a transport.

use oxmpi_btl::{Flow, FrameHead, Landing, Rank, RawBytes, Receiver, WindowKey};

use crate::engine::{Errand, State};
use crate::flow::Charge;
use crate::message::{Body, Storage};
use crate::operation::Stage;
use crate::peer::Control;
use crate::wire::{Frame, Offer};
use crate::{End, Envelope};

impl Receiver for State {
    #[inline]
    fn frame(&mut self, from: Rank, bytes: RawBytes<'_>) -> Flow {
        if from as usize >= self.peers.job_size() || from == self.rank {
            return self.offend(from);
        }
        match Frame::decode(bytes) {
            Some((Frame::Eager { label, len }, data))
                if data.len() == len && self.peers[from].arriving.is_none() =>
            {
                self.whole(Envelope { peer: from, label, len }, data)
            }
            _ => self.other(from, bytes),
        }
    }

    fn put_done(&mut self, token: u64) {
        self.operations.end_part(token as u32);
    }

    fn place(&mut self, from: Rank, head: &FrameHead, len: usize) -> Option<Landing> {
        if from as usize >= self.peers.job_size() || from == self.rank || len == 0 {
            return None;
        }
        let (frame, _) = Frame::decode(head.as_slice().into())?;
        let receive = self.destination(from, frame, len)?;
        let operation = &mut self.operations[receive];
        let fits = operation.moved + len <= operation.data.len();
        let start = operation.data.start().filter(|_| fits)?.wrapping_add(operation.moved);
        operation.is_pinned = true;
        // SAFETY: the bytes lie in the receive's room. It cannot be abandoned while they land, and
        // cannot end: it has no window, and no other frame of this peer comes meanwhile.
        Some(unsafe { Landing::new(start) })
    }

    fn landed(&mut self, from: Rank, head: &FrameHead, len: usize) -> Flow {
        let frame = Frame::decode(head.as_slice().into());
        let Some(receive) = frame.and_then(|(frame, _)| self.destination(from, frame, len)) else {
            return self.offend(from);
        };
        self.operations[receive].is_pinned = false;
        self.advance(from, receive, len)
    }
}

impl State {
    /// Takes a message that came in one frame.
    #[inline(always)]
    fn whole(&mut self, envelope: Envelope, data: RawBytes<'_>) -> Flow {
        self.counts.messages_received += 1;
        let Some(receive) = self.match_posted(&envelope) else {
            self.keep_whole(envelope, data);
            return Flow::Continue;
        };
        // SAFETY: the receive has not ended, so its room is writable.
        unsafe { self.operations[receive].data.write(0, data) };
        self.operations.end(receive, End::Received);
        self.owe(envelope.peer, envelope.len);
        self.after_receive()
    }

    #[inline(never)]
    fn keep_whole(&mut self, envelope: Envelope, data: RawBytes<'_>) {
        let charge = self.charge_eager(envelope.peer, envelope.len);
        let body = Body::filled(data.len(), &mut self.spares, |mut room| room.put(data));
        self.keep(envelope, body, charge);
    }

    /// With no receive left, the next frame would only have to be copied twice.
    #[inline]
    fn after_receive(&self) -> Flow {
        if self.posted.is_empty() { Flow::Pause } else { Flow::Continue }
    }

    #[inline(never)]
    fn other(&mut self, from: Rank, bytes: RawBytes<'_>) -> Flow {
        let flow = Frame::decode(bytes).and_then(|(frame, data)| self.dispatch(from, frame, data));
        flow.unwrap_or_else(|| self.offend(from))
    }

    /// `None` if the frame breaks the protocol.
    fn dispatch(&mut self, from: Rank, frame: Frame, data: RawBytes<'_>) -> Option<Flow> {
        let is_offered = |stage| matches!(stage, Stage::Offered { .. });
        match frame {
            Frame::Eager { .. } | Frame::More | Frame::Data { .. } => {
                let receive = self.destination(from, frame, data.len())?;
                let operation = &self.operations[receive];
                // SAFETY: the receive has not ended, so its room is writable.
                unsafe { operation.data.write_piece(operation.moved, data, operation.goal) };
                return Some(self.advance(from, receive, data.len()));
            }
            Frame::Offer { label, len, offer } => {
                self.offer(Envelope { peer: from, label, len }, offer);
                return Some(Flow::Continue);
            }
            Frame::Landed { receive } => {
                self.is_arriving(receive, from).then_some(())?;
                self.close_window(receive)?;
                return Some(self.advance(from, receive, self.operations[receive].goal));
            }
            Frame::Accept { send, receive, len, window, is_partial } => {
                self.operations.is_with(send, from, is_offered).then_some(())?;
                self.accepted(send, receive, len, window, is_partial)?;
            }
            Frame::Credit { bytes } => {
                self.peers[from].spent = self.peers[from].spent.checked_sub(bytes)?;
            }
            Frame::Withdraw { send, only_address } => {
                if self.withdraw(from, send, only_address) {
                    let answer = Control::Frame(Frame::Withdrawn { send, only_address });
                    self.peers.backlog(from).control.push_back(answer);
                }
            }
            Frame::Withdrawn { send, only_address } => {
                self.operations.is_with(send, from, is_offered).then_some(())?;
                self.operations.unpin(send);
                if !only_address {
                    self.operations.end(send, End::Cancelled);
                }
            }
        }
        self.counts.other_frames_received += 1;
        Some(Flow::Continue)
    }

    /// The receive that a frame with `len` bytes of data is for. Until [`Self::advance`], asking
    /// again about the same frame gives the same answer and changes nothing.
    fn destination(&mut self, from: Rank, frame: Frame, len: usize) -> Option<u32> {
        let peer = &self.peers[from];
        let receive = match (frame, peer.arriving) {
            (Frame::Eager { .. }, Some(receive)) if peer.is_opened => receive,
            (Frame::Eager { label, len }, None) if len > 0 => {
                self.open(Envelope { peer: from, label, len })
            }
            (Frame::More, Some(receive)) => receive,
            (Frame::Data { receive }, _) if self.is_arriving(receive, from) => {
                // The sender has declined any window.
                self.close_window(receive);
                receive
            }
            _ => return None,
        };
        let operation = &self.operations[receive];
        (len <= operation.goal - operation.moved).then_some(receive)
    }

    /// Whether `receive` has accepted an offer of `from`, and waits for the data.
    fn is_arriving(&self, receive: u32, from: Rank) -> bool {
        self.operations.is_with(receive, from, |stage| stage == Stage::Arriving)
            && self.operations[receive].moved < self.operations[receive].goal
            && self.peers[from].arriving != Some(receive)
    }

    /// Finds somewhere for the data of an eager message to go.
    fn open(&mut self, envelope: Envelope) -> u32 {
        let receive = if let Some(receive) = self.match_posted(&envelope) {
            self.owe(envelope.peer, envelope.len);
            receive
        } else {
            let charge = self.charge_eager(envelope.peer, envelope.len);
            let message = self.keep(envelope, Body::Stored(Storage::new(0)), charge);
            self.start_filling(message)
        };
        let operation = &mut self.operations[receive];
        (operation.stage, operation.goal) = (Stage::Arriving, envelope.len);
        let peer = &mut self.peers[envelope.peer];
        (peer.arriving, peer.is_opened) = (Some(receive), true);
        receive
    }

    /// Notes that a frame has brought `len` more bytes to `receive`.
    fn advance(&mut self, from: Rank, receive: u32, len: usize) -> Flow {
        let peer = &mut self.peers[from];
        let is_eager = peer.arriving == Some(receive);
        if is_eager && std::mem::take(&mut peer.is_opened) {
            self.counts.messages_received += 1;
        } else {
            self.counts.other_frames_received += 1;
        }
        let operation = &mut self.operations[receive];
        operation.moved += len;
        if operation.moved < operation.goal {
            return Flow::Continue;
        }
        if is_eager {
            peer.arriving = None;
        }
        self.end_receive(receive);
        self.after_receive()
    }

    fn close_window(&mut self, receive: u32) -> Option<()> {
        let operation = &mut self.operations[receive];
        self.errands.push((operation.message.peer, Errand::Withdraw(operation.window.take()?)));
        Some(())
    }

    fn offer(&mut self, envelope: Envelope, offer: Offer) {
        self.counts.messages_received += 1;
        if let Some(receive) = self.match_posted(&envelope) {
            return self.accept(receive, offer);
        }
        let message = self.keep(envelope, Body::Offered(offer), Charge::Nothing);
        if offer.is_held {
            self.budget.held.push(envelope.peer, message);
            self.fetch_held(envelope.peer);
        }
    }

    fn accepted(
        &mut self,
        send: u32,
        receive: u32,
        len: usize,
        window: Option<WindowKey>,
        is_partial: bool,
    ) -> Option<()> {
        if !is_partial {
            self.operations.unpin(send);
        }
        let operation = &mut self.operations[send];
        (len <= operation.message.len).then_some(())?;
        operation.sequel = is_partial.then_some(0);
        if len == 0 {
            self.operations.end_part(send);
            return Some(());
        }
        (operation.stage, operation.partner) = (Stage::Streaming, receive);
        (operation.goal, operation.window) = (len, window);
        self.peers.backlog(operation.message.peer).bulk.push_back(send);
        Some(())
    }

    #[cold]
    fn offend(&mut self, peer: Rank) -> Flow {
        self.offender.get_or_insert(peer);
        Flow::Pause
    }
}
