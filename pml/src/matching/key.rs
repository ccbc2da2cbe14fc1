//! What both queues search by, and their plain part.

use std::collections::VecDeque;

use oxmpi_btl::Rank;

use crate::envelope::{ANY_SOURCE, ANY_TAG, Label};

/// The entries of a plain queue that are searched. So many cost about as much as one hash look-up.
pub(super) const SCAN: usize = 8;

/// A message's address, or with wildcards a receive's pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key {
    pub(super) context: u64,
    pub(super) source: Rank,
    pub(super) tag: i32,
}

/// The number of ways in which a pattern can have wildcards.
pub(super) const SHAPES: usize = 4;

impl Key {
    #[inline]
    pub(crate) fn new(source: Rank, label: &Label) -> Self {
        Self { context: label.context, source, tag: label.tag }
    }

    #[inline]
    pub(crate) fn matches(self, message: Self) -> bool {
        self.context == message.context
            && (self.source == message.source || self.source == ANY_SOURCE)
            && (self.tag == message.tag || self.tag == ANY_TAG)
    }

    pub(super) fn shape(self) -> usize {
        usize::from(self.source == ANY_SOURCE) | usize::from(self.tag == ANY_TAG) << 1
    }

    /// The one pattern of this shape that matches this message.
    pub(super) fn widened(self, shape: usize) -> Self {
        Self {
            context: self.context,
            source: if shape & 1 == 0 { self.source } else { ANY_SOURCE },
            tag: if shape & 2 == 0 { self.tag } else { ANY_TAG },
        }
    }
}

impl std::hash::Hash for Key {
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.context);
        hasher.write_u64(u64::from(self.source) << 32 | u64::from(self.tag as u32 / 8));
        // Programs count their tags, so each 8 in a row share cache lines of the table.
        hasher.write_u8(self.tag as u8 % 8);
    }
}

/// Entries that are in no chain yet, oldest first.
pub(super) type Fresh = VecDeque<(Key, u32)>;

/// The place of the first of the first few entries that is `wanted`.
#[inline]
pub(super) fn scan(fresh: &Fresh, wanted: impl Fn(Key, u32) -> bool) -> Option<usize> {
    (0..fresh.len().min(SCAN)).find(|&place| wanted(fresh[place].0, fresh[place].1))
}
