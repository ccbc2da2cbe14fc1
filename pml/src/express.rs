//! Short cuts for the commonest cases. Each either does its whole job or changes nothing, and the
//! caller then takes the general way.

use oxmpi_btl::{Fault, Rank, Refusal, prefetch};

use crate::budget::cost;
use crate::data::{Sink, Source};
use crate::engine::Engine;
use crate::envelope::{ANY_SOURCE, ANY_TAG, Envelope, Label};
use crate::link::{Payload, write_frame};
use crate::matching::Key;
use crate::operation::{Id, Stage};
use crate::receive_state::ReceiveState;
use crate::wire::{Frame, whole_message};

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
        if len >= peer.express || !peer.route.is_in_memory || spent > self.state.budget.most_credit
        {
            return Ok(false);
        }
        let transport = &mut *self.transports[peer.route.transport];
        let payload = Payload { data: &source.0, offset: 0, len, may_lend: false, may_hold: false };
        // SAFETY: the caller's promise, and nothing is lent.
        match unsafe { write_frame(transport, to, Frame::Eager { label, len }, payload) } {
            Ok(_) => {
                peer.note_eager(len);
                Ok(true)
            }
            Err(Refusal::Busy(_)) => Ok(false),
            Err(Refusal::Fault(fault)) => Err(fault),
        }
    }

    /// Receives with no operation, if a whole message that matches and fits is stored. So it does if
    /// that is the next frame from `from`, and there is no operation to attend to. It waits for that
    /// frame for a moment, if `may_linger`. `from` is a rank of the job.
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
        if state.unexpected.len() > 0 {
            // SAFETY: the caller's promise.
            return unsafe { self.try_receive_stored(from, label, sink) };
        }
        let peer = state.peers.known_or_blank(from);
        if !peer.is_routed {
            return self.route_if_in_memory(from).map(|()| None);
        }
        // Now and then the general way is taken, and polls everything, so that no peer starves.
        if self.quick_polls_left == 0 || !state.operations.is_empty() {
            return Ok(None);
        }
        let Some(transport) = self.transports[peer.route.transport].in_memory() else {
            return Ok(None);
        };
        // A message in pieces is taken sooner if its receive is posted while it is awaited.
        let may_linger = may_linger && sink.len() <= peer.route.shortest_piece;
        let Some((sent, data)) = transport.peek(from, may_linger).and_then(whole_message) else {
            return Ok(None);
        };
        let len = data.len();
        if sent.context != label.context
            || (sent.tag != label.tag && label.tag != ANY_TAG)
            || !label.admits(sent.signature)
            || len > sink.len()
        {
            return Ok(None);
        }
        // SAFETY: the caller's promise.
        unsafe { sink.0.write(0, data.into()) };
        transport.consume()?;
        self.quick_polls_left -= 1;
        peer.messages_received += 1;
        if peer.owe(len, state.budget.credit) {
            state.repay(from);
            self.flush()?;
        }
        Ok(Some(Envelope { peer: from, label: sent, len }))
    }

    /// As [`try_receive`](Self::try_receive), from any source.
    ///
    /// # Safety
    /// As for `try_receive`.
    #[inline(always)]
    pub unsafe fn try_receive_any(
        &mut self,
        label: Label,
        sink: Sink,
        may_linger: bool,
    ) -> Result<Option<Envelope>, Fault> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.try_peek(ANY_SOURCE, label, may_linger) {
                Some(next) => self.try_receive(next.peer, label, sink, false),
                None => self.try_receive_stored(ANY_SOURCE, label, sink),
            }
        }
    }

    #[inline(never)]
    unsafe fn try_receive_stored(
        &mut self,
        from: Rank,
        label: Label,
        sink: Sink,
    ) -> Result<Option<Envelope>, Fault> {
        let state = &mut self.state;
        let Some(found) = state.unexpected.find(Key::new(from, &label)) else { return Ok(None) };
        let message = &state.messages[found.id as usize];
        let envelope = message.envelope;
        let is_fit = envelope.len <= sink.len() && label.admits(envelope.label.signature);
        let Some(data) = message.data().filter(|_| is_fit) else { return Ok(None) };
        // SAFETY: the caller's promise.
        unsafe { sink.0.write(0, data) };
        state.unexpected.remove(found);
        state.discard(found.id);
        self.flush().map(|_| Some(envelope))
    }

    /// As [`probe`](Self::probe), for a whole message that is still with its transport. It is the next to
    /// be stored, so a later receive with the same wildcards takes no other rank's instead.
    #[inline(always)]
    pub fn try_peek(&mut self, from: Rank, label: Label, may_linger: bool) -> Option<Envelope> {
        let state = &self.state;
        if state.unexpected.len() > 0 || !state.operations.is_empty() || self.quick_polls_left == 0
        {
            return None;
        }
        let transport = self.transports.first_mut()?.in_memory()?;
        let peer = transport.next_sender(may_linger).filter(|&peer| state.is_peer(peer))?;
        let (sent, data) = transport.peek(peer, false).and_then(whole_message)?;
        // Its receive is likely to follow.
        prefetch::for_reading(data.as_ptr());
        let is_match = Key::new(from, &label).matches(Key::new(peer, &sent));
        is_match.then_some(Envelope { peer, label: sent, len: data.len() })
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
        let id = state.operations.insert(Stage::Receive(ReceiveState::Posted), from, label, sink.0);
        state.posted.push(Key::new(from, &label), id);
        Some(Id(id))
    }

    /// Whether [progress](Self::progress) is sure to move nothing.
    #[inline(always)]
    pub fn is_idle(&mut self) -> bool {
        let [only] = &mut self.transports[..] else { return false };
        self.state.peers.busy.is_empty() && only.in_memory().is_some_and(|it| it.is_idle())
    }

    /// Starts fetching the next frames, for a caller that has other work before it makes progress.
    #[inline]
    pub fn prefetch(&mut self) {
        if let Some(transport) = self.transports.first_mut().and_then(|it| it.in_memory()) {
            transport.prefetch();
        }
    }

    /// For a caller whose [progress](Self::progress) has just found nothing: waits a moment for a
    /// frame, in a tighter loop than polls make, if there is nothing else that could happen.
    #[inline]
    pub fn linger(&mut self) -> bool {
        match &mut self.transports[..] {
            [only] if self.state.peers.busy.is_empty() => {
                !self.state.prefetch_room()
                    && only.in_memory().map(|transport| transport.linger()).is_some()
            }
            _ => false,
        }
    }
}
