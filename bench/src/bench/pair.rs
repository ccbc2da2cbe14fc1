//! The benchmarks between pairs of ranks: each of the first half with one of the second.

use oxmpi::{Communicator, Result, Threads};

use crate::case::{Case, Job};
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
    fn new(Job { rank, ranks }: Job, size: usize, receives: usize) -> Self {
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
pub struct PingPong(Link, i32);

impl PingPong {
    pub fn new(job: Job, size: usize) -> Self {
        Self(Link::new(job, size, 1), DATA)
    }
}

impl Case for PingPong {
    #[inline]
    fn step(&mut self, world: &Communicator<'_>) -> Result<()> {
        let Self(link, tag) = self;
        if link.leads() {
            world.send(&*link.outgoing, link.partner, *tag)?;
            world.recv(&mut *link.incoming, link.partner, *tag).map(drop)
        } else {
            world.recv(&mut *link.incoming, link.partner, *tag)?;
            world.send(&*link.outgoing, link.partner, *tag)
        }
    }

    fn prepare(&mut self, round: usize) -> Result<()> {
        self.0.prepare(round);
        Ok(())
    }

    fn count_wrong(&mut self, round: usize) -> Result<usize> {
        Ok(self.0.count_wrong(round))
    }
}

/// Round trips on several threads at once, each with a tag of its own.
pub struct Threaded(Vec<PingPong>, Threads);

impl Threaded {
    pub fn new(job: Job, size: usize, count: u16, threads: Threads) -> Self {
        Self((0..count).map(|tag| PingPong(Link::new(job, size, 1), tag.into())).collect(), threads)
    }
}

impl Case for Threaded {
    fn step(&mut self, world: &Communicator<'_>) -> Result<()> {
        self.repeat(world, 1)
    }

    fn repeat(&mut self, world: &Communicator<'_>, times: u32) -> Result<()> {
        let world = &self.1.share(world);
        std::thread::scope(|scope| {
            let threads =
                self.0.iter_mut().map(|pair| scope.spawn(move || pair.repeat(world, times)));
            Vec::from_iter(threads)
                .into_iter()
                .try_for_each(|thread| thread.join().expect("a panic ends the job"))
        })
    }

    fn prepare(&mut self, round: usize) -> Result<()> {
        self.0.iter_mut().try_for_each(|pair| pair.prepare(round))
    }

    fn count_wrong(&mut self, round: usize) -> Result<usize> {
        self.0.iter_mut().map(|pair| pair.count_wrong(round)).sum()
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
    pub fn one_way(job: Job, size: usize, window: usize) -> Self {
        let (sends, receives) = if job.rank < job.ranks / 2 { (window, 0) } else { (0, window) };
        Self { link: Link::new(job, size, receives), sends, receives }
    }

    pub fn both_ways(job: Job, size: usize, window: usize) -> Self {
        Self { link: Link::new(job, size, window), sends: window, receives: window }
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

    fn prepare(&mut self, round: usize) -> Result<()> {
        self.link.prepare(round);
        Ok(())
    }

    fn count_wrong(&mut self, round: usize) -> Result<usize> {
        Ok(self.link.count_wrong(round))
    }
}
