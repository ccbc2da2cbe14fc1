//! Accounts for send queues, send buffers and the completion queue, so that none can overrun.

use oxmpi_btl::Busy;

use crate::budget::Pools;

/// What a work request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Receive,
    DatagramReceive,
    DatagramSend,
    Frame,
    /// A piece of a direct transfer.
    Write,
    /// The frame that ends a direct transfer.
    Notice,
    /// An empty write, which fails if the peer is gone.
    Probe,
    Goodbye,
}

/// Everything needed to retire a work request. It travels as the request's 64-bit id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub purpose: Purpose,
    /// The requests of its queue that its completion retires, or 0 if it asks for none.
    covers: u8,
    pub buffer: Option<u16>,
    /// The connection's index or, for a datagram, the peer's rank.
    pub owner: u32,
}

impl Ticket {
    /// For a request that is on no connection's send queue.
    pub fn unbooked(purpose: Purpose, buffer: u16, owner: u32) -> Self {
        Self { purpose, covers: 1, buffer: Some(buffer), owner }
    }

    pub fn is_signalled(self) -> bool {
        self.covers > 0
    }

    #[inline]
    pub fn id(self) -> u64 {
        u64::from(self.owner) << 32
            | u64::from(self.buffer.unwrap_or(u16::MAX)) << 16
            | u64::from(self.covers) << 8
            | self.purpose as u64
    }

    #[inline]
    pub fn from_id(id: u64) -> Self {
        use Purpose::*;
        let purposes =
            [Receive, DatagramReceive, DatagramSend, Frame, Write, Notice, Probe, Goodbye];
        Self {
            purpose: purposes[id as usize % purposes.len()],
            covers: (id >> 8) as u8,
            buffer: Some((id >> 16) as u16).filter(|&buffer| buffer != u16::MAX),
            owner: (id >> 32) as u32,
        }
    }
}

/// What one connection has outstanding.
#[derive(Clone, Debug, Default)]
pub struct Account {
    requests: usize,
    /// The latest requests, which no completion will retire until a signalled one follows.
    unsignalled: u8,
    buffers: usize,
}

impl Account {
    /// Whether a completion is on its way, which will show whether the peer is alive.
    pub fn awaits_completion(&self) -> bool {
        self.requests > usize::from(self.unsignalled)
    }
}

/// What all connections share.
///
/// Whenever it refuses a request, a signalled one is outstanding whose completion makes room.
pub struct Ledger {
    free_buffers: Vec<u16>,
    free_requests: usize,
    /// With no more free requests than this, all are signalled, so idle connections cannot sit on
    /// the rest.
    scarce: usize,
    depth: usize,
    signal_every: u8,
}

impl Ledger {
    pub fn new(pools: Pools) -> Self {
        Self {
            free_buffers: (0..pools.sends() as u16).rev().collect(),
            free_requests: pools.requests(),
            scarce: pools.requests() / 2,
            depth: pools.depth(),
            signal_every: (pools.depth() / 4).min(16) as u8,
        }
    }

    /// Whether one more request fits and, if it is `buffered`, the buffer that it will get.
    #[inline]
    pub fn admit(&self, account: &Account, buffered: bool) -> Result<Option<u16>, Busy> {
        if account.requests == self.depth {
            return Err(Busy::QueueFull);
        }
        // A peer that has stopped receiving gets at most half of the buffers that were free.
        if self.free_requests == 0 || (buffered && account.buffers >= self.free_buffers.len()) {
            return Err(Busy::NoBuffers);
        }
        Ok(if buffered { self.free_buffers.last().copied() } else { None })
    }

    /// Records the request that was just admitted.
    #[inline]
    pub fn book(
        &mut self,
        account: &mut Account,
        owner: u32,
        purpose: Purpose,
        buffered: bool,
    ) -> Ticket {
        let buffer = if buffered { self.free_buffers.pop() } else { None };
        account.buffers += usize::from(buffered);
        account.requests += 1;
        account.unsignalled += 1;
        self.free_requests -= 1;
        let signalled = buffered
            || purpose != Purpose::Frame
            || account.unsignalled == self.signal_every
            || self.free_requests <= self.scarce;
        let covers = if signalled { std::mem::take(&mut account.unsignalled) } else { 0 };
        Ticket { purpose, covers, buffer, owner }
    }

    /// Takes back what a completed request, and the unsignalled ones before it, held.
    #[inline]
    pub fn retire(&mut self, account: &mut Account, ticket: Ticket) {
        account.requests -= usize::from(ticket.covers);
        self.free_requests += usize::from(ticket.covers);
        if let Some(buffer) = ticket.buffer {
            account.buffers -= 1;
            self.free_buffers.push(buffer);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashSet, VecDeque};

    use super::*;
    use crate::seeded::Seeded;

    #[test]
    fn no_load_overruns_a_queue_shares_a_buffer_or_waits_for_nothing() {
        let mut reasons = HashSet::new();
        for seed in 0..60 {
            let mut seeded = Seeded(seed);
            let pools = Pools { receives: 8 << seeded.below(7) };
            let peers = 1 << seeded.below(11);
            let (eagerness, inline_share) = (2 + seeded.below(30), 1 + seeded.below(40));
            let mut ledger = Ledger::new(pools);
            let mut accounts = vec![Account::default(); peers];
            let mut queues = vec![VecDeque::<Ticket>::new(); peers];
            let (mut outstanding, mut signalled, mut lent) = (0, 0, HashSet::new());
            for _ in 0..20_000 {
                let peer = seeded.below(peers);
                let (account, queue) = (&mut accounts[peer], &mut queues[peer]);
                let first_signalled = queue.iter().position(|ticket| ticket.is_signalled());
                assert_eq!(account.awaits_completion(), first_signalled.is_some());
                if let Some(last) = first_signalled.filter(|_| seeded.one_in(eagerness)) {
                    let ticket = queue.drain(..=last).next_back().unwrap();
                    ledger.retire(account, Ticket::from_id(ticket.id()));
                    assert!(ticket.buffer.is_none_or(|buffer| lent.remove(&buffer)));
                    (outstanding, signalled) = (outstanding - last - 1, signalled - 1);
                    continue;
                }
                let buffered = seeded.one_in(inline_share);
                match ledger.admit(account, buffered) {
                    Ok(buffer) => {
                        let ticket = ledger.book(account, peer as u32, Purpose::Frame, buffered);
                        assert_eq!((ticket.buffer, buffer.is_some()), (buffer, buffered));
                        assert!(buffer.is_none_or(|buffer| lent.insert(buffer)));
                        queue.push_back(ticket);
                        outstanding += 1;
                        signalled += usize::from(ticket.is_signalled());
                        assert!(queue.len() <= pools.depth() && outstanding <= pools.requests());
                    }
                    Err(reason) => {
                        assert!(reason != Busy::QueueFull || first_signalled.is_some());
                        assert!(signalled > 0, "seed {seed}: nothing will make room");
                        reasons.insert((reason as u8, buffered));
                    }
                }
            }
        }
        assert_eq!(reasons.len(), 4, "the loads missed a kind of refusal");
    }

    #[test]
    fn a_stalled_peer_leaves_buffers_for_the_others() {
        let mut ledger = Ledger::new(Pools { receives: 32 });
        let mut stalled = Account::default();
        while ledger.admit(&stalled, true).is_ok() {
            ledger.book(&mut stalled, 0, Purpose::Frame, true);
        }
        assert_eq!((stalled.buffers, ledger.free_buffers.len()), (8, 8));
        assert!(ledger.admit(&Account::default(), true).is_ok());
    }

    #[test]
    fn one_inline_frame_in_sixteen_is_signalled() {
        let (mut ledger, mut account) = (Ledger::new(Pools::FULL), Account::default());
        let tickets = (0..64).map(|_| ledger.book(&mut account, 0, Purpose::Frame, false));
        assert_eq!(tickets.filter(|ticket| ticket.is_signalled()).count(), 4);
    }

    #[test]
    fn every_purpose_survives_the_trip_through_an_id() {
        for id in 0..8 {
            assert_eq!(Ticket::from_id(id).id(), id);
        }
    }
}
