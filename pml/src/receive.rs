//! Starting a receive, probing, and bringing a message and its receive together.

use oxmpi_btl::{Fault, Rank, RawBytes};

use crate::engine::{Errand, State};
use crate::flow::Charge;
use crate::matching::Key;
use crate::message::{Body, Message, Storage};
use crate::operation::{Owner, Stage};
use crate::peer::Control;
use crate::wire::Offer;
use crate::{End, Engine, Envelope, Id, Label, Sink, Source};

/// A message that no other receive can match any more.
#[derive(Debug)]
#[must_use = "the message is lost unless it is received"]
pub struct Claim(u32);

impl Engine {
    /// Starts a receive from a rank of the job, or from [`ANY_SOURCE`](crate::ANY_SOURCE).
    ///
    /// # Safety
    /// The room stays writable, and nothing else uses it, until the receive ends or is abandoned.
    #[inline(always)]
    pub unsafe fn receive(&mut self, from: Rank, label: Label, sink: Sink) -> Result<Id, Fault> {
        let state = &mut self.state;
        let id = state.operations.insert(Stage::Posted, from, label, sink.0);
        if state.unexpected.len() > 0 && state.match_unexpected(id) {
            self.flush()?;
        } else {
            state.posted.push(Key::new(from, &label), id);
        }
        Ok(Id(id))
    }

    /// The message that such a receive would match now.
    #[inline]
    pub fn probe(&mut self, from: Rank, label: Label) -> Option<Envelope> {
        let found = self.state.unexpected.find(Key::new(from, &label))?;
        Some(self.state.messages[found.id as usize].envelope)
    }

    /// Takes the message that [`probe`](Self::probe) gives out of matching, whatever its signature.
    pub fn claim(&mut self, from: Rank, label: Label) -> Option<Claim> {
        let found = self.state.unexpected.find(Key::new(from, &label))?;
        self.state.unexpected.remove(found);
        let message = &mut self.state.messages[found.id as usize];
        message.is_claimed = true;
        Some(Claim(found.id))
    }

    /// Starts the receive of a message that this engine claimed.
    ///
    /// # Safety
    /// As for [`receive`](Self::receive).
    pub unsafe fn receive_claimed(&mut self, claim: Claim, sink: Sink) -> Result<Id, Fault> {
        let state = &mut self.state;
        let envelope = state.messages[claim.0 as usize].envelope;
        let id = state.operations.insert(Stage::Posted, envelope.peer, envelope.label, sink.0);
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
            self.operations.end(receive, End::Refused);
        }
        is_admitted
    }

    /// Gives a message that is out of the queue to its receive.
    #[inline]
    fn deliver(&mut self, id: u32, receive: u32) {
        let message = &mut self.messages[id as usize];
        let (Envelope { peer, len, .. }, charge) = (message.envelope, message.charge);
        let data: RawBytes<'_> = match &mut message.body {
            Body::Inline(bytes) => bytes[..len].into(),
            Body::Stored(storage) => storage.bytes(),
            Body::Filling { receive: waiting, .. } => {
                (*waiting, message.is_claimed) = (Some(receive), true);
                // With nothing to come of its own, no frame can name it.
                let operation = &mut self.operations[receive];
                (operation.stage, operation.goal) = (Stage::Arriving, 0);
                return;
            }
            &mut Body::Offered(offer) => {
                self.forget_offer(id);
                return self.accept(receive, offer);
            }
        };
        // SAFETY: the receive has not ended, so its room is writable.
        unsafe { self.operations[receive].data.write(0, data) };
        if let Body::Stored(storage) = self.messages.remove(id as usize).body {
            self.spares.give(storage);
        }
        self.operations.end(receive, End::Received);
        self.refund(peer, len, charge);
    }

    /// Asks for the data of an offer, which `receive` has matched.
    pub(crate) fn accept(&mut self, receive: u32, Offer { send, address, .. }: Offer) {
        let is_exchange = self.operations.pinned_sends > 0;
        let operation = &mut self.operations[receive];
        let (sender, sink) = (operation.message.peer, Sink(operation.data));
        if sender == self.rank {
            // SAFETY: neither operation has ended, so their memory is valid, and apart.
            unsafe { Source(self.operations[send].data).copy_to(&sink) };
            self.operations.end(send, End::Sent);
            return self.operations.end(receive, End::Received);
        }
        (operation.stage, operation.partner, operation.address) = (Stage::Accepting, send, address);
        operation.is_exchange = is_exchange;
        operation.goal = operation.message.len.min(sink.len());
        self.peers.backlog(sender).control.push_back(Control::Accept(receive));
        if operation.goal == 0 {
            self.settle_message(receive);
        }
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
        let receive = self.operations.insert(Stage::Arriving, peer, label, sink.0);
        self.operations[receive].owner = Owner::Message(id);
        receive
    }

    /// Ends a receive that has all that it accepted, or has it accept again.
    pub(crate) fn end_receive(&mut self, receive: u32) {
        let operation = &mut self.operations[receive];
        if let Some(len) = operation.sequel.take() {
            (operation.stage, operation.goal, operation.moved) = (Stage::Accepting, len, 0);
            let backlog = self.peers.backlog(operation.message.peer);
            return backlog.control.push_back(Control::Accept(receive));
        }
        if std::mem::take(&mut operation.is_fetching) {
            self.errands.push((operation.message.peer, Errand::Fetched));
        }
        self.settle_message(receive);
        self.operations.end(receive, End::Received);
    }

    /// If `receive` was filling an unexpected message, that is now whole.
    fn settle_message(&mut self, receive: u32) {
        let Owner::Message(id) = self.operations[receive].owner else { return };
        self.operations[receive].owner = Owner::Nobody;
        let body = &mut self.messages[id as usize].body;
        if let Body::Filling { storage, receive: waiting } = body {
            let waiting = *waiting;
            *body = Body::Stored(std::mem::replace(storage, Storage::new(0)));
            waiting.into_iter().for_each(|waiting| self.deliver(id, waiting));
        }
    }

    /// Removes an offer that nothing has matched, or takes the address from one that no receive
    /// has, and says whether there was one. This is rare enough for a linear search.
    pub(crate) fn withdraw(&mut self, sender: Rank, send: u32, only_address: bool) -> bool {
        let found = self.messages.iter_mut().find_map(|(id, message)| match &mut message.body {
            Body::Offered(offer) if offer.send == send && message.envelope.peer == sender => {
                Some((id as u32, offer, message.is_claimed))
            }
            _ => None,
        });
        match found {
            Some((_, offer, _)) if only_address => offer.address = 0,
            Some((id, _, false)) => {
                self.unexpected.remove(self.unexpected.locate(id));
                self.forget_offer(id);
            }
            _ => return false,
        }
        true
    }

    fn forget_offer(&mut self, id: u32) {
        let message = self.messages.remove(id as usize);
        if matches!(message.body, Body::Offered(Offer { is_held: true, .. })) {
            self.budget.held.remove(message.envelope.peer, id);
            // A shorter one behind it may fit where it did not.
            self.fetch_held(message.envelope.peer);
        }
    }
}
