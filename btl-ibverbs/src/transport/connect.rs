//! Carries out the handshake, and the goodbyes that end a connection.

use oxmpi_btl::{Busy, Fault, Rank, Refusal};
use oxmpi_tuning::log;

use super::adapter::advice;
use super::link::{Goodbye, Link, State};
use super::{NO_LINK, Verbs};
use crate::address::Card;
use crate::budget::DATAGRAM;
use crate::ffi::{AddressHandle, Operation};
use crate::handshake::{Endpoint, Hello};
use crate::send_queues::{WorkId, WorkKind};

/// A datagram is received after room for a global route header, whether or not it had one.
const ROUTE_HEADER: usize = 40;
const _: () = assert!(ROUTE_HEADER + Hello::LEN <= DATAGRAM);

impl Verbs {
    pub(super) fn reachable_card(&self, peer: Rank) -> Result<Option<Card>, Fault> {
        let Some(bytes) = self.directory.card(Self::NAME, peer)? else { return Ok(None) };
        let card = Card::decode(&bytes).ok_or_else(|| {
            self.peer_fault(peer, "reach", "it runs another version of oxmpi: use one on all hosts")
        })?;
        Ok(self.adapter.port.address.reaches(&card.address).then_some(card))
    }

    /// The link to `peer` once frames may be sent on it.
    #[inline]
    pub(super) fn open_link(&mut self, peer: Rank) -> Result<u32, Refusal> {
        let link = self.link_of[peer as usize];
        match self.links.get(link as usize) {
            Some(Link { state: State::Active | State::Ending, .. }) => Ok(link),
            _ => self.connect(peer),
        }
    }

    #[cold]
    fn connect(&mut self, peer: Rank) -> Result<u32, Refusal> {
        if self.link_of[peer as usize] == NO_LINK {
            let unreachable = || self.peer_fault(peer, "reach", "it has no port on this fabric");
            let card = self.reachable_card(peer)?.ok_or_else(unreachable)?;
            self.add_link(peer, card)?;
        }
        if self.handshakes.is_open(peer) {
            return Ok(self.link_of[peer as usize]);
        }
        self.handshakes.want(peer, self.now());
        self.send_datagrams()?;
        Err(Busy::Connecting.into())
    }

    fn add_link(&mut self, peer: Rank, card: Card) -> Result<(), Fault> {
        if card.frame as usize != self.adapter.pools.frame {
            let cause = "it has another ibverbs.piece: give all ranks one OXMPI_TUNE";
            return Err(self.peer_fault(peer, "connect to", cause));
        }
        log!(self.log, Transport, "ibverbs: connecting to {}", self.describe_route(peer));
        let pair = match self.adapter.new_pair() {
            // An adapter's queues count against the same limit as the cache.
            Err(_) if self.cache.evict_idle() => self.adapter.new_pair(),
            outcome => outcome,
        };
        let pair = pair.map_err(|error| {
            self.peer_fault(
                peer,
                "make a queue pair for",
                format_args!("{error}{}", advice(&error)),
            )
        })?;
        let port = &self.adapter.port;
        let path = port.address.path_to(&card.address, &self.config);
        let handle = AddressHandle::new(&self.adapter.device, port, &path)
            .map_err(|error| self.no_route(peer, card, error))?;
        self.link_of[peer as usize] = self.links.len() as u32;
        self.links.push(Link {
            pair,
            usage: Default::default(),
            state: State::Unused,
            peer,
            path,
            ud_pair: (handle, card.ud_pair),
            puts: Default::default(),
            goodbye: Goodbye::Unposted,
            has_received_goodbye: false,
            is_in_backlog: false,
        });
        Ok(())
    }

    fn no_route(&self, peer: Rank, card: Card, error: std::io::Error) -> Fault {
        let (ours, theirs) = (self.adapter.port.address, card.address);
        let cause = format!("{error} (from {ours}; to {theirs}); {OTHER_NETWORK}");
        self.peer_fault(peer, "find a route to", cause)
    }

    /// Sends the datagrams that are due, as far as there are buffers.
    pub(super) fn send_datagrams(&mut self) -> Result<(), Fault> {
        while let Some(&buffer) = self.free_datagrams.last()
            && let Some((peer, stage)) = self.handshakes.next_datagram()
        {
            self.free_datagrams.pop();
            let link = &self.links[self.link_of[peer as usize] as usize];
            let first_packet = self.job_key.first_packet(self.rank, peer);
            let endpoint = Endpoint { queue_pair: link.pair.number(), first_packet };
            let hello = Hello { from: self.rank, to: peer, endpoint, stage, card: self.own_card() };
            let (bytes, pool) = (hello.encode(self.job_key), &self.adapter.datagrams);
            let segment = pool.segment(buffer, bytes.len());
            let (to, queue_pair) = (&link.ud_pair.0, link.ud_pair.1);
            let operation = Operation::Datagram { to, queue_pair, key: self.job_key.queue_key() };
            let work = WorkId::unqueued(WorkKind::DatagramSend, buffer, peer);
            // SAFETY: the buffer was free and has room, and is not used again until its completion.
            let posted = unsafe {
                pool.start(buffer).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                self.adapter.ud_pair.post(work, segment, operation)
            };
            posted.map_err(|error| self.peer_fault(peer, "send a connection request to", error))?;
            self.counts.datagrams_sent += 1;
        }
        Ok(())
    }

    /// Acts on the `len` bytes that have arrived in a datagram buffer.
    #[cold]
    pub(super) fn receive_datagram(&mut self, buffer: u16, len: usize) -> Result<(), Fault> {
        let start = self.adapter.datagrams.start(buffer);
        // SAFETY: the adapter has finished with the buffer, all of which is initialised.
        let bytes = unsafe { std::slice::from_raw_parts(start, len.min(DATAGRAM)) };
        let hello = bytes.get(ROUTE_HEADER..).and_then(|bytes| Hello::decode(bytes, self.job_key));
        self.adapter.await_datagram(buffer).map_err(|error| self.port_fault(error))?;
        let is_for_us = |hello: &Hello| {
            hello.to == self.rank
                && hello.from != self.rank
                && (hello.from as usize) < self.link_of.len()
        };
        let Some(Hello { from: peer, endpoint, stage, card, .. }) = hello.filter(is_for_us) else {
            self.counts.datagrams_ignored += 1;
            return Ok(());
        };
        if self.link_of[peer as usize] == NO_LINK {
            self.add_link(peer, card)?;
        }
        if self.handshakes.on_datagram(peer, endpoint, stage) {
            let link = &self.links[self.link_of[peer as usize] as usize];
            let first_packet = self.job_key.first_packet(self.rank, peer);
            link.pair
                .join(&self.adapter.port, &link.path, endpoint, first_packet, self.config.timeout)
                .map_err(|error| self.no_route(peer, card, error))?;
        }
        self.send_datagrams()
    }

    /// Asks again those who have not answered.
    #[cold]
    pub(super) fn retry_handshakes(&mut self) -> Result<(), Fault> {
        if let Some(peer) = self.handshakes.advance(self.now()) {
            self.directory.warn(&format!(
                "still waiting for {} to accept a connection, after {} s. It does so in its next \
                 MPI call. If it is in one, the fabric is not passing packets: {OTHER_NETWORK}",
                self.describe_route(peer),
                self.config.tuning.warn_after.as_secs(),
            ));
        }
        self.send_datagrams()
    }

    /// Notes the first frame on a link, in either direction.
    #[cold]
    pub(super) fn activate(&mut self, index: u32) -> Result<(), Fault> {
        let link = &mut self.links[index as usize];
        link.state = State::Active;
        self.unfinished += 1;
        self.handshakes.on_frame(link.peer);
        if self.is_closing { self.end(index) } else { Ok(()) }
    }

    /// Says goodbye on a link, if it is active.
    pub(super) fn end(&mut self, index: u32) -> Result<(), Fault> {
        let link = &mut self.links[index as usize];
        if link.state != State::Active {
            return Ok(());
        }
        link.state = State::Ending;
        self.post_backlog_of(index)
    }

    /// The peer is closing. It gets a goodbye too, so that it knows it has had all our frames.
    pub(super) fn receive_goodbye(&mut self, index: u32) -> Result<(), Fault> {
        self.advance_close(index, |link| link.has_received_goodbye = true);
        self.end(index)
    }

    pub(super) fn advance_close(&mut self, index: u32, step: impl FnOnce(&mut Link)) {
        let link = &mut self.links[index as usize];
        let has_ended = |link: &Link| link.has_received_goodbye && link.goodbye == Goodbye::Done;
        let had_ended = has_ended(link);
        step(link);
        self.unfinished -= usize::from(has_ended(link) && !had_ended);
    }
}

const OTHER_NETWORK: &str =
    "choose another port with OXMPI_IB_DEVICE or OXMPI_IB_GID_INDEX, or set OXMPI_BTL=shm,tcp";
