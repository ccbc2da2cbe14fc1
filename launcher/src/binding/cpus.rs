//! Sets of CPUs, and the lists of numbers that name them.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::sys::affinity::MOST_CPUS;
use crate::text_file::quoted;

/// The CPUs of a rank or a unit, by the kernel's numbers.
pub type Cpus = Vec<usize>;

/// Numbers of CPUs, cores or packages, in the order given. No ranges at all mean every one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexList(Vec<RangeInclusive<u16>>);

impl IndexList {
    /// Reads `0,2-5` or `*`, where `separator` is the comma.
    pub fn parse(text: &str, separator: char) -> Result<Self> {
        if text == "*" {
            return Ok(Self::default());
        }
        let number = |text: &str| text.trim().parse().ok().filter(|&n| usize::from(n) < MOST_CPUS);
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let range = number(first).zip(number(last)).map(|(first, last)| first..=last);
            range.filter(|range: &RangeInclusive<u16>| !range.is_empty()).ok_or_else(|| {
                format!(
                    "{} is not a number below {MOST_CPUS} or a range, such as 0-3",
                    quoted(item)
                )
            })
        };
        let ranges: Vec<_> = text.split(separator).map(range).collect::<Result<_>>()?;
        if ranges.iter().map(ExactSizeIterator::len).sum::<usize>() > MOST_CPUS {
            return Err(format!("{} is over the limit of {MOST_CPUS} numbers", quoted(text)));
        }
        Ok(Self(ranges))
    }

    fn indexes(&self) -> impl Iterator<Item = usize> {
        self.0.iter().cloned().flatten().map(usize::from)
    }

    /// The `units` at these indexes. `noun` is what one of them is called.
    pub fn pick<'a>(&self, units: &'a [Cpus], noun: &str) -> Result<Vec<&'a Cpus>> {
        if self.0.is_empty() {
            return Ok(units.iter().collect());
        }
        let last = units.len() - 1;
        let missing =
            |index| format!("there is no {noun} {index}: the job has {noun}s 0 to {last}");
        self.indexes().map(|index| units.get(index).ok_or_else(|| missing(index))).collect()
    }

    /// The CPUs that the kernel gives these numbers, which must be `allowed`.
    pub fn among(&self, allowed: &[usize]) -> Result<Cpus> {
        match self.indexes().find(|cpu| !allowed.contains(cpu)) {
            Some(cpu) => Err(format!("CPU {cpu} is not among the job's: {}", cpu_list(allowed))),
            None if self.0.is_empty() => Ok(allowed.to_vec()),
            None => Ok(sorted([&self.indexes().collect()])),
        }
    }
}

/// The union of `sets`, in ascending order.
pub fn sorted<'a>(sets: impl IntoIterator<Item = &'a Cpus>) -> Cpus {
    let mut cpus: Cpus = sets.into_iter().flatten().copied().collect();
    cpus.sort_unstable();
    cpus.dedup();
    cpus
}

/// Writes ascending `cpus` as Linux does: `0-3,8`.
pub fn cpu_list(cpus: &[usize]) -> String {
    let run = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    cpus.chunk_by(|a, b| a + 1 == *b).map(run).collect::<Vec<_>>().join(",")
}
