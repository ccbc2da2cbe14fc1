//! A first-in, first-out list for each key, with removal from anywhere.

use std::hash::Hash;

use hashbrown::hash_map::Entry;

use crate::hash::Map;
use crate::list::{Links, List};

/// Lists of small ids, each of which is in at most one list.
pub(crate) struct Chains<K> {
    /// None of them is empty.
    lists: Map<K, List>,
    links: Links,
}

impl<K> Default for Chains<K> {
    fn default() -> Self {
        Self { lists: Map::default(), links: Links::default() }
    }
}

impl<K: Copy + Eq + Hash> Chains<K> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.lists.is_empty()
    }

    #[inline]
    pub(crate) fn oldest(&self, key: K) -> Option<u32> {
        self.lists.get(&key)?.oldest()
    }

    /// Removes the oldest id of `key`, with one look-up.
    #[inline]
    pub(crate) fn pop(&mut self, key: K) -> Option<u32> {
        self.take(key, List::oldest)
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, key: K, id: u32) {
        self.links.push(self.lists.entry(key).or_default(), id);
    }

    /// Removes `id`, which is in the list of `key`.
    #[inline(always)]
    pub(crate) fn remove(&mut self, key: K, id: u32) {
        self.take(key, |_| Some(id));
    }

    #[inline(always)]
    fn take(&mut self, key: K, which: impl FnOnce(&List) -> Option<u32>) -> Option<u32> {
        let Entry::Occupied(mut list) = self.lists.entry(key) else { return None };
        let id = which(list.get())?;
        self.links.remove(list.get_mut(), id);
        if list.get().oldest().is_none() {
            list.remove();
        }
        Some(id)
    }

    /// Every id, each list's in order.
    pub(crate) fn ids(&self) -> impl Iterator<Item = u32> {
        self.lists.values().flat_map(|list| self.links.iter(list))
    }

    /// Gives back the room of a table that once had many keys, so that [`Self::ids`] stays cheap.
    pub(crate) fn shrink(&mut self) {
        self.lists.shrink_to(64);
    }
}
