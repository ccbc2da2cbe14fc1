//! Short cuts for the commonest cases. Each either does its whole job or changes nothing, and the
//! caller then takes the general way.

use oxmpi_btl::{Fault, Rank, Refusal};

use crate::flow::cost;
use crate::matching::Key;
use crate::operation::Stage;
use crate::outbound::write_frame;
use crate::peer::Route;
use crate::wire::Frame;
use crate::{ANY_TAG, Engine, Envelope, Id, Label, Sink, Source};

impl Engine {
    /// Makes a standard send, if it can end at once.
    ///
    /// # Safety
    /// The data is readable.
    #[inline(always)]
    pub unsafe fn try_send(
        &mut self,
        to: Rank,
        label: Label,
        source: Source,
    ) -> Result<bool, Fault> {
        let (len, peer) = (source.len(), self.state.peers.known_or_blank(to));
        let spent = peer.spent + cost(len);
        if len >= peer.express || !peer.route.is_memory || spent > self.state.budget.window {
            return Ok(false);
        }
        let transport = &mut *self.transports[peer.route.transport];
        // SAFETY: the caller's promise, and this transport keeps nothing borrowed.
        match unsafe { write_frame(transport, to, Frame::Eager { label, len }, &source.0, 0, len) }
        {
            Ok(_) => {
                peer.note_eager(len);
                Ok(true)
            }
            Err(Refusal::Busy(_)) => Ok(false),
            Err(Refusal::Fault(fault)) => Err(fault),
        }
    }

    /// Receives with no operation, if there is no other to attend to, and if the next frame from
    /// `from`, which is a rank of the job, is a whole message that matches and fits. It waits for that
    /// frame for a moment, if `may_linger`.
    ///
    /// # Safety
    /// The room is writable, and nothing else uses it.
    #[inline(always)]
    pub unsafe fn try_receive(
        &mut self,
        from: Rank,
        label: Label,
        sink: Sink,
        may_linger: bool,
    ) -> Result<Option<Envelope>, Fault> {
        let state = &mut self.state;
        let peer = state.peers.known_or_blank(from);
        if !peer.is_routed {
            return self.route_if_near(from).map(|()| None);
        }
        // Now and then the general way is taken, and polls everything, so that no peer starves.
        let polls = self.quick_polls.wrapping_add(1);
        if !peer.route.is_memory
            || polls.is_multiple_of(Self::QUICK_POLLS)
            || state.unexpected.len() > 0
            || !state.operations.is_empty()
        {
            return Ok(None);
        }
        // A message in pieces is taken sooner if its receive is posted while it is awaited.
        let may_linger = may_linger && sink.len() <= Route::SHORTEST_PIECE;
        let transport = &mut *self.transports[peer.route.transport];
        let Some((Frame::Eager { label: sent, len }, data)) =
            transport.peek(from, may_linger).and_then(Frame::decode)
        else {
            return Ok(None);
        };
        if sent.context != label.context
            || (sent.tag != label.tag && label.tag != ANY_TAG)
            || !label.admits(sent.signature)
            || data.len() != len
            || len > sink.len()
        {
            return Ok(None);
        }
        // SAFETY: the caller's promise.
        unsafe { sink.0.write(0, data) };
        transport.pass()?;
        self.quick_polls = polls;
        state.counts.messages_received += 1;
        if peer.owe(len, state.budget.window) {
            state.repay(from);
            self.flush()?;
        }
        Ok(Some(Envelope { peer: from, label: sent, len }))
    }

    /// Starts a receive, if no message has come unexpected.
    ///
    /// # Safety
    /// As for [`receive`](Self::receive).
    #[inline(always)]
    pub unsafe fn try_post(&mut self, from: Rank, label: Label, sink: Sink) -> Option<Id> {
        let state = &mut self.state;
        if state.unexpected.len() > 0 {
            return None;
        }
        let id = state.operations.insert(Stage::Posted, from, label, sink.0);
        state.posted.push(Key::new(from, &label), id);
        Some(Id(id))
    }

    /// For a caller whose [progress](Self::progress) has just found nothing: waits a moment for a
    /// frame, in a tighter loop than polls make, if there is nothing else that could happen.
    #[inline]
    pub fn linger(&mut self) -> bool {
        match &mut self.transports[..] {
            [only] if self.state.peers.busy.is_empty() => only.linger(),
            _ => false,
        }
    }
}
