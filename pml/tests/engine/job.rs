//! A job of engines over the simulated network.

use oxmpi_btl::Rank;
use oxmpi_btl::sim::{self, Network};
use oxmpi_pml::{Config, Effort, End, Engine, Id, Label, Mode, Outcome, Sink, Source};

/// Lengths that take one frame, several, and a rendezvous on every harsh network.
pub const LENS: [usize; 6] = [0, 1, 100, 700, 5000, 70_000];

pub struct Job(pub Vec<Engine>);

pub fn tagged(tag: i32) -> Label {
    Label { context: 0, tag, signature: 0 }
}

pub fn pattern(len: usize) -> &'static mut [u8] {
    Vec::from_iter((0..len).map(|at| (at % 251) as u8)).leak()
}

impl Job {
    pub fn new(ranks: u32, network: sim::Config, config: Config) -> Self {
        let ends = (0..).zip(Network::new(ranks, network).transports());
        Self(ends.map(|(rank, end)| Engine::new(rank, ranks, vec![end], config)).collect())
    }

    /// Every seed's pair of ranks, with every length, to the other rank and to itself.
    pub fn each(mut test: impl FnMut(&mut Self, Rank, usize)) {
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
                assert_eq!(job.count("open_rendezvous") + job.count("exposed"), 0, "seed {seed}");
            }
        }
    }

    /// The sum of one of the transports' counters.
    pub fn count(&self, name: &str) -> u64 {
        let counters = self.0.iter().flat_map(Engine::transports).flat_map(|it| it.counters());
        counters.filter(|(it, _)| *it == name).map(|(_, count)| count).sum()
    }

    /// Gives every rank one turn.
    pub fn step(&mut self) {
        for engine in &mut self.0 {
            engine.progress(Effort::Quick).unwrap();
        }
    }

    pub fn settle(&mut self) {
        let step = |engine: &mut Engine| {
            u32::from(engine.progress(Effort::Full).unwrap() || !engine.is_drained())
        };
        while self.0.iter_mut().map(step).sum::<u32>() > 0 {}
        let counts = self.0.iter().map(Engine::snapshot);
        assert_eq!(
            counts.map(|it| it.frames_sent as i64 - it.frames_received as i64).sum::<i64>(),
            0
        );
    }

    pub fn send(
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

    pub fn post(&mut self, at: Rank, from: Rank, label: Label, room: *mut [u8]) -> Id {
        // SAFETY: these tests' room outlives its receive.
        unsafe { self.0[at as usize].receive(from, label, Sink::bytes(room.cast(), room.len())) }
            .unwrap()
    }

    pub fn finish(&mut self, at: Rank, id: Id) -> Outcome {
        self.settle();
        let engine = &mut self.0[at as usize];
        engine.finish(id).unwrap_or_else(|| panic!("{id:?} is in {:?}", engine.snapshot().pending))
    }

    pub fn end_of_send(&mut self, from: Rank, id: Option<Id>) -> End {
        id.map_or(End::Sent, |id| self.finish(from, id).end)
    }

    pub fn expect(&mut self, at: Rank, from: Rank, label: Label, len: usize) {
        let mut room = vec![0; len];
        let id = self.post(at, from, label, room.as_mut_slice());
        assert_eq!(self.finish(at, id).end, End::Received);
        assert_eq!(room, pattern(len));
    }
}
