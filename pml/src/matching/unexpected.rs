//! Messages that wait for a receive.

use super::chains::Chains;
use super::key::{Fresh, Key, SCAN, SHAPES, scan};

/// The shape with both wildcards. Its chains hold each context's messages in order of arrival.
const BY_CONTEXT: usize = SHAPES - 1;

/// Every chained message is older than every fresh one.
#[derive(Default)]
pub(crate) struct Unexpected {
    fresh: Fresh,
    chained: Option<Box<Chained>>,
    len: usize,
}

/// Every message here is in one chain of each shape that has been searched by.
#[derive(Default)]
struct Chained {
    by_shape: [Chains<Key>; SHAPES],
    is_searched: [bool; SHAPES],
    keys: Vec<Key>,
}

/// Where a message was found. It holds until the queue next changes.
#[derive(Clone, Copy)]
pub(crate) struct Found {
    pub(crate) id: u32,
    fresh_place: Option<usize>,
}

impl Unexpected {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn push(&mut self, message: Key, id: u32) {
        self.fresh.push_back((message, id));
        self.len += 1;
    }

    /// The oldest message that `pattern` matches.
    #[inline]
    pub(crate) fn find(&mut self, pattern: Key) -> Option<Found> {
        if self.len == 0 { None } else { self.search(pattern) }
    }

    /// Removes a message that is in the queue.
    pub(crate) fn remove_id(&mut self, id: u32) {
        let fresh_place = scan(&self.fresh, |_, other| other == id);
        if fresh_place.is_none() {
            self.chain_all();
        }
        self.remove(Found { id, fresh_place });
    }

    #[inline]
    pub(crate) fn remove(&mut self, found: Found) {
        self.len -= 1;
        match (found.fresh_place, &mut self.chained) {
            (Some(0), _) => drop(self.fresh.pop_front()),
            (Some(place), _) => drop(self.fresh.remove(place)),
            (None, chained) => chained.as_mut().expect("it is not fresh").remove(found.id),
        }
    }

    fn search(&mut self, pattern: Key) -> Option<Found> {
        let chained = |id| Found { id, fresh_place: None };
        if self.len > self.fresh.len()
            && let Some(id) = self.chained.as_mut().and_then(|chained| chained.oldest(pattern))
        {
            return Some(chained(id));
        }
        if let Some(place) = scan(&self.fresh, |message, _| pattern.matches(message)) {
            return Some(Found { id: self.fresh[place].1, fresh_place: Some(place) });
        }
        if self.fresh.len() <= SCAN {
            return None;
        }
        self.chain_all().oldest(pattern).map(chained)
    }

    fn chain_all(&mut self) -> &mut Chained {
        let all = self.chained.get_or_insert_default();
        self.fresh.drain(..).for_each(|(message, id)| all.push(message, id));
        all
    }
}

impl Chained {
    fn push(&mut self, message: Key, id: u32) {
        if self.keys.len() <= id as usize {
            self.keys.resize(id as usize + 1, message);
        }
        self.keys[id as usize] = message;
        self.each_chain(message, |chains, key| chains.push(key, id));
    }

    fn remove(&mut self, id: u32) {
        self.each_chain(self.keys[id as usize], |chains, key| chains.remove(key, id));
        if self.by_shape[BY_CONTEXT].is_empty() {
            self.by_shape[BY_CONTEXT].shrink();
            self.is_searched = [false; SHAPES];
        }
    }

    #[inline]
    fn each_chain(&mut self, message: Key, mut visit: impl FnMut(&mut Chains<Key>, Key)) {
        for (shape, chains) in self.by_shape.iter_mut().enumerate() {
            if shape == BY_CONTEXT || self.is_searched[shape] {
                visit(chains, message.widened(shape));
            }
        }
    }

    fn oldest(&mut self, pattern: Key) -> Option<u32> {
        let shape = pattern.shape();
        if shape != BY_CONTEXT && !std::mem::replace(&mut self.is_searched[shape], true) {
            let [narrower @ .., by_context] = &mut self.by_shape;
            for id in by_context.ids() {
                narrower[shape].push(self.keys[id as usize].widened(shape), id);
            }
        }
        self.by_shape[shape].oldest(pattern)
    }
}
