//! Choosing, by measurement, how long messages move.
//!
//! No way always wins. Frames do between cores that share a cache, or for data that its sender has
//! just written. Between distant cores, memory is quicker to reach than the other's cache, so frames
//! are best written past it. CMA wins on huge pages, or when the sender is busy. The gaps are twofold
//! and more, so a receiver times the way that it uses, and tries the others now and then.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// The timings in a heat. Its fastest counts, since the first after a change finds the caches cold.
const LAPS: u8 = 3;
/// A slower way runs one heat in so many: the fewest after an upset, and then ever more.
const SOONEST: u64 = 4;
const RAREST: u64 = 64;
/// The most transfers of one bout that are timed, since a stream's bout may never end. Later ones
/// take the fastest way.
const LONGEST_TRIAL: u64 = 64;

/// From the way that asks least of the sender and of memory, to the one that asks most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Cma,
    Frames,
    UncachedFrames,
}

const WAYS: [Way; 3] = [Way::Cma, Way::Frames, Way::UncachedFrames];

/// Transfers whose times for a byte can be compared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    magnitude: u32,
    is_exchange: bool,
    suits_cma: bool,
}

impl Class {
    fn ways(self) -> &'static [Way] {
        &WAYS[usize::from(!self.suits_cma)..]
    }
}

/// A way's last heat.
#[derive(Clone, Copy)]
struct Form {
    /// Its number, or 0 for none.
    heat: u64,
    /// The picoseconds for a byte.
    cost: u64,
}

/// The contest between the ways, for one class.
struct Race {
    ways: &'static [Way],
    leader: Way,
    runner: Way,
    forms: [Form; WAYS.len()],
    /// That of this heat so far.
    cost: u64,
    laps: u8,
    heats: u64,
    period: u64,
}

impl Race {
    fn new(ways: &'static [Way], leader: Way) -> Self {
        let forms = WAYS.map(|_| Form { heat: 0, cost: u64::MAX });
        Self {
            ways,
            leader,
            runner: leader,
            forms,
            cost: u64::MAX,
            laps: 0,
            heats: 0,
            period: SOONEST,
        }
    }

    fn record(&mut self, bytes: u64, took: Duration) {
        self.cost = self.cost.min((took.as_nanos() * 1000 / u128::from(bytes.max(1))) as u64);
        self.laps = (self.laps + 1) % LAPS;
        if self.laps > 0 {
            return;
        }
        self.heats += 1;
        let cost = std::mem::replace(&mut self.cost, u64::MAX);
        self.forms[self.runner as usize] = Form { heat: self.heats, cost };

        let (ways, forms) = (self.ways.iter().copied(), self.forms);
        // A way that asks more must win by 5%.
        let handicapped = |way: &Way| u128::from(forms[*way as usize].cost) * (20 + *way as u128);
        let leader = ways.clone().min_by_key(handicapped).unwrap_or(self.leader);
        let before = std::mem::replace(&mut self.leader, leader);
        if before != leader {
            self.period = SOONEST;
        } else if self.runner != leader {
            self.period = (self.period * 4).min(RAREST);
        }
        // Trials fall on multiples, so that both ends of an exchange hold theirs together.
        let is_due = |way: &Way| {
            // The first trial is of every way.
            let is_first = self.runner != before && forms[*way as usize].heat == 0;
            is_first || self.heats.is_multiple_of(self.period)
        };
        let stalest = ways.filter(|&way| way != leader).min_by_key(|&way| forms[way as usize].heat);
        self.runner = stalest.filter(is_due).unwrap_or(leader);
    }
}

/// Transfers that overlap, and so are timed as one.
struct Bout {
    /// `None` once it has been timed, or if they did not all have the same choice.
    class: Option<Class>,
    began: Instant,
    bytes: u64,
    joined: u64,
    ended: u64,
    /// The ways of the transfers that are timed, and of the last to join.
    timed_way: Way,
    last_way: Way,
}

/// What the long messages from one peer have shown.
#[derive(Default)]
pub(crate) struct Gauge {
    races: BTreeMap<Class, Race>,
    bout: Option<Bout>,
}

impl Gauge {
    /// The way for a transfer that begins `now`.
    pub(crate) fn begin(
        &mut self,
        len: usize,
        is_exchange: bool,
        suits_cma: bool,
        now: Instant,
    ) -> Way {
        let own = Class { magnitude: len.max(1).ilog2(), is_exchange, suits_cma };
        let mut bout = self.bout.take().unwrap_or_else(|| {
            let (class, timed_way) = (Some(own), self.race(own).runner);
            Bout {
                class,
                began: now,
                bytes: 0,
                joined: 0,
                ended: 0,
                timed_way,
                last_way: timed_way,
            }
        });
        bout.joined += 1;
        bout.class.take_if(|class| class.suits_cma != suits_cma);
        if bout.class.is_some() && bout.joined <= LONGEST_TRIAL {
            bout.bytes = bout.bytes.saturating_add(len as u64);
        } else {
            bout.last_way = self.race(own).leader;
        }
        self.bout.insert(bout).last_way
    }

    /// Whether the peer should be writing past its cache now. That holds for all its transfers at
    /// once, so those that are being timed decide.
    pub(crate) fn wants_uncached(&self) -> bool {
        let way = |bout: &Bout| if bout.class.is_some() { bout.timed_way } else { bout.last_way };
        self.bout.as_ref().map(way) == Some(Way::UncachedFrames)
    }

    /// A new one starts from the nearest size's, since a program may send few very long messages.
    fn race(&mut self, class: Class) -> &Race {
        if !self.races.contains_key(&class) {
            let is_alike = |other: &Class| Class { magnitude: class.magnitude, ..*other } == class;
            let alike = self.races.iter().filter(|(other, _)| is_alike(other));
            let nearest = alike
                .map(|(other, race)| (other.magnitude.abs_diff(class.magnitude), race))
                .min_by_key(|&(distance, _)| distance);
            let race = match nearest {
                Some((1, race)) => {
                    Race { period: race.period, ..Race::new(race.ways, race.leader) }
                }
                Some((_, race)) => Race::new(race.ways, race.leader),
                None => Race::new(class.ways(), class.ways()[0]),
            };
            self.races.insert(class, race);
        }
        &self.races[&class]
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

    /// The microseconds that each of the [`WAYS`] takes.
    const NEAR: [u64; 3] = [14, 9, 16];
    const FAR: [u64; 3] = [22, 30, 16];
    const ON_HUGE_PAGES: [u64; 3] = [7, 9, 16];

    /// How many of 1,000 transfers go each way.
    fn tally(gauge: &mut Gauge, len: usize, mut micros: impl FnMut(Way) -> u64) -> [usize; 3] {
        let (now, mut counts) = (Instant::now(), [0; 3]);
        for _ in 0..1000 {
            let way = gauge.begin(len, false, true, now);
            gauge.end(now + Duration::from_micros(micros(way)));
            counts[way as usize] += 1;
        }
        counts
    }

    fn taking(micros: [u64; 3]) -> impl Fn(Way) -> u64 {
        move |way| micros[way as usize]
    }

    #[test]
    fn the_fastest_way_carries_nearly_all_and_the_choice_follows_the_machine() {
        let gauge = &mut Gauge::default();
        assert!(tally(gauge, LEN, taking(NEAR))[Way::Frames as usize] > 950);
        assert!(tally(gauge, LEN, taking(FAR))[Way::UncachedFrames as usize] > 950);
        assert!(tally(gauge, LEN, taking(ON_HUGE_PAGES))[Way::Cma as usize] > 600);
    }

    #[test]
    fn each_size_has_its_own_choice() {
        let gauge = &mut Gauge::default();
        tally(gauge, LEN, taking(NEAR));
        assert!(tally(gauge, 64 * LEN, taking(ON_HUGE_PAGES))[Way::Cma as usize] > 950);
        assert!(tally(gauge, LEN, taking(NEAR))[Way::Frames as usize] > 970);
    }

    #[test]
    fn a_new_size_starts_with_the_way_of_the_nearest() {
        let gauge = &mut Gauge::default();
        tally(gauge, LEN, taking(NEAR));
        tally(gauge, 8 * LEN, taking(FAR));
        assert_eq!(gauge.begin(64 * LEN, false, true, Instant::now()), Way::UncachedFrames);
    }

    #[test]
    fn a_size_next_to_a_settled_one_has_no_early_trial() {
        let (mut gauge, now) = (Gauge::default(), Instant::now());
        tally(&mut gauge, LEN, taking(NEAR));
        for _ in 0..100 {
            assert_eq!(gauge.begin(2 * LEN, false, true, now), Way::Frames);
            gauge.end(now + Duration::from_micros(18));
        }
    }

    #[test]
    fn a_transfer_that_does_not_suit_cma_never_takes_it() {
        let (mut gauge, now) = (Gauge::default(), Instant::now());
        for count in 0..1000 {
            // Alone, and in a bout that another began.
            let others = count % 2;
            (0..others).for_each(|_| _ = gauge.begin(LEN, false, true, now));
            assert_ne!(gauge.begin(LEN, false, false, now), Way::Cma);
            (0..=others).for_each(|_| gauge.end(now + Duration::from_micros(9)));
        }
    }

    #[test]
    fn interrupted_transfers_change_nothing() {
        let mut count = 0;
        let sometimes_slow = |way| {
            count += 1;
            taking(ON_HUGE_PAGES)(way) + if count % 2 == 0 { 900 } else { 0 }
        };
        assert!(tally(&mut Gauge::default(), LEN, sometimes_slow)[Way::Cma as usize] > 970);
    }

    #[test]
    fn long_bouts_find_the_fastest_way_too() {
        for (micros, fastest) in [(FAR, Way::UncachedFrames), (NEAR, Way::Frames)] {
            let (mut gauge, mut now) = (Gauge::default(), Instant::now());
            let mut bout = || {
                let mut ways =
                    Vec::from_iter((0..1000).map(|_| gauge.begin(LEN, false, true, now)));
                for way in &mut ways {
                    // All frames go as the sender has last been asked.
                    if *way != Way::Cma {
                        *way = WAYS[1 + usize::from(gauge.wants_uncached())];
                    }
                    now += Duration::from_micros(taking(micros)(*way));
                    gauge.end(now);
                }
                ways.iter().filter(|&&way| way == fastest).count()
            };
            assert!((0..100).map(|_| bout()).skip(18).all(|count| count > 900));
        }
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
