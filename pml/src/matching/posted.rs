//! Receives that wait for a message.

use super::chains::Chains;
use super::key::{Fresh, Key, SCAN, SHAPES, scan};

/// Every chained receive is older than every fresh one.
#[derive(Default)]
pub(crate) struct Posted {
    fresh: Fresh,
    /// Each receive is in the chain of its own pattern.
    chains: Chains<Key>,
    /// How many chained patterns have each shape, so that shapes not in use cost no look-up.
    of_shape: [usize; SHAPES],
    /// When each chained receive was posted, to choose between chains.
    serials: Vec<u64>,
    next_serial: u64,
}

impl Posted {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.chains.is_empty()
    }

    #[inline]
    pub(crate) fn push(&mut self, pattern: Key, id: u32) {
        self.fresh.push_back((pattern, id));
    }

    /// The oldest receive, unless so many are posted that it has been chained.
    #[inline]
    pub(crate) fn oldest_fresh(&self) -> Option<u32> {
        self.fresh.front().map(|&(_, id)| id).filter(|_| self.chains.is_empty())
    }

    /// Removes the oldest receive that matches `message`.
    #[inline(always)]
    pub(crate) fn take(&mut self, message: Key) -> Option<u32> {
        if self.chains.is_empty() {
            let &(pattern, id) = self.fresh.front()?;
            if pattern.matches(message) {
                self.fresh.pop_front();
                return Some(id);
            }
        }
        self.search(message)
    }

    /// Removes a receive that is in the queue.
    pub(crate) fn remove(&mut self, pattern: Key, id: u32) {
        if let Some(place) = scan(&self.fresh, |_, other| other == id) {
            self.fresh.remove(place);
        } else {
            self.chain_all();
            self.unchain(pattern, id);
        }
    }

    #[inline(never)]
    fn search(&mut self, message: Key) -> Option<u32> {
        if let Some(id) = self.take_chained(message) {
            return Some(id);
        }
        if let Some(place) = scan(&self.fresh, |pattern, _| pattern.matches(message)) {
            return self.fresh.remove(place).map(|(_, id)| id);
        }
        if self.fresh.len() <= SCAN {
            return None;
        }
        self.chain_all();
        self.take_chained(message)
    }

    #[inline]
    fn take_chained(&mut self, message: Key) -> Option<u32> {
        if self.of_shape[1..] == [0; SHAPES - 1] {
            return self.chains.pop(message).inspect(|_| self.of_shape[0] -= 1);
        }
        let mut oldest: Option<(Key, u32)> = None;
        for shape in (0..SHAPES).filter(|&shape| self.of_shape[shape] > 0) {
            let pattern = message.widened(shape);
            let serial = |id: u32| self.serials[id as usize];
            if let Some(id) = self.chains.oldest(pattern)
                && oldest.is_none_or(|(_, rival)| serial(id) < serial(rival))
            {
                oldest = Some((pattern, id));
            }
        }
        let (pattern, id) = oldest?;
        self.unchain(pattern, id);
        Some(id)
    }

    fn chain_all(&mut self) {
        while let Some((pattern, id)) = self.fresh.pop_front() {
            if self.serials.len() <= id as usize {
                self.serials.resize(id as usize + 1, 0);
            }
            self.serials[id as usize] = self.next_serial;
            self.next_serial += 1;
            self.of_shape[pattern.shape()] += 1;
            self.chains.push(pattern, id);
        }
    }

    #[inline]
    fn unchain(&mut self, pattern: Key, id: u32) {
        self.of_shape[pattern.shape()] -= 1;
        self.chains.remove(pattern, id);
    }
}
