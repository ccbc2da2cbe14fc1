//! Engines over the simulated network.

use oxmpi_btl::sim::{self, Network, Random};
use oxmpi_btl::{Rank, RawBytes, Transport};
use oxmpi_pml::{Config, Effort, End, Engine, Id, Label, Mode, Outcome, PendingKind, Sink, Source};

/// Lengths that take one frame, several, and a rendezvous on every harsh network.
const LENS: [usize; 6] = [0, 1, 100, 700, 5000, 70_000];

struct Job(Vec<Engine>);

fn tagged(tag: i32) -> Label {
    Label { context: 0, tag, signature: 0 }
}

fn pattern(len: usize) -> &'static mut [u8] {
    Vec::from_iter((0..len).map(|at| (at % 251) as u8)).leak()
}

impl Job {
    fn new(ranks: u32, network: sim::Config, config: Config) -> Self {
        let ends = (0..).zip(Network::new(ranks, network).transports());
        Self(ends.map(|(rank, end)| Engine::new(rank, ranks, vec![end], config)).collect())
    }

    /// Every seed's pair of ranks, with every length, to the other rank and to itself.
    fn each(mut test: impl FnMut(&mut Self, Rank, usize)) {
        for seed in 0..60 {
            let mut job = Self::new(2, sim::Config::harsh(seed), Config::default());
            for (to, len) in LENS.into_iter().flat_map(|len| [(1, len), (0, len)]) {
                test(&mut job, to, len);
                job.settle();
                for snapshot in job.0.iter().map(Engine::snapshot) {
                    assert_eq!(
                        (snapshot.pending, snapshot.unexpected),
                        (vec![], vec![]),
                        "seed {seed}"
                    );
                }
            }
        }
    }

    fn settle(&mut self) {
        let step = |engine: &mut Engine| u32::from(engine.progress(Effort::Full).unwrap());
        while self.0.iter_mut().map(step).sum::<u32>() > 0 {}
        let counts = self.0.iter().map(Engine::snapshot);
        assert_eq!(
            counts.map(|it| it.frames_sent as i64 - it.frames_received as i64).sum::<i64>(),
            0
        );
    }

    fn send(
        &mut self,
        from: Rank,
        to: Rank,
        label: Label,
        data: *const [u8],
        mode: Mode,
    ) -> Option<Id> {
        let source = Source::bytes(data.cast(), data.len());
        // SAFETY: these tests' data is leaked, and changed only when the engine has given it up.
        unsafe { self.0[from as usize].send(to, label, source, mode) }.unwrap()
    }

    fn post(&mut self, at: Rank, from: Rank, label: Label, room: *mut [u8]) -> Id {
        // SAFETY: these tests' room outlives its receive.
        unsafe { self.0[at as usize].receive(from, label, Sink::bytes(room.cast(), room.len())) }
            .unwrap()
    }

    fn finish(&mut self, at: Rank, id: Id) -> Outcome {
        self.settle();
        self.0[at as usize].finish(id).expect("it has ended")
    }

    fn end_of_send(&mut self, from: Rank, id: Option<Id>) -> End {
        id.map_or(End::Sent, |id| self.finish(from, id).end)
    }

    fn expect(&mut self, at: Rank, from: Rank, label: Label, len: usize) {
        let mut room = vec![0; len];
        let id = self.post(at, from, label, room.as_mut_slice());
        assert_eq!(self.finish(at, id).end, End::Received);
        assert_eq!(room, pattern(len));
    }
}

#[test]
fn a_long_message_fills_its_room_and_no_more_and_reports_both_sizes() {
    for is_posted_first in [false, true] {
        Job::each(|job, to, len| {
            let (mut memory, room) = (vec![255; len], len / 2);
            let early =
                is_posted_first.then(|| job.post(to, 0, tagged(1), &raw mut memory[..room]));
            let send = job.send(0, to, tagged(1), pattern(len), Mode::Standard);
            job.settle();
            let receive =
                early.unwrap_or_else(|| job.post(to, 0, tagged(1), &raw mut memory[..room]));
            let outcome = job.finish(to, receive);
            assert_eq!(
                (outcome.end, outcome.message.len, outcome.room),
                (End::Received, len, room)
            );
            assert_eq!(memory[..room], *pattern(room));
            assert!(memory[room..].iter().all(|&byte| byte == 255));
            assert_eq!(job.end_of_send(0, send), End::Sent);
        });
    }
}

#[test]
fn a_synchronous_send_ends_only_once_it_is_matched() {
    Job::each(|job, to, len| {
        let send = job.send(0, to, tagged(1), pattern(len), Mode::Synchronous);
        job.settle();
        assert_eq!(job.0[0].outcome(send.unwrap()), None);
        job.expect(to, 0, tagged(1), len);
        assert_eq!(job.end_of_send(0, send), End::Sent);
    });
}

#[test]
fn a_receive_of_another_signature_fails_and_leaves_the_message() {
    Job::each(|job, to, len| {
        let signed = |signature| Label { signature, ..tagged(1) };
        let mut room = vec![255; len];
        let early = job.post(to, 0, signed(2), room.as_mut_slice());
        let send = job.send(0, to, signed(1), pattern(len), Mode::Standard);
        let refusal = job.finish(to, early);
        assert_eq!((refusal.end, refusal.message.label), (End::Refused, signed(1)));
        let late = job.post(to, 0, signed(2), room.as_mut_slice());
        assert_eq!(job.finish(to, late), refusal);
        assert!(room.iter().all(|&byte| byte == 255));
        job.expect(to, 0, signed(0), len);
        assert_eq!(job.end_of_send(0, send), End::Sent);
    });
}

#[test]
fn a_message_is_in_flight_until_its_receive_has_all_the_data() {
    for seed in 0..20 {
        let mut job = Job::new(2, sim::Config::harsh(seed), Config::default());
        let receive = job.post(1, 0, tagged(1), pattern(70_000));
        job.send(0, 1, tagged(1), pattern(70_000), Mode::Standard);
        while job.0[1].outcome(receive).is_none() {
            let is_queued = job.0[0].snapshot().frames_sent == 0;
            assert_eq!(
                job.0.iter().map(Engine::message_balance).sum::<i64>(),
                i64::from(!is_queued)
            );
            for engine in &mut job.0 {
                engine.progress(Effort::Full).unwrap();
            }
        }
        assert_eq!(job.0.iter().map(Engine::message_balance).sum::<i64>(), 0);
    }
}

#[test]
fn cancelled_operations_match_nothing() {
    Job::each(|job, to, len| {
        let receive = job.post(to, 0, tagged(1), pattern(0));
        job.0[to as usize].cancel(receive).unwrap();
        assert_eq!(job.finish(to, receive).end, End::Cancelled);
        let send = job.send(0, to, tagged(1), pattern(len), Mode::Synchronous);
        job.0[0].cancel(send.unwrap()).unwrap();
        assert_eq!(job.end_of_send(0, send), End::Cancelled);
    });
}

#[test]
fn a_claimed_message_is_hidden_from_receives_and_cannot_be_cancelled() {
    Job::each(|job, to, len| {
        let send = job.send(0, to, tagged(1), pattern(len), Mode::Synchronous);
        job.settle();
        let claim = job.0[to as usize].claim(0, tagged(1)).unwrap();
        assert_eq!(job.0[to as usize].probe(0, tagged(1)), None);
        job.0[0].cancel(send.unwrap()).unwrap();
        job.settle();
        let mut room = vec![0; len];
        // SAFETY: the room outlives the receive.
        let id = unsafe {
            job.0[to as usize].receive_claimed(claim, Sink::bytes(room.as_mut_ptr(), len))
        };
        assert_eq!(job.finish(to, id.unwrap()).end, End::Received);
        assert_eq!((room.as_slice(), job.end_of_send(0, send)), (&*pattern(len), End::Sent));
    });
}

#[test]
fn an_abandoned_send_still_delivers_what_it_was_given() {
    Job::each(|job, to, len| {
        let data = pattern(len);
        if let Some(send) = job.send(0, to, tagged(1), data, Mode::Standard) {
            while !job.0[0].abandon(send) {
                job.settle();
            }
        }
        data.fill(0);
        job.expect(to, 0, tagged(1), len);
    });
}

#[test]
fn one_senders_flood_keeps_to_the_budget_and_leaves_another_its_minimum() {
    let config = Config { budget: 64 << 10, pair_minimum: 8 << 10, ..Config::default() };
    for seed in 0..20 {
        let mut job = Job::new(3, sim::Config::harsh(seed), config);
        let flood = Vec::from_iter(
            (0..500).map(|tag| job.send(1, 0, tagged(tag), pattern(64), Mode::Standard)),
        );
        let modest = Vec::from_iter(
            (0..30).map(|tag| job.send(2, 0, tagged(tag), pattern(64), Mode::Standard)),
        );
        for send in modest {
            assert_eq!(job.end_of_send(2, send), End::Sent);
        }
        let is_held = |it: &oxmpi_pml::Pending| it.kind == PendingKind::SendWithoutCredit;
        assert!(job.0[1].snapshot().pending.iter().any(is_held));

        // The last can be had out of order, and room goes to held messages with no receive.
        job.expect(0, 1, tagged(499), 64);
        (0..400).for_each(|tag| job.expect(0, 1, tagged(tag), 64));
        for send in flood {
            assert_eq!(job.end_of_send(1, send), End::Sent);
        }
        assert!(job.0[0].stats().most_unexpected_bytes <= config.bound(3));
    }
}

#[test]
fn no_frame_from_a_peer_causes_a_panic_or_a_stray_write() {
    let mut faults = 0;
    for seed in 0..3000 {
        let (network, mut random) = (Network::new(2, sim::Config::calm()), Random::new(seed));
        let mut liar = network.endpoint(1);
        let mut job =
            Job(vec![Engine::new(0, 2, vec![Box::new(network.endpoint(0))], Config::default())]);
        let mut memory = [255; 96];
        job.post(0, 1, tagged(0), &raw mut memory[32..64]);
        job.send(0, 1, tagged(0), pattern(50), Mode::Synchronous);
        for _ in 0..6 {
            // Small values in every field, so that frames are often nearly right.
            let mut word = |most| random.below(most) as u64;
            let last = word(11) << 32 | (word(3) * word(60)) << 40;
            let words = [word(3) * word(2), word(2), last, word(80), word(2), 0, 0, 0];
            let frame = &words.map(u64::to_le_bytes).concat()[..16 + word(49) as usize];
            liar.send(0, frame, RawBytes::EMPTY).unwrap();
            if (0..4).any(|_| job.0[0].progress(Effort::Full).is_err()) {
                faults += 1;
                break;
            }
        }
        drop(job);
        assert!(memory[..32].iter().chain(&memory[64..]).all(|&byte| byte == 255), "seed {seed}");
    }
    assert!(faults > 1000);
}
