//! Choosing, by measurement, how long messages move.
//!
//! No method always wins. Pieces do between cores that share a cache, or for data that its sender has
//! just written. Between distant cores, memory is quicker to reach than the other's cache, so pieces
//! are best stored past it. CMA wins on huge pages, or when the sender is busy. The gaps are twofold
//! and more, so a receiver times the method that it uses, and tries the others now and then.
//!
//! Transfers that overlap are timed as one *sample*. A *trial* is a few samples of one method.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use oxmpi_tuning::shm::{CopyMethod, Shm};

/// Transfers whose times for a byte can be compared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    log2_len: u32,
    is_exchange: bool,
    suits_cma: bool,
}

impl Class {
    fn methods(self) -> &'static [CopyMethod] {
        &CopyMethod::ALL[usize::from(!self.suits_cma)..]
    }
}

/// The result of a method's last trial.
#[derive(Clone, Copy)]
struct Trial {
    /// Its number, or 0 for none.
    number: u64,
    /// The picoseconds for a byte in its fastest sample.
    cost: u64,
}

/// The choice for one class.
struct Choice {
    methods: &'static [CopyMethod],
    best: CopyMethod,
    on_trial: CopyMethod,
    results: [Trial; CopyMethod::ALL.len()],
    /// The least cost of the current trial's samples, and their number.
    cost: u64,
    samples: u32,
    trials: u64,
    /// One trial in so many is of a slower method.
    period: u64,
}

impl Choice {
    fn new(class: Class, best: CopyMethod, period: u64) -> Self {
        Self {
            methods: class.methods(),
            best,
            on_trial: best,
            results: [Trial { number: 0, cost: u64::MAX }; _],
            cost: u64::MAX,
            samples: 0,
            trials: 0,
            period,
        }
    }

    fn record(&mut self, bytes: u64, took: Duration, tuning: &Shm) {
        self.cost = self.cost.min((took.as_nanos() * 1000 / u128::from(bytes.max(1))) as u64);
        self.samples = (self.samples + 1) % tuning.trial_samples;
        if self.samples > 0 {
            return;
        }
        self.trials += 1;
        let cost = std::mem::replace(&mut self.cost, u64::MAX);
        self.results[self.on_trial as usize] = Trial { number: self.trials, cost };

        let methods = self.methods.iter().copied();
        let result = |method: CopyMethod| self.results[method as usize];
        let with_margin = |&method: &CopyMethod| {
            let percent = 100 + u128::from(tuning.margin_percent) * method as u128;
            u128::from(result(method).cost) * percent
        };
        let best = methods.clone().min_by_key(with_margin).unwrap_or(self.best);
        let before = std::mem::replace(&mut self.best, best);
        if before != best {
            self.period = tuning.shortest_retrial.into();
        } else if self.on_trial != best {
            self.period = (self.period * 4).min(tuning.longest_retrial.into());
        }
        let is_due = |&method: &CopyMethod| {
            // The first comparison takes in every method.
            let is_first = self.on_trial != before && result(method).number == 0;
            // Later ones fall on multiples, so that both ends of an exchange make theirs together.
            is_first || self.trials.is_multiple_of(self.period)
        };
        let stalest = methods.filter(|&it| it != best).min_by_key(|&it| result(it).number);
        self.on_trial = stalest.filter(is_due).unwrap_or(best);
    }
}

/// Transfers that overlap.
struct Sample {
    /// `None` once it has been timed, or if they did not all have the same methods to choose from.
    class: Option<Class>,
    began: Instant,
    bytes: u64,
    begun: u64,
    ended: u64,
    /// The methods of the transfers that are timed, and of the last to begin.
    timed_method: CopyMethod,
    last_method: CopyMethod,
}

/// Chooses the method for the long messages from one peer.
pub(crate) struct Selector {
    choices: BTreeMap<Class, Choice>,
    sample: Option<Sample>,
    /// The transfers under way that are in no sample.
    untimed: u32,
    tuning: Shm,
}

impl Selector {
    pub(crate) fn new(tuning: Shm) -> Self {
        Self { choices: BTreeMap::new(), sample: None, untimed: 0, tuning }
    }

    /// Notes a transfer whose method was no choice, and that ends before any other does.
    pub(crate) fn begin_untimed(&mut self, method: CopyMethod) -> CopyMethod {
        self.untimed += 1;
        method
    }

    /// The method for a transfer that begins `now`.
    pub(crate) fn begin(
        &mut self,
        len: usize,
        is_exchange: bool,
        suits_cma: bool,
        now: Instant,
    ) -> CopyMethod {
        let class = Class { log2_len: len.max(1).ilog2(), is_exchange, suits_cma };
        let mut sample = self.sample.take().unwrap_or_else(|| {
            let method = self.choice(class).on_trial;
            Sample {
                class: Some(class),
                began: now,
                bytes: 0,
                begun: 0,
                ended: 0,
                timed_method: method,
                last_method: method,
            }
        });
        sample.begun += 1;
        sample.class.take_if(|class| class.suits_cma != suits_cma);
        // A stream's transfers may overlap for ever, so only the first are timed.
        if sample.class.is_some() && sample.begun <= self.tuning.sample_transfers.into() {
            sample.bytes = sample.bytes.saturating_add(len as u64);
        } else {
            sample.last_method = self.choice(class).best;
        }
        self.sample.insert(sample).last_method
    }

    /// Whether the peer should be storing past its cache now. That holds for all its transfers at
    /// once, so those that are being timed decide.
    pub(crate) fn wants_uncached(&self) -> bool {
        let method =
            |it: &Sample| if it.class.is_some() { it.timed_method } else { it.last_method };
        self.sample.as_ref().map(method) == Some(CopyMethod::UncachedPieces)
    }

    /// A new one starts from the nearest size's, since a program may send few very long messages.
    fn choice(&mut self, class: Class) -> &Choice {
        if !self.choices.contains_key(&class) {
            let is_alike = |other: &Class| Class { log2_len: class.log2_len, ..*other } == class;
            let alike = self.choices.iter().filter(|(other, _)| is_alike(other));
            let nearest = alike
                .map(|(other, choice)| (other.log2_len.abs_diff(class.log2_len), choice))
                .min_by_key(|&(distance, _)| distance);
            let shortest = self.tuning.shortest_retrial.into();
            let choice = match nearest {
                Some((1, near)) => Choice::new(class, near.best, near.period),
                Some((_, far)) => Choice::new(class, far.best, shortest),
                None => Choice::new(class, class.methods()[0], shortest),
            };
            self.choices.insert(class, choice);
        }
        &self.choices[&class]
    }

    /// Notes that one of the transfers has ended `now`.
    pub(crate) fn end(&mut self, now: Instant) {
        if let Some(rest) = self.untimed.checked_sub(1) {
            return self.untimed = rest;
        }
        let Some(sample) = &mut self.sample else { return };
        sample.ended += 1;
        let timed = sample.begun.min(self.tuning.sample_transfers.into());
        if let Some(class) = sample.class.take_if(|_| sample.ended == timed)
            && let Some(choice) = self.choices.get_mut(&class)
        {
            choice.record(sample.bytes, now - sample.began, &self.tuning);
        }
        self.sample.take_if(|sample| sample.ended == sample.begun);
    }
}

#[cfg(test)]
mod tests {
    use super::CopyMethod::{Cma, Pieces, UncachedPieces};
    use super::*;

    const LEN: usize = 256 << 10;

    /// The microseconds that each of the [`CopyMethod::ALL`] takes.
    const NEAR: [u64; 3] = [14, 9, 16];
    const FAR: [u64; 3] = [22, 30, 16];
    const ON_HUGE_PAGES: [u64; 3] = [7, 9, 16];

    /// How many of 1,000 transfers go each method.
    fn tally(
        selector: &mut Selector,
        len: usize,
        mut micros: impl FnMut(CopyMethod) -> u64,
    ) -> [usize; 3] {
        let (now, mut counts) = (Instant::now(), [0; 3]);
        for _ in 0..1000 {
            let method = selector.begin(len, false, true, now);
            selector.end(now + Duration::from_micros(micros(method)));
            counts[method as usize] += 1;
        }
        counts
    }

    fn taking(micros: [u64; 3]) -> impl Fn(CopyMethod) -> u64 {
        move |method| micros[method as usize]
    }

    #[test]
    fn the_fastest_method_carries_nearly_all_and_the_choice_follows_the_machine() {
        let selector = &mut Selector::new(Shm::DEFAULT);
        assert!(tally(selector, LEN, taking(NEAR))[Pieces as usize] > 950);
        assert!(tally(selector, LEN, taking(FAR))[UncachedPieces as usize] > 950);
        assert!(tally(selector, LEN, taking(ON_HUGE_PAGES))[Cma as usize] > 600);
    }

    #[test]
    fn each_size_has_its_own_choice() {
        let selector = &mut Selector::new(Shm::DEFAULT);
        tally(selector, LEN, taking(NEAR));
        assert!(tally(selector, 64 * LEN, taking(ON_HUGE_PAGES))[Cma as usize] > 950);
        assert!(tally(selector, LEN, taking(NEAR))[Pieces as usize] > 970);
    }

    #[test]
    fn a_new_size_starts_with_the_method_of_the_nearest() {
        let selector = &mut Selector::new(Shm::DEFAULT);
        tally(selector, LEN, taking(NEAR));
        tally(selector, 8 * LEN, taking(FAR));
        assert_eq!(selector.begin(64 * LEN, false, true, Instant::now()), UncachedPieces);
    }

    #[test]
    fn a_size_next_to_a_settled_one_has_no_early_trial() {
        let (mut selector, now) = (Selector::new(Shm::DEFAULT), Instant::now());
        tally(&mut selector, LEN, taking(NEAR));
        for _ in 0..100 {
            assert_eq!(selector.begin(2 * LEN, false, true, now), Pieces);
            selector.end(now + Duration::from_micros(18));
        }
    }

    #[test]
    fn a_transfer_that_does_not_suit_cma_never_takes_it() {
        let (mut selector, now) = (Selector::new(Shm::DEFAULT), Instant::now());
        for count in 0..1000 {
            // Alone, and in a sample that another began.
            let others = count % 2;
            (0..others).for_each(|_| _ = selector.begin(LEN, false, true, now));
            assert_ne!(selector.begin(LEN, false, false, now), Cma);
            (0..=others).for_each(|_| selector.end(now + Duration::from_micros(9)));
        }
    }

    #[test]
    fn interrupted_transfers_change_nothing() {
        let mut count = 0;
        let sometimes_slow = |method| {
            count += 1;
            taking(ON_HUGE_PAGES)(method) + if count % 2 == 0 { 900 } else { 0 }
        };
        assert!(tally(&mut Selector::new(Shm::DEFAULT), LEN, sometimes_slow)[Cma as usize] > 970);
    }

    #[test]
    fn long_samples_find_the_fastest_method_too() {
        for (micros, fastest) in [(FAR, UncachedPieces), (NEAR, Pieces)] {
            let (mut selector, mut now) = (Selector::new(Shm::DEFAULT), Instant::now());
            let mut sample = || {
                let mut methods =
                    Vec::from_iter((0..1000).map(|_| selector.begin(LEN, false, true, now)));
                for method in &mut methods {
                    // All frames go as the sender has last been asked.
                    if *method != Cma {
                        *method = CopyMethod::ALL[1 + usize::from(selector.wants_uncached())];
                    }
                    now += Duration::from_micros(taking(micros)(*method));
                    selector.end(now);
                }
                methods.iter().filter(|&&method| method == fastest).count()
            };
            assert!((0..100).map(|_| sample()).skip(18).all(|count| count > 900));
        }
    }

    #[test]
    fn a_stream_that_never_pauses_leaves_a_trial() {
        let (mut selector, now) = (Selector::new(Shm::DEFAULT), Instant::now());
        while selector.begin(LEN, false, true, now) == Cma {
            selector.end(now + Duration::from_micros(14));
        }
        let methods = (0..1000).map(|_| selector.begin(LEN, false, true, now));
        assert_eq!(
            methods.filter(|&method| method == Pieces).count(),
            Shm::DEFAULT.sample_transfers as usize - 1
        );
    }
}
