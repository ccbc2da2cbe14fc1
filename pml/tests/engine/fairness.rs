//! The fairness check: a transfer ends although other traffic never lets up.

use oxmpi_btl::sim::{self, Network};
use oxmpi_btl::{Rank, Transport};
use oxmpi_pml::{Config, Effort, Engine, Id, Mode, Sink};

use crate::job::{Job, pattern, tagged};

/// Messages of one kind, from one rank to another.
#[derive(Clone, Copy, Debug)]
struct Traffic(Rank, Rank, usize, Mode);

const SHORT: Traffic = Traffic(0, 1, 40, Mode::Standard);
const LONG: Traffic = Traffic(0, 1, 2500, Mode::Standard);
/// These keep the control queue of rank 0 busy.
const SYNCHRONOUS_BACK: Traffic = Traffic(1, 0, 0, Mode::Synchronous);
const LONG_BACK: Traffic = Traffic(1, 0, 2500, Mode::Standard);
const LONG_ELSEWHERE: Traffic = Traffic(0, 2, 2500, Mode::Standard);

/// The operations of a stream that have not ended.
struct Stream {
    traffic: Traffic,
    tag: i32,
    data: *const [u8],
    room: *mut [u8],
    sends: Vec<Id>,
    receives: Vec<Id>,
}

impl Stream {
    fn new(traffic: Traffic, tag: i32) -> Self {
        let (data, room) = (pattern(traffic.2), pattern(traffic.2));
        Self { traffic, tag, data, room, sends: Vec::new(), receives: Vec::new() }
    }

    /// Starts up to `depth` more at each end, to have that many in progress.
    fn top_up(&mut self, job: &mut Job, depth: usize) {
        let Traffic(from, to, _, mode) = self.traffic;
        for _ in self.receives.len()..depth {
            self.receives.push(job.post(to, from, tagged(self.tag), self.room));
        }
        for _ in self.sends.len()..depth {
            self.sends.extend(job.send(from, to, tagged(self.tag), self.data, mode));
        }
    }

    /// Finishes what has ended, and says whether all has.
    fn reap(&mut self, job: &mut Job) -> bool {
        let Traffic(from, to, ..) = self.traffic;
        self.sends.retain(|&id| job.0[from as usize].finish(id).is_none());
        self.receives.retain(|&id| job.0[to as usize].finish(id).is_none());
        self.sends.is_empty() && self.receives.is_empty()
    }
}

/// Whether one message of `victim` gets through, within so many turns of each rank, during `flood`.
fn gets_through(job: &mut Job, victim: Traffic, flood: Traffic, turns: usize) -> bool {
    let (mut victim, mut flood) = (Stream::new(victim, 1), Stream::new(flood, 2));
    (0..turns).any(|turn| {
        flood.reap(job);
        flood.top_up(job, 24);
        if turn == 10 {
            victim.top_up(job, 1);
        }
        job.step();
        turn >= 10 && victim.reap(job)
    })
}

fn narrow() -> sim::Config {
    let mut network = sim::Config::calm();
    (network.queue, network.limits.max_frame, network.limits.eager) = (2, 280, 512);
    network
}

#[test]
fn no_kind_of_traffic_starves_another() {
    let kinds = [SHORT, LONG, SYNCHRONOUS_BACK, LONG_BACK, LONG_ELSEWHERE];
    for mut network in (0..8).map(sim::Config::harsh).chain([narrow()]) {
        network.max_delay = network.max_delay.min(3);
        for (victim, flood) in kinds.into_iter().flat_map(|it| kinds.map(|other| (it, other))) {
            let mut job = Job::new(3, network, Config::default());
            assert!(
                gets_through(&mut job, victim, flood, 20_000),
                "{victim:?} in {flood:?}, {network:?}"
            );
        }
    }
}

#[test]
fn strict_priority_between_a_peers_queues_fails_the_check() {
    let mut config = Config::default();
    config.tuning.frames_per_turn = u32::MAX;
    assert!(!gets_through(&mut Job::new(2, narrow(), config), LONG, SHORT, 1000));
    assert!(gets_through(&mut Job::new(2, narrow(), Config::default()), LONG, SHORT, 1000));
}

#[test]
fn a_send_ends_although_others_keep_the_transports_buffer_from_emptying() {
    let mut network = sim::Config::calm();
    (network.buffered, network.max_delay) = (100, 20);
    // Each turn adds a frame, which leaves some turns later.
    let ends = |config| {
        let mut job = Job::new(2, network, config);
        let data = pattern(8);
        let sends = (0..2000).map(|_| {
            let send = job.send(0, 1, tagged(0), data, Mode::Standard);
            job.step();
            send
        });
        let first = Vec::from_iter(sends)[50];
        job.0[0].outcome(first.unwrap()).is_some()
    };
    let mut unlimited = Config::default();
    unlimited.tuning.frames_behind_flush = u32::MAX;
    assert_eq!((ends(Config::default()), ends(unlimited)), (true, false));
}

#[test]
fn peers_take_turns_at_buffers_that_they_share() {
    let mut network = narrow();
    (network.queue, network.buffers) = (usize::MAX, Some(2));
    for (victim, flood) in [(LONG_ELSEWHERE, SHORT), (LONG, Traffic(0, 2, 40, Mode::Standard))] {
        assert!(gets_through(&mut Job::new(3, network, Config::default()), victim, flood, 1000));
    }
}

#[test]
fn a_costly_transport_is_polled_while_express_receives_keep_a_cheap_one_busy() {
    let (mut near, mut far) = (sim::Config::calm(), sim::Config::calm());
    (near.in_memory, far.limits.poll_is_costly) = (true, true);
    let (near, far) = (Network::new(3, near), Network::new(3, far));
    let engine = |rank| {
        let node = if rank < 2 { 0..2 } else { 2..3 };
        let ends: [Box<dyn Transport>; 2] =
            [Box::new(near.endpoint(rank).within(node)), Box::new(far.endpoint(rank))];
        Engine::new(rank, 3, ends.into(), Config::default())
    };
    let mut job = Job(Vec::from_iter((0..3).map(engine)));
    job.send(2, 0, tagged(0), pattern(8), Mode::Standard);
    for _ in 0..Config::default().tuning.full_poll_every + 2 {
        job.send(1, 0, tagged(0), pattern(0), Mode::Standard);
        // SAFETY: there is no room.
        if unsafe { job.0[0].try_receive(1, tagged(0), Sink::EMPTY, false) }.unwrap().is_none() {
            let receive = job.post(0, 1, tagged(0), pattern(0));
            while job.0[0].finish(receive).is_none() {
                job.0[0].progress(Effort::Quick).unwrap();
            }
        }
    }
    assert!(job.count("frames_consumed") > 10 && job.0[0].probe(2, tagged(0)).is_some());
}
