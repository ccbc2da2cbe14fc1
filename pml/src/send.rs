//! Starting a send, and sending its envelope.

use oxmpi_btl::{Fault, Rank, Refusal, Taken};

use crate::budget::cost;
use crate::data::Source;
use crate::engine::Engine;
use crate::envelope::{Envelope, Label};
use crate::link::{Link, Payload, write_frame};
use crate::log::Protocol;
use crate::message::Body;
use crate::operation::{End, Id, Stage};
use crate::send_state::{Mode, SendState, Sending};
use crate::state::State;
use crate::wire::{Frame, Rts};

impl Engine {
    /// Starts a send to a rank of the job. `None` means that it has already ended.
    ///
    /// # Safety
    /// The data stays readable and unchanged until the send ends or is abandoned.
    #[inline(always)]
    pub unsafe fn send(
        &mut self,
        to: Rank,
        label: Label,
        source: Source,
        mode: Mode,
    ) -> Result<Option<Id>, Fault> {
        let len = source.len();
        let peer = self.state.peers.known_or_blank(to);
        if len < peer.express
            && mode != Mode::Synchronous
            && peer.spent + cost(len) <= self.state.budget.most_credit
        {
            let transport = &mut *self.transports[peer.route.transport];
            let payload = Payload {
                data: &source.0,
                offset: 0,
                len,
                may_lend: true,
                may_hold: mode == Mode::Nonblocking,
            };
            // Before the call, so that nothing has to be kept across it.
            peer.note_eager(len);
            // SAFETY: the caller's promise, and a send that is buffered has not ended.
            match unsafe { write_frame(transport, to, Frame::Eager { label, len }, payload) } {
                Ok(Taken::Gone) => return Ok(None),
                Ok(Taken::Buffered) => return Ok(Some(self.state.await_flush(to, label, source))),
                Err(Refusal::Fault(fault)) => return Err(fault),
                Err(Refusal::Busy(_)) => self.state.peers[to].forget_eager(source.len()),
            }
        }
        self.enqueue(to, label, source, mode)
    }

    #[inline(never)]
    fn enqueue(
        &mut self,
        to: Rank,
        label: Label,
        source: Source,
        mode: Mode,
    ) -> Result<Option<Id>, Fault> {
        if mode != Mode::Synchronous {
            self.poll_for_credit(to, source.len())?;
        }
        let sending = Sending { state: SendState::Queued, mode, exposed: None };
        let id = self.state.operations.insert(Stage::Send(sending), to, label, source.0);
        if to == self.state.rank {
            self.state.send_to_self(id, mode);
        } else {
            self.state.peers.enqueue(to, id);
            self.flush_peer(to)?;
        }
        Ok(self.finish(Id(id)).is_none().then_some(Id(id)))
    }
}

impl State {
    #[cold]
    fn await_flush(&mut self, to: Rank, label: Label, source: Source) -> Id {
        let id = self.operations.insert(Stage::Flushing(End::Sent), to, label, source.0);
        self.peers.backlog(to).unflushed.push(id);
        Id(id)
    }

    /// The protocols with no frames: the message is stored, or its receive copies it directly.
    fn send_to_self(&mut self, send: u32, mode: Mode) {
        let operation = &mut self.operations[send];
        let (envelope, data) = (operation.message, operation.data);
        let is_short = mode != Mode::Synchronous && envelope.len <= self.tuning.self_eager;
        operation.sending().state = SendState::awaiting_cts(is_short);
        let rts = Rts { send, is_held: is_short, source: None };
        if let Some(receive) = self.match_posted(&envelope) {
            self.match_rts(receive, rts);
        } else if is_short && let Some(charge) = self.charge_held(self.rank, envelope.len) {
            let spares = &mut self.spares;
            // SAFETY: the send has not ended, so its data is readable.
            let body = Body::filled(envelope.len, spares, |out| unsafe { data.read(0, out) });
            self.keep(envelope, body, charge);
            self.operations.end(send, End::Sent);
        } else {
            self.keep_remote(envelope, rts);
        }
    }
}

impl Link<'_> {
    /// Sends the next frame of the oldest send in the queue of envelopes.
    pub(crate) fn send_envelope(&mut self, send: u32) -> Result<(), Refusal> {
        let operation = &mut self.state.operations[send];
        let (Envelope { label, len, .. }, Sending { state, mode, .. }) =
            (operation.message, *operation.sending());
        let (sent, taken) = if let SendState::Eager { sent } = state {
            self.send_piece(send, Frame::More, sent, len)?
        } else {
            let is_short = mode != Mode::Synchronous && len <= self.route.eager;
            if !is_short
                || self.state.peers[self.to].spent + cost(len) > self.state.budget.most_credit
            {
                return self.send_rts(send, is_short);
            }
            let first = self.send_piece(send, Frame::Eager { label, len }, 0, len)?;
            self.state.peers[self.to].note_eager(len);
            self.state.log.protocol(self.to, len, Protocol::Eager);
            first
        };
        if sent < len {
            self.state.operations[send].sending().state = SendState::Eager { sent };
        } else {
            self.state.peers.dequeue(self.to, send);
            self.end(send, End::Sent, taken);
        }
        Ok(())
    }
}
