//! Faults that have broken other MPIs, planted beneath the pml to show that the simulation sees them.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;

use oxmpi_btl::sim::Endpoint;
use oxmpi_btl::{
    Armed, Busy, Fault, Flow, Limits, Rank, RawBytesMut, Receiver, Refusal, Taken, Transport,
};
use oxmpi_core::simulation::{Cause, Failure, Simulation};

use crate::{programs, schedules};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Plant {
    Nothing,
    /// Each frame keeps one of a few buffers until the application has received a message.
    PoolHeldByMessages,
    /// Buffers run out for a while, and then the sender is woken or not.
    PoolRunsDry {
        wakes: bool,
    },
    /// A frame from a rank that this one has not yet written to is lost.
    EarlyFrameLost,
    /// Such a frame is put down to the lowest other rank.
    EarlyFrameMisfiled,
}

const POOL: usize = 64;

thread_local! {
    static PLANTED: Cell<(Plant, Rank)> = const { Cell::new((Plant::Nothing, 0)) };
    /// The messages that the flooded rank has received.
    static CONSUMED: Cell<usize> = const { Cell::new(0) };
}

struct Faulty {
    inner: Endpoint,
    state: State,
}

struct State {
    plant: Plant,
    rank: Rank,
    known: BTreeSet<Rank>,
    delivered: usize,
    attempts: usize,
}

impl State {
    fn is_dry(&self) -> bool {
        matches!(self.plant, Plant::PoolRunsDry { .. }) && self.attempts % 32 >= 16
    }
}

struct Tampering<'a>(&'a mut State, &'a mut dyn Receiver);

impl Receiver for Tampering<'_> {
    fn frame(&mut self, from: Rank, frame: &[u8]) -> Flow {
        let Self(state, receiver) = self;
        state.delivered += 1;
        match (state.plant, state.known.contains(&from)) {
            (Plant::EarlyFrameLost, false) => Flow::Continue,
            (Plant::EarlyFrameMisfiled, false) => {
                receiver.frame(Rank::from(state.rank == 0), frame)
            }
            _ => receiver.frame(from, frame),
        }
    }

    fn put_done(&mut self, token: u64) {
        self.1.put_done(token);
    }
}

impl Transport for Faulty {
    fn name(&self) -> &'static str {
        "faulty"
    }

    fn limits(&self) -> Limits {
        self.inner.limits()
    }

    fn reaches(&mut self, peer: Rank) -> Result<bool, Fault> {
        self.inner.reaches(peer)
    }

    fn reserve(&mut self, peer: Rank, len: usize) -> Result<RawBytesMut<'_>, Refusal> {
        self.state.known.insert(peer);
        self.state.attempts += 1;
        if self.state.is_dry() {
            Err(Busy::NoBuffers.into())
        } else {
            self.inner.reserve(peer, len)
        }
    }

    fn commit(&mut self, peer: Rank) -> Result<Taken, Fault> {
        self.inner.commit(peer)
    }

    fn poll(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        let state = &mut self.state;
        if state.plant == Plant::PoolHeldByMessages && state.delivered >= CONSUMED.get() + POOL {
            // Nothing can be taken in, so whatever arrives is as good as not there.
            return self.inner.poll(&mut Nowhere).map(|_| false);
        }
        let refilling = state.plant == Plant::PoolRunsDry { wakes: true } && state.is_dry();
        state.attempts += usize::from(refilling);
        Ok(self.inner.poll(&mut Tampering(state, receiver))? || refilling)
    }

    fn is_flushed(&self, peer: Rank) -> bool {
        self.inner.is_flushed(peer)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn arm(&mut self) -> Result<Armed, Fault> {
        self.inner.arm()
    }

    fn disarm(&mut self) {}
}

struct Nowhere;

impl Receiver for Nowhere {
    fn frame(&mut self, _: Rank, _: &[u8]) -> Flow {
        Flow::Continue
    }

    fn put_done(&mut self, _: u64) {}
}

fn planted(plant: Plant, simulation: Simulation) -> Simulation {
    PLANTED.set((plant, 0));
    CONSUMED.set(0);
    let transport = |inner| -> Box<dyn Transport> {
        // Transports are made in rank order.
        let (plant, rank) = PLANTED.get();
        PLANTED.set((plant, rank + 1));
        let state = State { plant, rank, known: BTreeSet::new(), delivered: 0, attempts: 0 };
        Box::new(Faulty { inner, state })
    };
    Simulation { transport, ..simulation }
}

fn flood(plant: Plant, each: usize) -> Result<(), Failure> {
    let mut simulation = planted(plant, Simulation::calm(4));
    simulation.network.queue = 2;
    let consumed = || CONSUMED.set(CONSUMED.get() + 1);
    simulation.try_run(async |world| programs::flood(&world, each, consumed).await).map(drop)
}

/// How many of the first 20 of CI's schedules fail.
fn failing_schedules(plant: Plant) -> usize {
    let run = |seed| {
        planted(plant, schedules::job(seed))
            .try_run(async |world| programs::mixed(world, seed).await)
    };
    (0..20).filter(|&seed| run(seed).is_err_and(|failure| failure.seed == seed)).count()
}

#[test]
fn nothing_fails_when_nothing_is_planted() {
    flood(Plant::Nothing, 200).unwrap();
    assert_eq!(failing_schedules(Plant::Nothing), 0);
}

#[test]
fn a_pool_that_unexpected_messages_exhaust_is_caught_by_the_flood() {
    flood(Plant::PoolHeldByMessages, POOL / 8).unwrap();
    let failure = flood(Plant::PoolHeldByMessages, 200).unwrap_err();
    assert!(matches!(failure.cause, Cause::Deadlock(ranks) if ranks.contains(&0)));
}

#[test]
fn try_again_without_a_wake_up_is_caught_by_the_flood() {
    flood(Plant::PoolRunsDry { wakes: true }, 200).unwrap();
    let failure = flood(Plant::PoolRunsDry { wakes: false }, 200).unwrap_err();
    assert!(matches!(failure.cause, Cause::Deadlock(_)), "{failure}");
}

#[test]
fn an_early_message_that_is_lost_or_misfiled_is_caught_by_the_random_programs() {
    assert!(failing_schedules(Plant::EarlyFrameLost) >= 10);
    assert!(failing_schedules(Plant::EarlyFrameMisfiled) >= 10);
}
