//! Which CPUs each rank of one host gets.

mod machine;

use serde::{Deserialize, Serialize};

pub use machine::Machine;

use crate::Result;

/// A part of a host, from the smallest to the largest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Unit {
    Thread,
    Core,
    L2,
    L3,
    Numa,
    Package,
}

/// How far a rank may roam from its place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Bind {
    /// Over an equal share of the cores.
    #[default]
    Share,
    To(Unit),
    None,
}

/// What `--map-by` and `--bind-to` mean within a host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// Ranks are dealt to these in turn.
    pub map: Option<Unit>,
    /// How many go to one at a time, which is `N` in `ppr:N:unit`.
    pub per_unit: Option<u32>,
    /// How many cores each gets, which is `PE`.
    pub width: Option<u32>,
    /// Whether the ranks that are dealt to one unit then get consecutive numbers.
    pub is_consecutive: bool,
    pub bind: Bind,
    /// Whether hardware threads count as cores.
    pub threads_are_cores: bool,
}

/// The CPUs of a rank or a unit.
pub type Cpus = Vec<usize>;

impl Policy {
    /// The CPUs of each of `ranks` ranks, out of `allowed`.
    ///
    /// Finding the machine's shape is the slowest step of a launch, so `load` is called only if it
    /// can change the answer.
    pub fn assign(
        &self,
        ranks: usize,
        allowed: &[usize],
        load: impl FnOnce() -> Result<Machine>,
    ) -> Result<Vec<Cpus>> {
        let is_plain = self.bind == Bind::Share && self.map.is_none() && self.width.is_none();
        if ranks == 0
            || self.bind == Bind::None
            || is_plain && (ranks == 1 || ranks > allowed.len())
        {
            return Ok(vec![allowed.to_vec(); ranks]);
        }
        let machine = load()?;
        // Taking cores in turn is what every rank of one domain does anyway.
        let spread = self.map.filter(|&unit| unit > Unit::Core || self.per_unit.is_some());
        let whole = [allowed.to_vec()];
        let domains = spread.map_or(&whole[..], |unit| machine.units(unit));
        let mut members = vec![Vec::new(); domains.len()];
        for rank in 0..ranks {
            members[rank / self.per_unit.unwrap_or(1) as usize % domains.len()].push(rank);
        }
        if self.is_consecutive {
            members.iter_mut().flatten().zip(0..).for_each(|(member, rank)| *member = rank);
        }
        let mut assigned = vec![Cpus::new(); ranks];
        for (domain, members) in domains.iter().zip(members) {
            let places = self.places(&machine, domain, members.len())?;
            for (rank, place) in members.into_iter().zip(places) {
                assigned[rank] = self.widen(&machine, place);
            }
        }
        Ok(assigned)
    }

    /// The unit that counts as one core.
    pub fn core(&self) -> Unit {
        let names_threads = self.map == Some(Unit::Thread) || self.bind == Bind::To(Unit::Thread);
        if self.threads_are_cores || names_threads { Unit::Thread } else { Unit::Core }
    }

    /// Divides `domain` among `ranks` ranks.
    fn places(&self, machine: &Machine, domain: &[usize], ranks: usize) -> Result<Vec<Cpus>> {
        let is_packed = self.map.is_some_and(|unit| unit <= Unit::Core)
            || matches!(self.bind, Bind::To(unit) if unit <= Unit::Core);
        let width = self.width.map(|width| width as usize).or(is_packed.then_some(1));
        let mut cores = machine.within(self.core(), domain);
        if cores.len() < ranks * width.unwrap_or(1) && self.bind != Bind::To(Unit::Core) {
            cores = machine.within(Unit::Thread, domain);
        }
        let count = cores.len();
        if let Some(width) = width.filter(|&width| width > count && ranks > 0) {
            return Err(format!(
                "PE={width} asks for more cores than the {count} that a rank can have there: \
                 lower it, or use --bind-to none"
            ));
        }
        let place = |rank: usize| {
            let range = match width {
                Some(width) => rank * width..(rank + 1) * width,
                None if ranks > count && self.bind == Bind::Share => 0..count,
                None => {
                    let first = rank * count / ranks;
                    first..((rank + 1) * count / ranks).max(first + 1)
                }
            };
            range.flat_map(|core| cores[core % count].iter().copied()).collect()
        };
        Ok((0..ranks).map(place).collect())
    }

    /// Extends `place` to the unit that it starts in, or with `PE` to all that it touches.
    fn widen(&self, machine: &Machine, mut place: Cpus) -> Cpus {
        if let Bind::To(unit) = self.bind {
            let anchors = if self.width.is_some() { &place[..] } else { &place[..1] };
            let is_touched = |cpus: &&Cpus| anchors.iter().any(|cpu| cpus.contains(cpu));
            place = machine.units(unit).iter().filter(is_touched).flatten().copied().collect();
        }
        place.sort_unstable();
        place
    }
}

/// Writes ascending `cpus` as Linux does: `0-3,8`.
pub fn cpu_list(cpus: &[usize]) -> String {
    let run = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    cpus.chunk_by(|a, b| a + 1 == *b).map(run).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests;
