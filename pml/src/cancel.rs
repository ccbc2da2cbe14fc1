//! Cancelling an operation (MPI 4.1 §3.8.4) and abandoning one, each in constant time.

use oxmpi_btl::{Fault, Rank};

use crate::backlog::Control;
use crate::data::{Data, Source};
use crate::engine::Engine;
use crate::matching::Key;
use crate::message::Body;
use crate::operation::{End, Id, Operation, Owner, Stage};
use crate::receive_state::ReceiveState;
use crate::send_state::{RecallState, SendState, Sending};
use crate::state::State;
use crate::storage::Storage;
use crate::wire::Recall;

impl Engine {
    /// Ends the operation as [`End::Cancelled`] if its message has not been matched, or for a send
    /// buffered. A send whose RTS has gone needs its receiver's answer first.
    pub fn cancel(&mut self, id: Id) -> Result<(), Fault> {
        let state = &mut self.state;
        let Operation { stage, message, .. } = state.operations[id.0];
        let peer = message.peer;
        match stage {
            Stage::Receive(ReceiveState::Posted) => {
                state.posted.remove(Key::new(peer, &message.label), id.0);
            }
            Stage::Send(Sending { state: SendState::Queued, .. }) => {
                state.peers.dequeue(peer, id.0)
            }
            Stage::Send(_) if peer == state.rank => {
                if !state.grant_recall(peer, id.0, Recall::Message) {
                    return Ok(());
                }
            }
            Stage::Send(_) => {
                state.recall(peer, id.0, Recall::Message);
                return self.flush_peer(peer);
            }
            _ => return Ok(()),
        }
        state.operations.end(id.0, End::Cancelled);
        Ok(())
    }

    /// Gives up an operation, whose memory is not touched again: a send goes on from a copy, and a
    /// receive drops what is still to come. Returns `false` while a transport, or the peer, may be
    /// using the memory itself: make progress, and ask again.
    pub fn abandon(&mut self, id: Id) -> bool {
        let state = &mut self.state;
        let Operation { stage, message, .. } = state.operations[id.0];
        match stage {
            Stage::Free => {}
            Stage::Ended(_) => state.operations.remove(id.0),
            Stage::Flushing(_) => return false,
            Stage::Send(sending) => return self.abandon_send(id.0, message.peer, &sending),
            Stage::Receive(ReceiveState::Posted) => {
                state.posted.remove(Key::new(message.peer, &message.label), id.0);
                state.operations.remove(id.0);
            }
            Stage::Receive(receiving) => {
                if receiving.is_exposed() || state.peers[message.peer].landing == Some(id.0) {
                    return false;
                }
                let operation = &mut state.operations[id.0];
                (operation.data, operation.owner) = (Data::EMPTY, Owner::Nobody);
            }
        }
        true
    }

    fn abandon_send(&mut self, send: u32, to: Rank, sending: &Sending) -> bool {
        let state = &mut self.state;
        if sending.exposed.is_some() {
            state.recall(to, send, Recall::Key);
            return false;
        }
        let is_lent = match sending.state {
            SendState::Eager { sent } | SendState::Streaming { sent, .. } => {
                sent > 0 && !self.transports[state.peers[to].route.transport].is_flushed(to)
            }
            other => matches!(other, SendState::Putting { .. }),
        };
        if is_lent {
            return false;
        }
        let operation = &mut state.operations[send];
        let len = operation.data.len();
        // SAFETY: the send has not ended, so its data is readable.
        let mut copy = Storage::new(len).filled(|out| unsafe { operation.data.read(0, out) });
        (operation.data, operation.owner) = (Source::bytes(copy.start(), len).0, Owner::Nobody);
        state.operations.copies.insert(send, copy);
        true
    }
}

impl State {
    /// Asks the receiver for `what` back, unless it has replied or has been asked already.
    fn recall(&mut self, to: Rank, send: u32, what: Recall) {
        if let Some(recall) = self.operations[send].sending().state.recall(what)
            && *recall == RecallState::Unwanted
        {
            *recall = RecallState::Queued;
            self.peers.backlog(to).control.push_back(Control::Recall(send, what));
        }
    }

    /// Gives up a message that nothing has matched, or the key of one that no receive has, and says
    /// whether there was one.
    pub(crate) fn grant_recall(&mut self, sender: Rank, send: u32, what: Recall) -> bool {
        let Some(&id) = self.remote_messages.get(&(sender, send)) else { return false };
        let message = &mut self.messages[id as usize];
        match (what, &mut message.body) {
            (Recall::Key, Body::Remote(rts)) => rts.source = None,
            (Recall::Message, _) if !message.is_claimed => {
                self.unexpected.remove_id(id);
                self.remove_remote(id);
            }
            _ => return false,
        }
        true
    }

    /// Takes the receiver's grant of a recall. `None` if none was asked for.
    pub(crate) fn on_recall_ack(&mut self, from: Rank, send: u32, what: Recall) -> Option<()> {
        let recall = self.operations.send_to(send, from)?.state.recall(what)?;
        (*recall == RecallState::Sent).then_some(())?;
        self.revoke_source(send);
        if what == Recall::Message {
            self.operations.end(send, End::Cancelled);
        }
        Some(())
    }
}
