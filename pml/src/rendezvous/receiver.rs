//! The receiver's [transitions](crate::receive_state).

use oxmpi_btl::{Access, Fault, Get, GetStatus, Rank, Refusal, RemoteKey, Rendezvous, Taken};

use crate::backlog::Control;
use crate::data::{Sink, Source};
use crate::link::Link;
use crate::log::Protocol;
use crate::operation::{End, Stage};
use crate::receive_state::{GetState, Origin, Part, ReceiveState};
use crate::state::{DeferredCall, State};
use crate::wire::{Cts, Frame, Reply, Rts};

impl State {
    /// `Posted` to `Matched`. A message of this rank's own is copied at once.
    pub(crate) fn match_rts(&mut self, receive: u32, rts: Rts) {
        let operation = &self.operations[receive];
        let (sender, sink, wanted) =
            (operation.message.peer, Sink(operation.data), operation.wanted());
        if sender == self.rank {
            // SAFETY: neither operation has ended, so their memory is valid, and apart.
            unsafe { Source(self.operations[rts.send].data).copy_to(&sink) };
            self.operations.end(rts.send, End::Sent);
            return self.end_receive(receive);
        }
        self.queue_reply(
            receive,
            ReceiveState::Matched { rts, is_exchange: self.exposed_sends > 0 },
        );
        if wanted == 0 {
            self.settle_message(receive);
        }
    }

    fn queue_reply(&mut self, receive: u32, state: ReceiveState) {
        let operation = &mut self.operations[receive];
        operation.stage = Stage::Receive(state);
        self.peers.backlog(operation.message.peer).control.push_back(Control::Reply(receive));
    }

    /// Takes back the sender's access to the room of an `Arriving` receive, and says whether it had any.
    pub(crate) fn revoke_target(&mut self, from: Rank, receive: u32) -> Option<bool> {
        let ReceiveState::Arriving { part, .. } = self.operations.receive_from(receive, from)?
        else {
            return None;
        };
        let key = part.target.take();
        self.deferred.extend(key.map(|key| (from, DeferredCall::Revoke(key))));
        Some(key.is_some())
    }

    /// All that the CTS asked for has come.
    pub(crate) fn on_part_arrived(&mut self, receive: u32, origin: Origin, rest: Option<GetState>) {
        match rest {
            None => {
                self.report_end(receive, origin);
                self.end_receive(receive);
            }
            Some(rest) => match self.after_get(receive, origin, rest) {
                state @ ReceiveState::Getting { .. } => {
                    self.operations[receive].stage = Stage::Receive(state);
                }
                state => self.queue_reply(receive, state),
            },
        }
    }

    /// Takes the transport's word that a get has ended.
    pub(crate) fn on_get_done(&mut self, from: Rank, receive: u32) -> Option<()> {
        match self.operations.receive_from(receive, from)? {
            ReceiveState::Arriving {
                part: Part { rest: Some(rest @ GetState::Started), .. },
                ..
            } => {
                *rest = GetState::Done;
            }
            &mut ReceiveState::Getting { origin } => {
                self.queue_reply(receive, ReceiveState::SendingFin { origin });
            }
            _ => return None,
        }
        Some(())
    }

    /// The state of a receive that expects nothing from its sender, and whose get has come so far.
    fn after_get(&mut self, receive: u32, origin: Origin, get: GetState) -> ReceiveState {
        match get {
            GetState::Done => ReceiveState::SendingFin { origin },
            GetState::Started => ReceiveState::Getting { origin },
            GetState::Declined | GetState::Planned(_) => self.ask_for_frames(receive, origin),
        }
    }

    fn ask_for_frames(&mut self, receive: u32, origin: Origin) -> ReceiveState {
        let operation = &self.operations[receive];
        self.log.protocol(operation.message.peer, operation.wanted(), Protocol::Frames);
        ReceiveState::asking_for_frames(origin, operation.wanted())
    }

    fn report_end(&mut self, receive: u32, origin: Origin) {
        if origin.is_reported {
            let sender = self.operations[receive].message.peer;
            self.deferred.push((sender, DeferredCall::RendezvousEnded));
        }
    }
}

impl Link<'_> {
    /// Sends the CTS or FIN of a receive, after choosing its protocol if it has just been matched.
    pub(crate) fn send_reply(&mut self, receive: u32) -> Result<(), Refusal> {
        if let Stage::Receive(ReceiveState::Matched { rts, is_exchange }) = self.stage(receive) {
            let chosen = self.choose_protocol(receive, rts, is_exchange)?;
            self.state.operations[receive].stage = Stage::Receive(chosen);
        }
        match self.stage(receive) {
            Stage::Receive(ReceiveState::SendingCts { origin, mut part }) => {
                let Part { len, target, rest } = part;
                let cts = Cts { receive, len, target, is_partial: rest.is_some() };
                self.send_bare(Frame::Reply { send: origin.send, reply: Reply::Cts(cts) })?;
                if let Some(GetState::Planned(source)) = rest {
                    part.rest = Some(self.get(receive, source, len)?);
                }
                let arriving = ReceiveState::Arriving { origin, part, received: 0 };
                self.state.operations[receive].stage = Stage::Receive(arriving);
            }
            Stage::Receive(ReceiveState::SendingFin { origin }) => {
                let taken = self.send_fin(origin.send)?;
                self.state.report_end(receive, origin);
                self.end(receive, End::Received, taken);
            }
            // It is getting all of the data, and is queued again when that is done.
            _ => {}
        }
        Ok(())
    }

    fn send_fin(&mut self, send: u32) -> Result<Taken, Refusal> {
        let fin = Frame::Reply { send, reply: Reply::Fin };
        let Some(transport) = self.transport.one_sided() else { return self.send_bare(fin) };
        let taken = transport.send_fin(self.to, fin.encode().bytes())?;
        self.state.peers[self.to].other_frames_sent += 1;
        Ok(taken)
    }

    fn stage(&self, receive: u32) -> Stage {
        self.state.operations[receive].stage
    }

    /// The state that follows `Matched`. If the data can be got, the transport says how much should be.
    fn choose_protocol(
        &mut self,
        receive: u32,
        rts: Rts,
        is_exchange: bool,
    ) -> Result<ReceiveState, Fault> {
        let operation = &self.state.operations[receive];
        let (len, mut origin) = (operation.wanted(), Origin { send: rts.send, is_reported: false });
        let room = operation.data.start().filter(|_| len >= self.route.one_sided_from);
        let Some((start, transport)) =
            room.and_then(|room| Some((room, self.transport.one_sided()?)))
        else {
            return Ok(self.state.ask_for_frames(receive, origin));
        };
        let share = match rts.source {
            Some(source) => {
                origin.is_reported = true;
                let rendezvous = Rendezvous { source, target: start.addr(), len, is_exchange };
                transport.share_to_get(self.to, rendezvous)
            }
            // If the transport has gets, the sender's data is scattered or cannot be exposed.
            None => (!self.route.has_get).then_some(0),
        };
        let Some(share) = share else { return Ok(self.state.ask_for_frames(receive, origin)) };
        let Some(front) = len.checked_sub(share) else {
            let flaw = format_args!("it chose to get {share} bytes of {len}");
            return Err(Fault::faulty(transport.name(), flaw));
        };
        let source = rts.source.filter(|_| share > 0);
        if let (0, Some(source)) = (front, source) {
            self.state.log.protocol(self.to, len, Protocol::Get);
            let get = self.get(receive, source, 0)?;
            return Ok(self.state.after_get(receive, origin, get));
        }
        // SAFETY: the bytes lie in the receive's room. It neither ends nor can be abandoned before
        // the key is revoked.
        let target = unsafe { transport.expose(self.to, start, front, Access::Write) };
        let protocol = match (source, target) {
            (Some(_), _) => Protocol::PutAndGet,
            (None, Some(_)) => Protocol::Put,
            (None, None) => Protocol::Frames,
        };
        self.state.log.protocol(self.to, len, protocol);
        let part = Part { len: front, target, rest: source.map(GetState::Planned) };
        Ok(ReceiveState::SendingCts { origin, part })
    }

    /// Makes or starts the get of all that a receive wants from `offset` on.
    fn get(&mut self, receive: u32, key: RemoteKey, offset: usize) -> Result<GetState, Fault> {
        let operation = &self.state.operations[receive];
        let Some((start, transport)) = operation.data.start().zip(self.transport.one_sided())
        else {
            return Ok(GetState::Declined);
        };
        let (target, len) = (start.wrapping_add(offset), operation.wanted() - offset);
        let get = Get { key, offset, target, len, token: receive.into() };
        // SAFETY: the range lies in the receive's room, past what the sender writes, and the receive
        // neither ends nor can be abandoned meanwhile. The key came through this transport, from the
        // peer that exposed the whole message with it.
        let state = match unsafe { transport.get(self.to, get) }? {
            GetStatus::Done => GetState::Done,
            GetStatus::Started => GetState::Started,
            GetStatus::Declined => return Ok(GetState::Declined),
        };
        self.state.peers[self.to].direct_bytes += len as u64;
        Ok(state)
    }
}
