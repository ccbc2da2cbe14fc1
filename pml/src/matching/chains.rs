//! A first-in, first-out list for each key, with removal from anywhere.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasherDefault, Hash, Hasher};

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Pair {
    older: u32,
    newer: u32,
}

/// Lists of small ids, each of which is in at most one list.
pub(crate) struct Chains<K> {
    /// Each list's oldest and newest id.
    ends: HashMap<K, Pair, BuildHasherDefault<Mixer>>,
    /// Each id's neighbours.
    links: Vec<Pair>,
}

impl<K> Default for Chains<K> {
    fn default() -> Self {
        Self { ends: HashMap::default(), links: Vec::new() }
    }
}

impl<K: Copy + Eq + Hash> Chains<K> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    #[inline]
    pub(crate) fn oldest(&self, key: K) -> Option<u32> {
        self.ends.get(&key).map(|ends| ends.older)
    }

    /// Removes the oldest id of `key`, with one look-up.
    #[inline]
    pub(crate) fn pop(&mut self, key: K) -> Option<u32> {
        let Entry::Occupied(mut ends) = self.ends.entry(key) else { return None };
        let Pair { older: id, newer: last } = *ends.get();
        if id == last {
            ends.remove();
        } else {
            let next = self.links[id as usize].newer;
            (ends.get_mut().older, self.links[next as usize].older) = (next, NONE);
        }
        Some(id)
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, key: K, id: u32) {
        let alone = Pair { older: NONE, newer: NONE };
        if self.links.len() <= id as usize {
            self.links.resize(id as usize + 1, alone);
        }
        self.links[id as usize] = match self.ends.entry(key) {
            Entry::Vacant(entry) => {
                entry.insert(Pair { older: id, newer: id });
                alone
            }
            Entry::Occupied(mut entry) => {
                let older = std::mem::replace(&mut entry.get_mut().newer, id);
                self.links[older as usize].newer = id;
                Pair { older, newer: NONE }
            }
        };
    }

    /// Removes `id`, which is in the list of `key`.
    #[inline(always)]
    pub(crate) fn remove(&mut self, key: K, id: u32) {
        let Pair { older, newer } = self.links[id as usize];
        if older == NONE && newer == NONE {
            self.ends.remove(&key);
            return;
        }
        let ends = self.ends.get_mut(&key).expect("the id is in this key's list");
        match older {
            NONE => ends.older = newer,
            _ => self.links[older as usize].newer = newer,
        }
        match newer {
            NONE => ends.newer = older,
            _ => self.links[newer as usize].older = older,
        }
    }

    /// Every id, each list's in order.
    pub(crate) fn ids(&self) -> impl Iterator<Item = u32> {
        let newer = |&id: &u32| Some(self.links[id as usize].newer).filter(|&id| id != NONE);
        self.ends.values().flat_map(move |ends| std::iter::successors(Some(ends.older), newer))
    }

    /// Gives back the room of a table that once had many keys, so that [`Self::ids`] stays cheap.
    pub(crate) fn shrink(&mut self) {
        self.ends.shrink_to(64);
    }
}

/// One folded multiplication for each word. Keys come from the job itself, not from strangers.
#[derive(Default)]
struct Mixer(u64);

impl Hasher for Mixer {
    #[inline]
    fn write_u64(&mut self, word: u64) {
        let product = u128::from(self.0 ^ word) * 0x9e37_79b9_7f4a_7c15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    #[inline]
    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    /// Moves on by so many buckets, and changes the top bits, by which a table tells neighbours apart.
    #[inline]
    fn write_u8(&mut self, steps: u8) {
        self.0 = self.0.wrapping_add(u64::from(steps).wrapping_mul(1 << 57 | 1));
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
