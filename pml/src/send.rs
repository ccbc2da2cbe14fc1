//! Starting a send.

use oxmpi_btl::{Fault, Rank, Refusal, Taken};

use crate::engine::State;
use crate::flow::{Charge, cost};
use crate::message::Body;
use crate::operation::Stage;
use crate::outbound::write_frame;
use crate::wire::{Frame, Offer};
use crate::{End, Engine, Envelope, Id, Label, Source};

/// The longest message to this rank itself that is buffered.
const LONGEST_TO_SELF: usize = 256 << 10;

/// When a send may end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// As soon as its data has been taken.
    Standard,
    /// Likewise, in an exchange. The receiver is busy sending, so short pieces would not help it.
    Crossing,
    /// Not before a receive has matched it.
    Synchronous,
}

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
            && peer.spent + cost(len) <= self.state.budget.window
        {
            let transport = &mut *self.transports[peer.route.transport];
            let frame = Frame::Eager { label, len };
            // SAFETY: the caller's promise, and a send that is buffered has not ended.
            match unsafe { write_frame(transport, to, frame, &source.0, 0, len) } {
                Ok(taken) => {
                    peer.note_eager(len);
                    let is_buffered = taken == Taken::Buffered;
                    return Ok(is_buffered.then(|| self.state.await_flush(to, label, source)));
                }
                Err(Refusal::Fault(fault)) => return Err(fault),
                Err(Refusal::Busy(_)) => {}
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
        let id = self.state.operations.insert(Stage::Queued(mode), to, label, source.0);
        if to == self.state.rank {
            self.state.send_to_self(id, mode);
        } else {
            self.state.peers.backlog(to).envelopes.push_back(id);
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

    /// The protocols with no frames: an offer at once, whose data a receive copies directly.
    fn send_to_self(&mut self, send: u32, mode: Mode) {
        let operation = &mut self.operations[send];
        let (envelope, data): (Envelope, _) = (operation.message, operation.data);
        operation.stage = Stage::Offered { held: false };
        let offer = Offer { send, is_held: false, address: 0 };
        if let Some(receive) = self.match_posted(&envelope) {
            return self.accept(receive, offer);
        }
        let may_buffer = mode != Mode::Synchronous && envelope.len <= LONGEST_TO_SELF;
        if may_buffer && let Some(charge) = self.charge_held(self.rank, envelope.len) {
            let spares = &mut self.spares;
            // SAFETY: the send has not ended, so its data is readable.
            let body = Body::filled(envelope.len, spares, |out| unsafe { data.read(0, out) });
            self.keep(envelope, body, charge);
            self.operations.end(send, End::Sent);
        } else {
            self.keep(envelope, Body::Offered(offer), Charge::Nothing);
        }
    }
}
