//! Transports in this process, driven by hand.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use oxmpi_btl::settings::Settings;
use oxmpi_btl::{
    Armed, Directory, Fault, Flow, Identity, Rank, RawBytes, Receiver, Refusal, Transport,
};
use oxmpi_btl_ibverbs::Verbs;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Cards(Mutex<HashMap<Rank, Vec<u8>>>);

impl Directory for Cards {
    fn card(&self, _: &str, peer: Rank) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.0.lock().unwrap().get(&peer).cloned())
    }

    fn host(&self, peer: Rank) -> String {
        format!("host{peer}")
    }

    fn warn(&self, message: &str) {
        panic!("unexpected warning: {message}");
    }
}

/// The transports of a new job, in order of rank.
pub fn open(size: u32, settings: &[(&str, &str)]) -> Vec<Verbs> {
    open_each(&vec![settings; size as usize])
}

/// The same, with each rank's own settings.
pub fn open_each(settings: &[&[(&str, &str)]]) -> Vec<Verbs> {
    let size = settings.len() as u32;
    let cards = Arc::new(Cards::default());
    let open = |rank| {
        let settings: Settings = settings[rank as usize].iter().copied().collect();
        let identity = Identity { rank, size, secret: [9; 16] };
        let verbs = Verbs::open(identity, &settings, cards.clone()).unwrap();
        cards.0.lock().unwrap().insert(rank, verbs.card());
        verbs
    };
    (0..size).map(open).collect()
}

#[derive(Default)]
pub struct FrameCount(usize);

impl Receiver for FrameCount {
    fn frame(&mut self, _: Rank, _: &[u8]) -> Flow {
        self.0 += 1;
        Flow::Continue
    }

    fn put_done(&mut self, _: u64) {}
}

/// Two ranks, of which the first has sent the second a frame.
pub fn connected(settings: &[(&str, &str)]) -> [Verbs; 2] {
    let Ok([mut first, mut second]) = <[_; 2]>::try_from(open(2, settings)) else { unreachable!() };
    let (began, mut count, mut is_sent) = (Instant::now(), FrameCount::default(), false);
    while count.0 == 0 {
        assert!(began.elapsed() < PATIENCE);
        is_sent =
            is_sent || !matches!(first.send(1, b"hello", RawBytes::EMPTY), Err(Refusal::Busy(_)));
        first.poll(&mut count).unwrap();
        second.poll(&mut count).unwrap();
    }
    [first, second]
}

/// Polls and sleeps, as a waiting rank does, until the transport fails.
pub fn await_fault(verbs: &mut Verbs) -> Fault {
    let began = Instant::now();
    loop {
        let armed = verbs.poll(&mut FrameCount::default()).and_then(|_| verbs.arm());
        let limit = match armed {
            Ok(Armed::Ready) => Duration::ZERO,
            Ok(Armed::IdleFor(limit)) => limit,
            Ok(Armed::Idle) => PATIENCE,
            Err(fault) => return fault,
        };
        let descriptor = PollFd::from_borrowed_fd(verbs.descriptor().unwrap(), PollFlags::IN);
        poll(&mut [descriptor], Some(&Timespec::try_from(limit).unwrap())).unwrap();
        verbs.disarm();
        assert!(began.elapsed() < PATIENCE, "the transport slept through its failure");
    }
}
