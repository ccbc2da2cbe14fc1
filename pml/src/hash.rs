//! A quick hash for tables whose keys come from the job itself, and not from strangers.

use std::hash::{BuildHasherDefault, Hasher};

/// Unlike the standard library's, its entries are inlined, which saves a hundred instructions each.
pub(crate) type Map<K, V> = hashbrown::HashMap<K, V, BuildHasherDefault<Mixer>>;

/// One folded multiplication for each word.
#[derive(Default)]
pub(crate) struct Mixer(u64);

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
