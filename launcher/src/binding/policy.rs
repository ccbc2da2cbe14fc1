//! What the flags ask for within a host.

use serde::{Deserialize, Serialize};

use super::cpus::IndexList;
use super::slot::Slot;
use crate::error::Result;
use crate::limits::count;
use crate::text_file::quoted;

/// The names of the units, for messages.
pub const UNITS: &str = "hwthread, core, l2cache, l3cache, numa or package";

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

impl Unit {
    /// `name` is in lower case.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "hwthread" => Self::Thread,
            "core" | "l1cache" | "l1" => Self::Core,
            "l2cache" | "l2" => Self::L2,
            "l3cache" | "l3" => Self::L3,
            "numa" => Self::Numa,
            "package" | "socket" => Self::Package,
            _ => return None,
        })
    }
}

/// What a rank is bound to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Bind {
    /// An equal share of the cores.
    #[default]
    Share,
    To(Unit),
    /// All that the job has.
    None,
    /// One core each, in the order of [`Policy::core_list`].
    Ordered,
    /// One CPU each, in the kernel's order.
    EachCpu,
    /// These sets of the kernel's CPU numbers, in turn.
    User(UserSets),
    /// From a rankfile, one for each rank of the host.
    Slots(Vec<Slot>),
}

/// Hydra's `0+2,4-7,1x2`: each set, and how many ranks in a row get it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserSets(Vec<(IndexList, u32)>);

impl UserSets {
    fn parse(text: &str) -> Result<Self> {
        let set = |item: &str| {
            let (cpus, times) = item.split_once('x').unwrap_or((item, "1"));
            Ok((IndexList::parse(cpus, '+')?, count(times)?))
        };
        text.split(',').map(set).collect::<Result<_>>().map(Self)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &IndexList> + Clone {
        self.0.iter().flat_map(|(set, times)| std::iter::repeat_n(set, *times as usize))
    }
}

/// The order in which a host's ranks take the places that were mapped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    #[default]
    AsMapped,
    /// All of one unit, then all of the next.
    Fill,
    /// One of each such unit in turn. The default unit is that of the mapping.
    RoundRobin(Option<Unit>),
}

/// What `--map-by`, `--rank-by` and `--bind-to` mean within a host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// Ranks are mapped to these in turn.
    pub map: Option<Unit>,
    /// How many go to one at a time, which is `N` in `ppr:N:unit`.
    pub per_unit: Option<u32>,
    /// How many cores each gets, which is `PE`.
    pub width: Option<u32>,
    pub order: Order,
    pub bind: Bind,
    /// The only cores that ranks may have.
    pub core_list: Option<IndexList>,
    /// Whether each rank gets all of `core_list` where no flag says otherwise.
    pub binds_to_list: bool,
    /// Whether hardware threads count as cores.
    pub threads_are_cores: bool,
    /// Whether a rankfile gives the kernel's CPU numbers.
    pub slots_are_physical: bool,
}

impl Policy {
    /// Applies a value of `--bind-to`.
    pub fn bind_to(&mut self, text: &str) -> Result<()> {
        let text = text.to_ascii_lowercase();
        if let Some(sets) = text.strip_prefix("user:") {
            self.bind = Bind::User(UserSets::parse(sets)?);
            return Ok(());
        }
        let mut parts = text.split([':', ',']);
        let name = parts.next().unwrap_or_default();
        let is_list = matches!(name, "cpu-list" | "cpulist");
        let unknown = || format!("{} is not none, {UNITS}, nor user:CPUS", quoted(name));
        self.bind = match name {
            "none" | "machine" | "board" => Bind::None,
            _ if is_list => Bind::None,
            "rr" => Bind::EachCpu,
            _ => Bind::To(Unit::named(name).ok_or_else(unknown)?),
        };
        for modifier in parts {
            match (modifier, &self.bind) {
                ("overload-allowed" | "overload" | "if-supported", _) => {}
                ("ordered", _) if is_list => self.bind = Bind::Ordered,
                // Hydra's `core:4` is Open MPI's `PE=4`.
                (_, Bind::To(Unit::Core | Unit::Thread)) => self.width = Some(count(modifier)?),
                _ => {
                    let modifier = quoted(modifier);
                    return Err(format!("{modifier} is not overload-allowed or if-supported"));
                }
            }
        }
        Ok(())
    }

    /// The unit that counts as one core.
    pub fn core(&self) -> Unit {
        let names_threads = self.map == Some(Unit::Thread) || self.bind == Bind::To(Unit::Thread);
        if self.threads_are_cores || names_threads { Unit::Thread } else { Unit::Core }
    }

    /// The unit across which ranks are numbered in turn, if there is one.
    pub fn ranking_unit(&self) -> Option<Unit> {
        if let Order::RoundRobin(unit) = self.order { unit.or(self.map) } else { None }
    }
}
