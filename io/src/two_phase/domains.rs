//! Cutting the range of a call into file domains and windows.

use std::ops::Range;

use crate::hints::Hints;

pub(crate) struct Domains {
    start: isize,
    domain: isize,
    window: isize,
}

/// Whether any two of the ranks' ranges overlap.
pub(crate) fn interleave(hulls: &[Range<isize>]) -> bool {
    let mut sorted: Vec<_> = hulls.iter().filter(|hull| !hull.is_empty()).collect();
    sorted.sort_unstable_by_key(|hull| hull.start);
    sorted.windows(2).any(|pair| pair[1].start < pair[0].end)
}

impl Domains {
    /// Domains start and end with stripes, so no two aggregators contend for one stripe's lock.
    /// So do windows, unless the buffer is shorter than a stripe.
    pub fn new(hulls: &[Range<isize>], aggregators: usize, hints: &Hints) -> Self {
        let used = || hulls.iter().filter(|hull| !hull.is_empty());
        let start = used().map(|hull| hull.start as usize).min().unwrap_or(0);
        let end = used().map(|hull| hull.end as usize).max().unwrap_or(1);
        let Hints { stripe, buffer, .. } = *hints;
        let start = start - start % stripe;
        let domain = (end - start).div_ceil(aggregators).next_multiple_of(stripe);
        let window = if buffer < stripe { buffer } else { buffer - buffer % stripe };
        Self { start: start as isize, domain: domain as isize, window: window.min(domain) as isize }
    }

    /// The domains that `hull` reaches into.
    pub fn touched_by(&self, hull: &Range<isize>) -> Range<usize> {
        let domain = |offset| ((offset - self.start) / self.domain) as usize;
        if hull.is_empty() { 0..0 } else { domain(hull.start)..domain(hull.end - 1) + 1 }
    }

    /// The first round of `domain` whose window ends after `offset`, if there is one.
    pub fn round_from(&self, domain: usize, offset: isize) -> Option<usize> {
        let within = (offset - self.start_of(domain)).max(0);
        (within < self.domain).then_some((within / self.window) as usize)
    }

    pub fn rounds(&self) -> usize {
        (self.domain as usize).div_ceil(self.window as usize)
    }

    pub fn window(&self, domain: usize, round: usize) -> Range<isize> {
        let (first, within) = (self.start_of(domain), round as isize * self.window);
        first + within..first + self.domain.min(within + self.window)
    }

    fn start_of(&self, domain: usize) -> isize {
        self.start + domain as isize * self.domain
    }
}
