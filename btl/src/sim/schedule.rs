//! Each rank's future events, timed by that rank's own polls.

use std::collections::BTreeMap;

use super::Random;
use crate::Rank;

struct Agenda<E> {
    polls: u64,
    /// By due poll, and then by order of arrival.
    events: BTreeMap<(u64, u64), E>,
    /// Its place in `Schedule::ready`, while it has events.
    place: usize,
}

pub(super) struct Schedule<E> {
    agendas: Vec<Agenda<E>>,
    /// The ranks that have events.
    ready: Vec<Rank>,
    added: u64,
}

impl<E> Schedule<E> {
    pub fn new(ranks: u32) -> Self {
        let agenda = |_| Agenda { polls: 0, events: BTreeMap::new(), place: 0 };
        Self { agendas: (0..ranks).map(agenda).collect(), ready: Vec::new(), added: 0 }
    }

    pub fn add(&mut self, rank: Rank, delay: usize, event: E) {
        let agenda = &mut self.agendas[rank as usize];
        if agenda.events.is_empty() {
            agenda.place = self.ready.len();
            self.ready.push(rank);
        }
        self.added += 1;
        agenda.events.insert((agenda.polls + 1 + delay as u64, self.added), event);
    }

    pub fn has_events(&self, rank: Rank) -> bool {
        !self.agendas[rank as usize].events.is_empty()
    }

    pub fn count_poll(&mut self, rank: Rank) {
        self.agendas[rank as usize].polls += 1;
    }

    pub fn take_due(&mut self, rank: Rank) -> Option<E> {
        let agenda = &mut self.agendas[rank as usize];
        let event = agenda.events.first_entry().filter(|e| e.key().0 <= agenda.polls)?.remove();
        if agenda.events.is_empty() {
            self.retire(rank);
        }
        Some(event)
    }

    /// Removes the earliest event that is `wanted`, due or not.
    pub fn cancel(&mut self, rank: Rank, wanted: impl Fn(&E) -> bool) {
        let events = &mut self.agendas[rank as usize].events;
        if events.extract_if(.., |_, event| wanted(event)).next().is_some() && events.is_empty() {
            self.retire(rank);
        }
    }

    pub fn clear(&mut self, rank: Rank) {
        if self.has_events(rank) {
            self.agendas[rank as usize].events.clear();
            self.retire(rank);
        }
    }

    pub fn pick_ready(&self, random: &mut Random) -> Option<Rank> {
        self.ready.get(random.below(self.ready.len())).copied()
    }

    fn retire(&mut self, rank: Rank) {
        let place = self.agendas[rank as usize].place;
        self.ready.swap_remove(place);
        if let Some(&moved) = self.ready.get(place) {
            self.agendas[moved as usize].place = place;
        }
    }
}
