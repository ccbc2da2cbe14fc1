//! Choosing, by measurement, between CMA and frames for long messages.
//!
//! Neither always wins. Frames do between cores that share a cache, or for data that its sender has
//! just written. CMA does between distant cores, or when the sender is busy. The gap is up to twofold
//! either way, so a receiver times what it uses, and tries the other way now and then.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// The timings in a heat. Its fastest counts, since the first after a change finds the caches cold.
const LAPS: u8 = 3;
/// The slower way runs one heat in so many: the fewest after an upset, and then ever more.
const SOONEST: u32 = 4;
const RAREST: u32 = 64;
/// The most transfers of one bout that are timed, since a stream's bout may never end. Later ones
/// take the faster way.
const LONGEST_TRIAL: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Cma,
    Frames,
}

/// Transfers whose times for a byte can be compared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    magnitude: u32,
    is_exchange: bool,
}

/// The contest between the two ways, for one class.
struct Race {
    leader: Way,
    runner: Way,
    /// The picoseconds for a byte in each way's last heat, and in this one.
    costs: [u64; 2],
    cost: u64,
    laps: u8,
    heats: u32,
    period: u32,
}

impl Race {
    const START: Self = Self {
        leader: Way::Cma,
        runner: Way::Cma,
        costs: [u64::MAX; 2],
        cost: u64::MAX,
        laps: 0,
        heats: 0,
        period: SOONEST,
    };

    fn record(&mut self, bytes: u64, took: Duration) {
        self.cost = self.cost.min((took.as_nanos() * 1000 / u128::from(bytes.max(1))) as u64);
        self.laps = (self.laps + 1) % LAPS;
        if self.laps > 0 {
            return;
        }
        self.costs[self.runner as usize] = std::mem::replace(&mut self.cost, u64::MAX);
        // CMA takes a tie, since it needs less of the sender.
        let [cma, frames] = self.costs;
        let (leader, other) =
            if frames < cma - cma / 20 { (Way::Frames, Way::Cma) } else { (Way::Cma, Way::Frames) };
        if std::mem::replace(&mut self.leader, leader) != leader {
            self.period = SOONEST;
        } else if self.runner != leader {
            self.period = (self.period * 4).min(RAREST);
        }
        // Trials fall on multiples, so that both ends of an exchange hold theirs together.
        self.heats = self.heats.wrapping_add(1);
        self.runner = if self.heats.is_multiple_of(self.period) { other } else { leader };
    }
}

/// Transfers that overlap, and so are timed as one.
struct Bout {
    /// `None` once it has been timed, or if one of them had no choice.
    class: Option<Class>,
    began: Instant,
    bytes: u64,
    joined: u64,
    ended: u64,
}

/// What the long messages from one peer have shown.
#[derive(Default)]
pub(crate) struct Gauge {
    races: BTreeMap<Class, Race>,
    bout: Option<Bout>,
}

impl Gauge {
    /// The way for a transfer that begins `now`. Unless it `suits_cma`, that is frames.
    pub(crate) fn begin(
        &mut self,
        len: usize,
        is_exchange: bool,
        suits_cma: bool,
        now: Instant,
    ) -> Way {
        let own = Class { magnitude: len.max(1).ilog2(), is_exchange };
        let fresh = Bout { class: Some(own), began: now, bytes: 0, joined: 0, ended: 0 };
        let bout = self.bout.get_or_insert(fresh);
        bout.joined += 1;
        if !suits_cma {
            bout.class = None;
            return Way::Frames;
        }
        let trial = bout.class.filter(|_| bout.joined <= LONGEST_TRIAL);
        if trial.is_some() {
            bout.bytes = bout.bytes.saturating_add(len as u64);
        }
        let race = self.races.entry(trial.unwrap_or(own)).or_insert(Race::START);
        if trial.is_some() { race.runner } else { race.leader }
    }

    /// Notes that one of the transfers has ended `now`.
    pub(crate) fn end(&mut self, now: Instant) {
        let Some(bout) = &mut self.bout else { return };
        bout.ended += 1;
        if let Some(class) = bout.class.take_if(|_| bout.ended == bout.joined.min(LONGEST_TRIAL)) {
            self.races.entry(class).and_modify(|race| race.record(bout.bytes, now - bout.began));
        }
        self.bout.take_if(|bout| bout.ended == bout.joined);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEN: usize = 256 << 10;

    /// How many of 1,000 transfers go in frames, if each way takes so many microseconds.
    fn in_frames(gauge: &mut Gauge, len: usize, mut micros: impl FnMut(Way) -> u64) -> usize {
        let now = Instant::now();
        let mut transfer = || {
            let way = gauge.begin(len, false, true, now);
            gauge.end(now + Duration::from_micros(micros(way)));
            way
        };
        (0..1000).filter(|_| transfer() == Way::Frames).count()
    }

    fn taking(cma: u64, frames: u64) -> impl Fn(Way) -> u64 {
        move |way| if way == Way::Cma { cma } else { frames }
    }

    #[test]
    fn the_faster_way_carries_nearly_all_and_the_choice_follows_the_machine() {
        let gauge = &mut Gauge::default();
        assert!(in_frames(gauge, LEN, taking(14, 9)) > 950);
        assert!(in_frames(gauge, LEN, taking(14, 22)) < 30);
        assert!(in_frames(gauge, LEN, taking(14, 9)) > 750);
    }

    #[test]
    fn each_size_has_its_own_choice() {
        let gauge = &mut Gauge::default();
        in_frames(gauge, LEN, taking(14, 9));
        assert!(in_frames(gauge, 64 * LEN, taking(1400, 2900)) < 30);
        assert!(in_frames(gauge, LEN, taking(14, 9)) > 970);
    }

    #[test]
    fn interrupted_transfers_change_nothing() {
        let mut count = 0;
        let sometimes_slow = |way| {
            count += 1;
            taking(14, 22)(way) + if count % 2 == 0 { 900 } else { 0 }
        };
        assert!(in_frames(&mut Gauge::default(), LEN, sometimes_slow) < 30);
    }

    #[test]
    fn long_bouts_find_the_faster_way_too() {
        let (mut gauge, mut now) = (Gauge::default(), Instant::now());
        let mut bout = || {
            let ways = Vec::from_iter((0..1000).map(|_| gauge.begin(LEN, false, true, now)));
            for &way in &ways {
                now += Duration::from_micros(taking(14, 9)(way));
                gauge.end(now);
            }
            ways.iter().filter(|&&way| way == Way::Frames).count()
        };
        assert!((0..100).map(|_| bout()).skip(15).all(|in_frames| in_frames > 900));
    }

    #[test]
    fn a_stream_that_never_pauses_leaves_a_trial() {
        let (mut gauge, now) = (Gauge::default(), Instant::now());
        while gauge.begin(LEN, false, true, now) == Way::Cma {
            gauge.end(now + Duration::from_micros(14));
        }
        let ways = (0..1000).map(|_| gauge.begin(LEN, false, true, now));
        assert_eq!(ways.filter(|&way| way == Way::Frames).count(), LONGEST_TRIAL as usize - 1);
    }
}
