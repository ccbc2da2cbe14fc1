//! Starting a receive, probing, and bringing a message and its receive together.

use oxmpi_btl::{Fault, Rank};

use crate::budget::Charge;
use crate::data::Sink;
use crate::engine::Engine;
use crate::envelope::{Envelope, Label};
use crate::matching::Key;
use crate::message::{Body, Message};
use crate::operation::{End, Id, Owner, Stage};
use crate::receive_state::ReceiveState;
use crate::state::State;
use crate::storage::Storage;
use crate::wire::Rts;

const POSTED: Stage = Stage::Receive(ReceiveState::Posted);

/// A message that no other receive can match any more (MPI 4.1 §3.8.2).
#[derive(Debug)]
#[must_use = "the message is lost unless it is received"]
#[repr(transparent)]
pub struct MatchedMessage(u32);

impl Engine {
    /// Starts a receive from a rank of the job, or from [`ANY_SOURCE`](crate::ANY_SOURCE).
    ///
    /// # Safety
    /// The room stays writable, and nothing else uses it, until the receive ends or is abandoned.
    #[inline(always)]
    pub unsafe fn receive(&mut self, from: Rank, label: Label, sink: Sink) -> Result<Id, Fault> {
        let state = &mut self.state;
        let id = state.operations.insert(POSTED, from, label, sink.0);
        if state.unexpected.len() > 0 && state.match_unexpected(id) {
            self.flush()?;
        } else {
            state.posted.push(Key::new(from, &label), id);
        }
        Ok(Id(id))
    }

    /// Whether any message waits for a receive.
    #[inline]
    pub fn has_unexpected(&self) -> bool {
        self.state.unexpected.len() > 0
    }

    /// The message that such a receive would match now.
    #[inline]
    pub fn probe(&mut self, from: Rank, label: Label) -> Option<Envelope> {
        let found = self.state.unexpected.find(Key::new(from, &label))?;
        Some(self.state.messages[found.id as usize].envelope)
    }

    /// Takes the message that [`probe`](Self::probe) gives out of matching, whatever its signature.
    pub fn claim(&mut self, from: Rank, label: Label) -> Option<MatchedMessage> {
        let found = self.state.unexpected.find(Key::new(from, &label))?;
        self.state.unexpected.remove(found);
        let message = &mut self.state.messages[found.id as usize];
        message.is_claimed = true;
        Some(MatchedMessage(found.id))
    }

    /// Starts the receive of a message that this engine claimed.
    ///
    /// # Safety
    /// As for [`receive`](Self::receive).
    pub unsafe fn receive_claimed(
        &mut self,
        claim: MatchedMessage,
        sink: Sink,
    ) -> Result<Id, Fault> {
        let state = &mut self.state;
        let envelope = state.messages[claim.0 as usize].envelope;
        let id = state.operations.insert(POSTED, envelope.peer, envelope.label, sink.0);
        state.admit(id, &envelope);
        state.deliver(claim.0, id);
        self.flush()?;
        Ok(Id(id))
    }
}

impl State {
    /// The oldest posted receive that takes this message. Those that refuse it fail.
    #[inline(always)]
    pub(crate) fn match_posted(&mut self, envelope: &Envelope) -> Option<u32> {
        loop {
            let receive = self.posted.take(Key::new(envelope.peer, &envelope.label))?;
            if self.admit(receive, envelope) {
                self.room_prefetch.expected = envelope.len;
                return Some(receive);
            }
        }
    }

    /// Says whether an unexpected message matches, and if so has the receive take or refuse it.
    #[inline(never)]
    fn match_unexpected(&mut self, receive: u32) -> bool {
        let pattern = &self.operations[receive].message;
        let Some(found) = self.unexpected.find(Key::new(pattern.peer, &pattern.label)) else {
            return false;
        };
        let envelope = self.messages[found.id as usize].envelope;
        if self.admit(receive, &envelope) {
            self.unexpected.remove(found);
            self.deliver(found.id, receive);
        }
        true
    }

    /// Tells a receive which message has matched it, and says whether it takes that.
    #[inline(always)]
    fn admit(&mut self, receive: u32, envelope: &Envelope) -> bool {
        let operation = &mut self.operations[receive];
        let is_admitted = operation.message.label.admits(envelope.label.signature);
        operation.message = *envelope;
        if is_admitted {
            // SAFETY: the receive has not ended.
            unsafe { operation.data.make_room(envelope.len) };
        } else {
            self.operations.end(receive, End::SignatureMismatch);
        }
        is_admitted
    }

    /// Gives a message that is out of the queue to its receive.
    #[inline]
    fn deliver(&mut self, id: u32, receive: u32) {
        let message = &mut self.messages[id as usize];
        if let Some(data) = message.data() {
            // SAFETY: the receive has not ended, so its room is writable.
            unsafe { self.operations[receive].data.write(0, data) };
            self.operations.end(receive, End::Received);
            self.discard(id);
        } else if let Body::Filling { receive: waiting, .. } = &mut message.body {
            (*waiting, message.is_claimed) = (Some(receive), true);
            self.operations[receive].stage = Stage::Receive(ReceiveState::AwaitingCopy);
        } else {
            let rts = self.remove_remote(id);
            self.match_rts(receive, rts);
        }
    }

    /// Forgets a stored message that has been received.
    #[inline]
    pub(crate) fn discard(&mut self, id: u32) {
        let Message { envelope, body, charge, .. } = self.messages.remove(id as usize);
        if let Body::Stored(storage) = body {
            self.spares.give(storage);
        }
        self.refund(envelope.peer, envelope.len, charge);
    }

    /// Queues a message that no receive has matched.
    #[inline]
    pub(crate) fn keep(&mut self, envelope: Envelope, body: Body, charge: Charge) -> u32 {
        let id = self.messages.insert(Message { envelope, body, charge, is_claimed: false }) as u32;
        self.unexpected.push(Key::new(envelope.peer, &envelope.label), id);
        self.counts.most_unexpected = self.counts.most_unexpected.max(self.unexpected.len());
        id
    }

    /// Makes room for an unexpected message's data, and gives the receive that is to fill it.
    pub(crate) fn start_filling(&mut self, id: u32) -> u32 {
        let message = &mut self.messages[id as usize];
        let Envelope { peer, label, len } = message.envelope;
        let mut storage = self.spares.take(len);
        let sink = Sink::bytes(storage.start(), len);
        message.body = Body::Filling { storage, receive: None };
        let receive = self.operations.insert(POSTED, peer, label, sink.0);
        self.operations[receive].owner = Owner::Message(id);
        receive
    }

    /// Ends a receive that has all of its data.
    pub(crate) fn end_receive(&mut self, receive: u32) {
        self.settle_message(receive);
        self.operations.end(receive, End::Received);
    }

    /// If `receive` was filling an unexpected message, that is now whole.
    pub(crate) fn settle_message(&mut self, receive: u32) {
        let Owner::Message(id) = self.operations[receive].owner else { return };
        self.operations[receive].owner = Owner::Nobody;
        let body = &mut self.messages[id as usize].body;
        if let Body::Filling { storage, receive: waiting } = body {
            let waiting = *waiting;
            *body = Body::Stored(std::mem::replace(storage, Storage::new(0)));
            waiting.into_iter().for_each(|waiting| self.deliver(id, waiting));
        }
    }

    /// Queues a message that no receive has matched, and whose data is still with its sender.
    pub(crate) fn keep_remote(&mut self, envelope: Envelope, rts: Rts) {
        let id = self.keep(envelope, Body::Remote(rts), Charge::Nothing);
        self.remote_messages.insert((envelope.peer, rts.send), id);
        if rts.is_held {
            self.budget.held.push(envelope.peer, id);
            self.fetch_held(envelope.peer);
        }
    }

    /// Takes such a message off the lists for recalls and for fetching.
    pub(crate) fn unlist_rts(&mut self, id: u32) -> Rts {
        let Message { envelope, body: Body::Remote(rts), .. } = self.messages[id as usize] else {
            unreachable!("the message's data is with its sender");
        };
        self.remote_messages.remove(&(envelope.peer, rts.send));
        if rts.is_held {
            self.budget.held.remove(envelope.peer, id);
        }
        rts
    }

    /// Forgets such a message, which is out of the queue.
    pub(crate) fn remove_remote(&mut self, id: u32) -> Rts {
        let rts = self.unlist_rts(id);
        let sender = self.messages.remove(id as usize).envelope.peer;
        if rts.is_held {
            // A shorter one behind it may fit where it did not.
            self.fetch_held(sender);
        }
        rts
    }
}
