//! The benchmarks between pairs of ranks: each of the first half with one of the second.

use oxmpi::{Communicator, Result};

use crate::measure::{Case, Seat};
use crate::payload::{Payload, count_wrong_blocks, fill, pattern};

const DATA: i32 = 1;
const RECEIPT: i32 = 2;

struct Link {
    rank: usize,
    partner: usize,
    outgoing: Payload<u8>,
    /// One block for each receive in flight.
    incoming: Payload<u8>,
}

impl Link {
    fn new(Seat { rank, ranks }: Seat, size: usize, receives: usize) -> Self {
        let partner = (rank + ranks / 2) % ranks;
        Self {
            rank,
            partner,
            outgoing: Payload::new(size),
            incoming: Payload::new(size * receives),
        }
    }

    fn leads(&self) -> bool {
        self.rank < self.partner
    }

    fn prepare(&mut self, round: usize) {
        fill(&mut self.outgoing, pattern(self.rank, round));
    }

    fn count_wrong(&self, round: usize) -> usize {
        count_wrong_blocks(&self.incoming, self.outgoing.len(), round, |_| self.partner)
    }
}

/// One round trip of blocking calls.
pub struct PingPong(Link);

impl PingPong {
    pub fn new(seat: Seat, size: usize) -> Self {
        Self(Link::new(seat, size, 1))
    }
}

impl Case for PingPong {
    #[inline]
    fn step(&mut self, world: &Communicator<'_>) -> Result<()> {
        let link = &mut self.0;
        if link.leads() {
            world.send(&*link.outgoing, link.partner, DATA)?;
            world.recv(&mut *link.incoming, link.partner, DATA).map(drop)
        } else {
            world.recv(&mut *link.incoming, link.partner, DATA)?;
            world.send(&*link.outgoing, link.partner, DATA)
        }
    }

    fn prepare(&mut self, round: usize) {
        self.0.prepare(round);
    }

    fn count_wrong(&self, round: usize) -> usize {
        self.0.count_wrong(round)
    }
}

/// One window of nonblocking messages.
pub struct Stream {
    link: Link,
    sends: usize,
    receives: usize,
}

impl Stream {
    /// The window is followed by a receipt, since a send can end before its message arrives.
    pub fn one_way(seat: Seat, size: usize, window: usize) -> Self {
        let (sends, receives) = if seat.rank < seat.ranks / 2 { (window, 0) } else { (0, window) };
        Self { link: Link::new(seat, size, receives), sends, receives }
    }

    pub fn both_ways(seat: Seat, size: usize, window: usize) -> Self {
        Self { link: Link::new(seat, size, window), sends: window, receives: window }
    }
}

impl Case for Stream {
    #[inline]
    fn step(&mut self, world: &Communicator<'_>) -> Result<()> {
        let (sends, receives, partner) = (self.sends, self.receives, self.link.partner);
        let (outgoing, mut room) = (&*self.link.outgoing, &mut *self.link.incoming);
        world.scope(move |requests| {
            for _ in 0..receives {
                let block;
                (block, room) = room.split_at_mut(outgoing.len());
                requests.recv(block, partner, DATA)?;
            }
            (0..sends).try_for_each(|_| requests.send(outgoing, partner, DATA).map(drop))
        })?;
        match (sends, receives) {
            (0, _) => world.send(&[0_u8; 4], partner, RECEIPT),
            (_, 0) => world.recv(&mut [0_u8; 4], partner, RECEIPT).map(drop),
            _ => Ok(()),
        }
    }

    fn prepare(&mut self, round: usize) {
        self.link.prepare(round);
    }

    fn count_wrong(&self, round: usize) -> usize {
        self.link.count_wrong(round)
    }
}
