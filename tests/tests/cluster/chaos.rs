//! Random kills, stops and cuts, at random moments of a job's life.
//!
//! A seed fixes the mishap, its victim and its time. `TEST_CHAOS_SEED` runs one seed alone.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::cluster::{Cluster, named, rank};
use crate::harness::{Ended, Running, comes_true};

/// Two ranks on each host. The daemon on h2 starts that on h3.
const JOB: &str = "mpirun --host h1:2,h2:2,h3:2 --fanout 2";
/// For mishaps that only silence reveals.
const IMPATIENT: &str = "--host-timeout 4 -x OXMPI_TCP_TIMEOUT=4";
const PAUSE: Duration = Duration::from_millis(700);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    KillRank,
    KillDaemon,
    /// The process that sshd started, which is the daemon's parent.
    KillKeeper,
    KillSsh,
    KillMpirun,
    FreezeDaemon,
    CutLink,
    PauseRank,
    PauseDaemon,
    PauseMpirun,
    FlapLink,
}

use Mishap::*;

const FATAL: [Mishap; 7] =
    [KillRank, KillDaemon, KillKeeper, KillSsh, KillMpirun, FreezeDaemon, CutLink];
const HARMLESS: [Mishap; 4] = [PauseRank, PauseDaemon, PauseMpirun, FlapLink];

#[derive(Debug)]
struct Trial {
    mishap: Mishap,
    rank: u32,
    host: String,
    delay: Duration,
}

impl Trial {
    fn new(seed: usize) -> Self {
        let draw = |what: &str, below: u64| {
            let mut hasher = DefaultHasher::new();
            (seed, what).hash(&mut hasher);
            hasher.finish() % below
        };
        let mishaps = [&FATAL[..], &HARMLESS[..]].concat();
        let (mishap, rank) = (mishaps[seed % mishaps.len()], draw("rank", 6) as u32);
        // Only h2 runs an ssh of its own, to h3.
        let host = if mishap == KillSsh { 3 } else { rank / 2 + 1 };
        let delay = Duration::from_millis(draw("delay", 500));
        Self { mishap, rank, host: format!("h{host}"), delay }
    }

    fn inflict(&self, cluster: &Cluster, job: &mut Running) {
        let (host, rank) = (self.host.as_str(), rank(self.rank));
        let (daemon, mpirun) = (named("oxmpi-daemon", host), named("mpirun", "head"));
        // A victim that has not started yet is waited for.
        let mut hit = |signal, victim: &dyn Fn(&_) -> bool| {
            let mut is_over = || job.child.try_wait().unwrap().is_some();
            assert!(comes_true(|| cluster.signal(signal, victim) || is_over()));
        };
        let mut pause = |victim: &dyn Fn(&_) -> bool| {
            hit(Signal::STOP, victim);
            sleep(PAUSE);
            // nsenter stops when its child does.
            let resume = || cluster.signal(Signal::CONT, |process| process.is_stopped);
            assert!(comes_true(|| !resume()));
        };
        match self.mishap {
            KillRank => hit(Signal::KILL, &rank),
            KillDaemon => hit(Signal::KILL, &daemon),
            KillKeeper => hit(Signal::KILL, &named("mpirun", host)),
            KillSsh => hit(Signal::KILL, &named("ssh", "h2")),
            KillMpirun => hit(Signal::KILL, &mpirun),
            FreezeDaemon => hit(Signal::STOP, &daemon),
            CutLink => cluster.plug(host, false),
            PauseRank => pause(&rank),
            PauseDaemon => pause(&daemon),
            PauseMpirun => pause(&mpirun),
            FlapLink => {
                cluster.plug(host, false);
                sleep(PAUSE);
                cluster.plug(host, true);
            }
        }
    }

    /// A fatal mishap may come too late to matter, so the right result is always allowed.
    fn allows(&self, ended: &Ended) -> bool {
        if ended.status.success() {
            return ended.out == b"ok 6\n" && ended.err.is_empty();
        }
        let names = |place: &str| ended.err.lines().count() == 1 && ended.err.contains(place);
        match self.mishap {
            KillMpirun => ended.err.is_empty(),
            KillRank => names(&format!("rank {} on {} was killed", self.rank, self.host)),
            _ => FATAL.contains(&self.mishap) && names(&format!(" on {}: ", self.host)),
        }
    }

    fn run(&self, cluster: &Cluster, seed: usize) {
        let flags = if matches!(self.mishap, FreezeDaemon | CutLink) { IMPATIENT } else { "" };
        let mut job = Running::start(&mut cluster.command(&format!("{JOB} {flags} probe steady")));
        // Counted from the first login, so that a slow machine does not move every mishap before it.
        let has_logged_in = || cluster.scratch.processes().iter().any(named("oxmpi-daemon", "h2"));
        assert!(comes_true(|| has_logged_in() || job.child.try_wait().unwrap().is_some()));
        sleep(self.delay);
        self.inflict(cluster, &mut job);
        let inflicted = Instant::now();
        let ended = job.finish();
        assert!(self.allows(&ended), "seed {seed}: {self:?} gave {ended:?}");
        cluster.assert_nothing_is_left();
        let (mishap, took) = (self.mishap, inflicted.elapsed().as_secs_f64());
        println!(
            "seed {seed}: {mishap:?}, all gone after {took:.2} s: {} {}",
            ended.status,
            ended.err.trim()
        );
        cluster.plug(&self.host, true);
    }
}

#[test]
fn every_mishap_ends_in_the_right_result_or_a_named_failure_and_leaves_nothing() {
    const CLUSTERS: usize = 3;
    let seeds = match std::env::var("TEST_CHAOS_SEED") {
        Ok(seed) => vec![seed.parse().expect("TEST_CHAOS_SEED is a number")],
        Err(_) if oxmpi_tests::is_full() => Vec::from_iter(0..500),
        Err(_) => Vec::from_iter(0..FATAL.len() + HARMLESS.len()),
    };
    // A trial is mostly waiting, so several run at once.
    std::thread::scope(|threads| {
        for share in seeds.chunks(seeds.len().div_ceil(CLUSTERS)) {
            let Some(cluster) = Cluster::with_ssh(3) else { return };
            threads
                .spawn(move || share.iter().for_each(|&seed| Trial::new(seed).run(&cluster, seed)));
        }
    });
}
