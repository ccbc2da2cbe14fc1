//! Applies a policy to the ranks of one host.

use super::cpus::{Cpus, cpu_list, sorted};
use super::machine::Machine;
use super::policy::{Bind, Order, Policy, Unit};
use super::slot::{Slot, SlotPart};
use crate::error::Result;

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
        let is_free = self.bind == Bind::None
            || is_plain && (ranks == 1 || ranks > allowed.len() || self.binds_to_list);
        match &self.bind {
            _ if ranks == 0 || is_free && self.core_list.is_none() => {
                return Ok(vec![allowed.to_vec(); ranks]);
            }
            Bind::User(sets) => {
                let sets = sets.iter().cycle().take(ranks);
                return sets.map(|set| set.among(allowed)).collect();
            }
            Bind::EachCpu => {
                return Ok(allowed.iter().cycle().take(ranks).map(|&cpu| vec![cpu]).collect());
            }
            _ => {}
        }
        let machine = load()?;
        let cores = machine.units(self.core());
        let listed = self.core_list.as_ref().map(|list| list.pick(cores, "core")).transpose()?;
        match (&self.bind, listed) {
            (Bind::Slots(slots), _) => {
                slots.iter().map(|slot| self.slot_cpus(slot, &machine, allowed)).collect()
            }
            (Bind::Ordered, listed) => {
                let listed = listed.unwrap_or_else(|| cores.iter().collect());
                let too_few = || {
                    let (count, cpus) = (listed.len(), cpu_list(&sorted(listed.iter().copied())));
                    format!("{ranks} ranks cannot each have one of {count} cores (CPUs {cpus})")
                };
                let first = listed.get(..ranks).ok_or_else(too_few)?;
                Ok(first.iter().map(|&core| core.clone()).collect())
            }
            (_, Some(listed)) if is_free => Ok(vec![sorted(listed); ranks]),
            (_, Some(listed)) => {
                let cpus = sorted(listed);
                self.map_and_bind(ranks, &cpus, &machine.restricted_to(&cpus))
            }
            (_, None) => self.map_and_bind(ranks, allowed, &machine),
        }
    }

    fn slot_cpus(&self, slot: &Slot, machine: &Machine, allowed: &[usize]) -> Result<Cpus> {
        let mut cpus = Cpus::new();
        for SlotPart { packages, cores } in &slot.0 {
            let domains = match packages {
                Some(packages) => packages.pick(machine.units(Unit::Package), "package")?,
                None if self.slots_are_physical => {
                    let named = cores.among(allowed)?;
                    let is_named = |core: &&Cpus| core.iter().any(|cpu| named.contains(cpu));
                    cpus.extend(machine.units(self.core()).iter().filter(is_named).flatten());
                    continue;
                }
                None => {
                    cpus.extend(sorted(cores.pick(machine.units(self.core()), "core")?));
                    continue;
                }
            };
            for domain in domains {
                cpus.extend(sorted(cores.pick(&machine.within(self.core(), domain), "core")?));
            }
        }
        Ok(sorted([&cpus]))
    }

    fn map_and_bind(&self, ranks: usize, cpus: &[usize], machine: &Machine) -> Result<Vec<Cpus>> {
        // Taking cores in turn is what every rank of one domain does anyway.
        let spread = self.map.filter(|&unit| unit > Unit::Core || self.per_unit.is_some());
        let whole = [cpus.to_vec()];
        let domains = spread.map_or(&whole[..], |unit| machine.units(unit));
        let mut members = vec![Vec::new(); domains.len()];
        for rank in 0..ranks {
            members[rank / self.per_unit.unwrap_or(1) as usize % domains.len()].push(rank);
        }
        if self.order == Order::Fill {
            members.iter_mut().flatten().zip(0..).for_each(|(member, rank)| *member = rank);
        }
        let mut places = vec![Cpus::new(); ranks];
        for (domain, members) in domains.iter().zip(members) {
            for (place, rank) in
                self.places(machine, domain, members.len())?.into_iter().zip(members)
            {
                places[rank] = place;
            }
        }
        if let Some(unit) = self.ranking_unit() {
            places = round_robin(places, machine.units(unit));
        }
        Ok(places.into_iter().map(|place| self.widen(machine, place)).collect())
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

/// Reorders `places` to take one from each of `units` in turn.
fn round_robin(places: Vec<Cpus>, units: &[Cpus]) -> Vec<Cpus> {
    let mut taken = vec![0; units.len()];
    let key = |place: Cpus| {
        let unit = units.iter().position(|cpus| cpus.contains(&place[0])).unwrap_or(0);
        taken[unit] += 1;
        (taken[unit], unit, place)
    };
    let mut keyed: Vec<_> = places.into_iter().map(key).collect();
    keyed.sort_unstable();
    keyed.into_iter().map(|(.., place)| place).collect()
}
