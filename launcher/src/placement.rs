//! Which host each rank runs on.

use std::collections::HashMap;

use crate::Result;
use crate::hosts::{self, Host, MOST_RANKS};
use crate::protocol::{Node, Seat};

/// The order in which ranks take slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// One rank to each host in turn, instead of filling each.
    pub by_node: bool,
    /// Replaces the slots of every host.
    pub per_host: Option<u32>,
    /// Refuses to use a slot twice.
    pub no_oversubscription: bool,
    pub numbering: Option<Numbering>,
}

/// How ranks are numbered once they are placed, if not in the order of placing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbering {
    /// All of one host, then all of the next.
    Filling,
    /// One of each host in turn.
    Across,
}

/// The nodes of a job, as ranks are added to it.
pub struct Placement {
    rules: Rules,
    nodes: Vec<Node>,
    /// By name in lower case.
    numbers: HashMap<String, usize>,
    most: HashMap<usize, u32>,
    size: u32,
}

/// A list of hosts, and how far ranks have got through it.
pub struct Slots {
    /// The node of each slot, in the order of use.
    nodes: Vec<usize>,
    /// How many have been used or passed over.
    taken: usize,
    /// How many ranks they have been given.
    used: usize,
}

impl Slots {
    pub fn count(&self) -> u32 {
        self.nodes.len() as u32
    }
}

impl Placement {
    /// Node 0 is `local`, this host.
    pub fn new(local: String, rules: Rules) -> Self {
        let nodes = vec![Node { name: local, seats: Vec::new() }];
        Self { rules, nodes, numbers: HashMap::new(), most: HashMap::new(), size: 0 }
    }

    /// Lays out the slots of `hosts`. A mention with no count is one slot.
    pub fn slots(&mut self, hosts: &[Host]) -> Result<Slots> {
        let mut runs: Vec<(usize, u32)> = Vec::new();
        let mut run_of = HashMap::new();
        let merges = self.rules.by_node || self.rules.per_host.is_some();
        for host in hosts {
            let (node, slots) = (self.number(&host.name), host.slots.unwrap_or(1));
            self.most.extend(host.most.map(|most| (node, most)));
            match *run_of.entry(node).or_insert(runs.len()) {
                run if merges && run < runs.len() => {
                    runs[run].1 = runs[run].1.saturating_add(slots);
                }
                _ => runs.push((node, slots)),
            }
        }
        runs.retain(|&(_, slots)| slots > 0);
        runs.iter_mut().for_each(|(_, slots)| *slots = self.rules.per_host.unwrap_or(*slots));
        match runs.iter().map(|&(_, slots)| u64::from(slots)).sum::<u64>() {
            0 => return Err("the hosts have no slots".into()),
            total if total > MOST_RANKS.into() => {
                return Err(format!("{total} slots are over the limit of {MOST_RANKS}"));
            }
            _ => {}
        }
        let mut nodes = Vec::new();
        while !runs.is_empty() {
            runs.retain_mut(|(node, left)| {
                let now = if self.rules.by_node { 1 } else { *left };
                nodes.extend(std::iter::repeat_n(*node, now as usize));
                *left -= now;
                *left > 0
            });
        }
        Ok(Slots { nodes, taken: 0, used: 0 })
    }

    /// Adds `count` ranks of `program`. After the last slot they start again from the first.
    pub fn add(&mut self, program: u32, count: u32, slots: &mut Slots) -> Result<()> {
        if count > MOST_RANKS - self.size {
            return Err(format!("the job is over the limit of {MOST_RANKS} ranks"));
        }
        let total = slots.nodes.len();
        slots.used += count as usize;
        if self.rules.no_oversubscription && slots.used > total {
            let ranks = slots.used;
            return Err(format!(
                "{ranks} ranks do not fit in {total} slots without oversubscribing"
            ));
        }
        // Each is a node, and how many of the node's ranks come before this one.
        let mut places = Vec::new();
        let mut added = HashMap::new();
        for _ in 0..count {
            let has_room = |node: usize| {
                let ranks = self.nodes[node].seats.len() + added.get(&node).unwrap_or(&0);
                self.most.get(&node).is_none_or(|&most| ranks < most as usize)
            };
            let mut untried = slots.taken..slots.taken + total;
            let Some(slot) = untried.find(|slot| has_room(slots.nodes[slot % total])) else {
                let room = self.size as usize + places.len();
                return Err(format!("max_slots leaves room for only {room} ranks"));
            };
            let node = slots.nodes[slot % total];
            let before = added.entry(node).or_insert(0);
            places.push((node, *before));
            *before += 1;
            slots.taken = slot + 1;
        }
        self.renumber(&mut places);
        for (node, _) in places {
            self.nodes[node].seats.push(Seat { rank: self.size, program });
            self.size += 1;
        }
        Ok(())
    }

    fn renumber(&self, places: &mut [(usize, usize)]) {
        match self.rules.numbering {
            Some(Numbering::Across) => places.sort_by_key(|&(_, before)| before),
            Some(Numbering::Filling) => {
                let firsts = places.iter().filter(|&&(_, before)| before == 0);
                let turn: HashMap<_, _> = firsts.map(|&(node, _)| node).zip(0..).collect();
                places.sort_by_key(|(node, _)| turn[node]);
            }
            None => {}
        }
    }

    /// This host, then every other that has a rank.
    pub fn into_nodes(self) -> Vec<Node> {
        let nodes = self.nodes.into_iter().enumerate();
        nodes.filter(|(at, node)| *at == 0 || !node.seats.is_empty()).map(|(_, n)| n).collect()
    }

    fn number(&mut self, name: &str) -> usize {
        if hosts::is_local(name, &self.nodes[0].name) {
            return 0;
        }
        *self.numbers.entry(name.to_ascii_lowercase()).or_insert_with(|| {
            self.nodes.push(Node { name: name.to_owned(), seats: Vec::new() });
            self.nodes.len() - 1
        })
    }
}

/// The index of the node of each rank.
pub fn node_of_each_rank(nodes: &[Node]) -> Vec<u32> {
    let mut node_of = vec![0; nodes.iter().map(|node| node.seats.len()).sum()];
    for (node, number) in nodes.iter().zip(0..) {
        node.seats.iter().for_each(|seat| node_of[seat.rank as usize] = number);
    }
    node_of
}
