//! Turning backlogs into frames.

use oxmpi_btl::{Fault, Fetch, Put, Rank, RawBytes, RawBytesMut, Refusal, Taken, Transport};

use crate::data::Data;
use crate::engine::State;
use crate::flow::cost;
use crate::operation::Stage;
use crate::peer::{Control, Route};
use crate::wire::{Frame, HEADER, Offer};
use crate::{End, Engine, Mode};

/// Sends `frame` with `len` bytes of `data` from `offset` on.
///
/// # Safety
/// The range lies within the data, which stays readable until the transport has flushed.
#[inline(always)]
pub(crate) unsafe fn write_frame(
    transport: &mut dyn Transport,
    to: Rank,
    frame: Frame,
    data: &Data,
    offset: usize,
    len: usize,
) -> Result<Taken, Refusal> {
    let header = frame.encode();
    // SAFETY: the caller's promise.
    unsafe {
        match data.run(offset, len) {
            Some(payload) => transport.lend(to, header.bytes(), payload),
            None => {
                let mut room = transport.reserve(to, HEADER + len)?;
                room.put(header.bytes().into());
                data.read(offset, room);
                Ok(transport.commit(to)?)
            }
        }
    }
}

impl Engine {
    /// Sends what can go of every backlog, and says whether anything did.
    #[inline]
    pub(crate) fn flush(&mut self) -> Result<bool, Fault> {
        if self.state.peers.busy.is_empty() { Ok(false) } else { self.flush_all() }
    }

    #[inline(never)]
    fn flush_all(&mut self) -> Result<bool, Fault> {
        let (mut moved, mut place) = (false, 0);
        while let Some(&to) = self.state.peers.busy.get(place) {
            moved |= self.drain(to)?;
            place += usize::from(!self.state.peers.retire(place));
        }
        Ok(moved)
    }

    /// Sends what can go of one backlog, in a time that does not depend on the others.
    pub(crate) fn flush_peer(&mut self, to: Rank) -> Result<(), Fault> {
        self.drain(to)?;
        if self.state.peers.busy.last() == Some(&to) {
            self.state.peers.retire(self.state.peers.busy.len() - 1);
        }
        Ok(())
    }

    fn drain(&mut self, to: Rank) -> Result<bool, Fault> {
        if !self.state.peers[to].is_routed {
            self.route(to)?;
        }
        let route = self.state.peers[to].route;
        let transport = &mut *self.transports[route.transport];
        let mut link = Link { state: &mut self.state, transport, to, route, moved: false };
        let stall = match link.drain() {
            Ok(()) => None,
            Err(Refusal::Busy(reason)) => Some(reason),
            Err(Refusal::Fault(fault)) => return Err(fault),
        };
        let moved = link.moved;
        let was_stalled = &mut self.state.peers[to].backlog.is_stalled;
        if let Some(reason) = stall.filter(|_| moved || !*was_stalled) {
            self.state.counts.stalls[reason as usize] += 1;
        }
        *was_stalled = stall.is_some();
        Ok(moved)
    }

    /// Routes a peer that this rank only receives from, if that needs no look-up over the network.
    #[cold]
    pub(crate) fn route_if_near(&mut self, peer: Rank) -> Result<(), Fault> {
        let near = self.transports.iter().take_while(|transport| transport.is_memory()).count();
        self.route_among(peer, near).map(drop)
    }

    /// Says whether one of the `first` transports reaches `to`.
    fn route_among(&mut self, to: Rank, first: usize) -> Result<bool, Fault> {
        for (index, transport) in self.transports[..first].iter_mut().enumerate() {
            if to != self.state.rank && transport.reaches(to)? {
                let peer = &mut self.state.peers[to];
                (peer.route, peer.is_routed) = (Route::new(index, &**transport), true);
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[cold]
    fn route(&mut self, to: Rank) -> Result<(), Fault> {
        if self.route_among(to, self.transports.len())? {
            return Ok(());
        }
        let names: Vec<_> = self.transports.iter().map(|transport| transport.name()).collect();
        Err(Fault::new(format!(
            "none of this rank's transports ({}) reaches rank {to}: allow one that does in \
             OXMPI_BTL, and run oxmpi-info on both hosts to see which are usable",
            names.join(", ")
        )))
    }
}

/// One peer's backlog and its transport. A refusal leaves all as it was before the refused frame.
struct Link<'a> {
    state: &'a mut State,
    transport: &'a mut dyn Transport,
    to: Rank,
    route: Route,
    moved: bool,
}

impl Link<'_> {
    fn drain(&mut self) -> Result<(), Refusal> {
        let to = self.to;
        if !self.state.peers[to].backlog.unflushed.is_empty() && self.transport.is_flushed(to) {
            for id in self.state.peers[to].backlog.unflushed.drain(..) {
                if let Stage::Flushing(end) = self.state.operations[id].stage {
                    self.state.operations.end(id, end);
                }
            }
            self.moved = true;
        }
        while let Some(&control) = self.state.peers[to].backlog.control.front() {
            match control {
                Control::Frame(frame) => drop(self.bare(frame)?),
                Control::Accept(receive) => self.accept(receive)?,
            }
            self.state.peers[to].backlog.control.pop_front();
        }
        while let Some(&send) = self.state.peers[to].backlog.envelopes.front() {
            self.envelope(send)?;
            self.state.peers[to].backlog.envelopes.pop_front();
        }
        while let Some(&send) = self.state.peers[to].backlog.bulk.front() {
            self.bulk(send)?;
            self.state.peers[to].backlog.bulk.pop_front();
        }
        Ok(())
    }

    /// Has the data come by the fastest way: this rank gets all of it, or gets some while the sender
    /// puts the rest, or leaves it all to the sender.
    fn accept(&mut self, receive: u32) -> Result<(), Refusal> {
        let operation = &mut self.state.operations[receive];
        let (source, whole, is_exchange) =
            (operation.address, operation.goal, operation.is_exchange);
        let room = operation.data.start().filter(|_| source != 0 && whole <= operation.data.len());
        // The choice is kept, in case there is no room for the frame now.
        operation.sequel = room.and_then(|room| {
            operation.sequel.or_else(|| {
                operation.is_fetching = true;
                let fetch = Fetch { source, target: room.addr(), len: whole, is_exchange };
                Some(whole - self.transport.share_to_get(self.to, fetch)?)
            })
        });
        let Some(front) = operation.sequel else {
            operation.address = 0;
            return self.ask_for(receive, whole, false);
        };
        if front > 0 {
            self.ask_for(receive, front, true)?;
            let next = if self.get(receive, front, whole) { 0 } else { whole };
            self.state.operations[receive].sequel = Some(next);
            return Ok(());
        }
        operation.sequel = None;
        let left = if self.get(receive, 0, whole) { 0 } else { whole };
        self.state.operations[receive].goal = left;
        self.ask_for(receive, left, false)
    }

    /// Gets a range of a receive's contiguous room, which is tried only once.
    fn get(&mut self, receive: u32, from: usize, to: usize) -> bool {
        let operation = &mut self.state.operations[receive];
        let source = std::mem::take(&mut operation.address).wrapping_add(from as u64);
        let Some(start) = operation.data.start() else { return false };
        // SAFETY: the range lies in the room of a receive that has not ended, and in no window.
        let is_got = self
            .transport
            .get(self.to, source, unsafe { RawBytesMut::new(start.add(from), to - from) });
        self.state.peers[self.to].direct_bytes += if is_got { (to - from) as u64 } else { 0 };
        self.moved = true;
        is_got
    }

    fn ask_for(&mut self, receive: u32, len: usize, is_partial: bool) -> Result<(), Refusal> {
        let operation = &mut self.state.operations[receive];
        let send = operation.partner;
        // A transport that can get has had its say, and for a whole message that was frames.
        let suits_put =
            !self.route.may_get && (self.route.put_from..=operation.data.len()).contains(&len);
        if operation.window.is_none()
            && (is_partial || suits_put)
            && let Some(start) = operation.data.start()
        {
            // SAFETY: the bytes lie in the receive's room. It neither ends nor can be abandoned
            // while it has a window, and progress withdraws that before it returns.
            operation.window = unsafe { self.transport.expose(self.to, start, len) };
        }
        let window = operation.window;
        let taken = self.bare(Frame::Accept { send, receive, len, window, is_partial })?;
        if len == 0 {
            if std::mem::take(&mut self.state.operations[receive].is_fetching) {
                self.transport.fetched(self.to);
            }
            self.end(receive, End::Received, taken);
        } else {
            let operation = &mut self.state.operations[receive];
            (operation.stage, operation.goal) = (Stage::Arriving, len);
        }
        Ok(())
    }

    fn envelope(&mut self, send: u32) -> Result<(), Refusal> {
        let operation = &mut self.state.operations[send];
        let Stage::Queued(mode) = operation.stage else { return self.stream(send, Frame::More) };
        let (label, len) = (operation.message.label, operation.message.len);
        (operation.goal, operation.is_exchange) = (len, mode == Mode::Crossing);
        let start =
            operation.data.start().filter(|_| len >= self.route.put_from && self.route.may_get);
        let is_short = mode != Mode::Synchronous && len <= self.route.eager;
        if !is_short || self.state.peers[self.to].spent + cost(len) > self.state.budget.window {
            let address =
                start.filter(|_| !is_short).map_or(0, |start| start.expose_provenance() as u64);
            self.put_frame(Frame::Offer {
                label,
                len,
                offer: Offer { send, is_held: is_short, address },
            })?;
            self.state.operations[send].is_pinned = address != 0;
            self.state.operations.pinned_sends += u32::from(address != 0);
            self.state.peers[self.to].messages_sent += 1;
            self.state.counts.held += u64::from(is_short);
            self.state.operations[send].stage = Stage::Offered { held: is_short };
            return Ok(());
        }
        let taken = self.piece(send, Frame::Eager { label, len })?;
        self.state.peers[self.to].note_eager(len);
        if self.state.operations[send].moved == len {
            self.end(send, End::Sent, taken);
            return Ok(());
        }
        self.state.operations[send].stage = Stage::Continuing;
        self.stream(send, Frame::More)
    }

    fn bulk(&mut self, send: u32) -> Result<(), Refusal> {
        let operation = &mut self.state.operations[send];
        let (receive, len) = (operation.partner, operation.goal);
        if let (Some(window), Some(source)) = (operation.window, operation.data.start()) {
            let notice = Frame::Landed { receive }.encode();
            let put = Put { window, source, len, notice: notice.bytes(), token: send.into() };
            // SAFETY: the send neither ends nor can be abandoned before `put_done`, and the window
            // is the one that the peer opened for this length.
            if unsafe { self.transport.put(self.to, put) }? {
                (operation.stage, operation.window) = (Stage::Putting, None);
                self.state.peers[self.to].direct_bytes += len as u64;
                self.state.counts.other_frames_sent += 1;
                self.moved = true;
                return Ok(());
            }
        }
        operation.window = None;
        self.stream(send, Frame::Data { receive })?;
        self.state.peers[self.to].rendezvous_bytes += len as u64;
        Ok(())
    }

    /// Sends the rest of the data, of which there is some, in frames of this kind.
    fn stream(&mut self, send: u32, frame: Frame) -> Result<(), Refusal> {
        loop {
            let taken = self.piece(send, frame)?;
            self.state.counts.other_frames_sent += 1;
            let operation = &self.state.operations[send];
            if operation.moved == operation.goal {
                self.end(send, End::Sent, taken);
                return Ok(());
            }
        }
    }

    fn piece(&mut self, send: u32, frame: Frame) -> Result<Taken, Refusal> {
        let operation = &mut self.state.operations[send];
        let (data, offset) = (&operation.data, operation.moved);
        let piece = self.route.piece(operation.goal, operation.is_exchange);
        let len = (operation.goal - offset).min(piece);
        // SAFETY: the goal lies within the data, and the send does not end before a flush.
        let taken = unsafe { write_frame(self.transport, self.to, frame, data, offset, len) }?;
        operation.moved += len;
        self.moved = true;
        Ok(taken)
    }

    /// Sends a frame that is neither an envelope nor data.
    fn bare(&mut self, frame: Frame) -> Result<Taken, Refusal> {
        let taken = self.put_frame(frame)?;
        self.state.counts.other_frames_sent += 1;
        Ok(taken)
    }

    fn put_frame(&mut self, frame: Frame) -> Result<Taken, Refusal> {
        let taken = self.transport.send(self.to, frame.encode().bytes(), RawBytes::EMPTY)?;
        self.moved = true;
        Ok(taken)
    }

    /// Ends an operation whose last frame has been taken, once that needs no more calls to arrive.
    fn end(&mut self, id: u32, end: End, taken: Taken) {
        let operations = &mut self.state.operations;
        if end == End::Sent && operations[id].sequel.is_some() {
            operations.end_part(id);
        } else if taken == Taken::Gone {
            operations.end(id, end);
        } else {
            operations[id].stage = Stage::Flushing(end);
            self.state.peers[self.to].backlog.unflushed.push(id);
        }
    }
}
