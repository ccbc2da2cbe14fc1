//! Trees whose every subtree is a range of ranks, whatever the root.
//!
//! The ranks fall into aligned blocks of 1, k, k², … ranks. A block is headed by the root if it
//! holds the root, and otherwise by its first rank. Nothing is rotated, so a gather lands in place
//! and a reduction keeps rank order.

use std::iter::from_fn;
use std::ops::Range;

/// The most children that a rank has on each level, plus one: a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Radix(pub(crate) u32);

/// One rank's place in a tree.
pub(crate) struct Tree {
    pub(crate) parent: Option<usize>,
    rank: usize,
    size: usize,
    level_bits: u32,
    /// This rank leaders its block of `1 << top` ranks.
    top: u32,
}

impl Tree {
    #[inline]
    pub(crate) fn new(rank: usize, size: usize, root: usize, radix: Radix) -> Self {
        let mut tree = Self { parent: None, rank, size, level_bits: radix.0.ilog2(), top: 0 };
        while (size - 1) >> tree.top > 0 {
            let wider = tree.top + tree.level_bits;
            let head = if root >> wider == rank >> wider { root } else { rank >> wider << wider };
            if head != rank {
                tree.parent = Some(head);
                break;
            }
            tree.top = wider;
        }
        tree
    }

    /// This rank and all below it.
    #[inline]
    pub(crate) fn subtree(&self) -> Range<usize> {
        self.block(self.top)
    }

    pub(crate) fn is_leaf(&self) -> bool {
        self.subtree().len() == 1
    }

    /// The children's subtrees, each adjoining those before it. A child is the first of its range.
    pub(crate) fn nearest_first(&self) -> impl Iterator<Item = Range<usize>> {
        let (mut done, mut bits) = (self.block(0), 0);
        from_fn(move || {
            while bits < self.top {
                let outer = self.block(bits + self.level_bits);
                if done.end < outer.end {
                    let child = done.end..(done.end + (1 << bits)).min(self.size);
                    done.end = child.end;
                    return Some(child);
                }
                if done.start > outer.start {
                    let child = done.start - (1 << bits)..done.start;
                    done.start = child.start;
                    return Some(child);
                }
                bits += self.level_bits;
            }
            None
        })
    }

    /// The children's subtrees, the deepest first. A child is the first of its range.
    pub(crate) fn farthest_first(&self) -> impl Iterator<Item = Range<usize>> {
        let (mut left, mut bits) = (self.subtree(), self.top);
        from_fn(move || {
            while left.len() > 1 {
                let inner = self.block(bits);
                if left.start < inner.start {
                    let child = left.start..left.start + (1 << bits);
                    left.start = child.end;
                    return Some(child);
                }
                if left.end > inner.end {
                    let child = (left.end - 1) >> bits << bits..left.end;
                    left.end = child.start;
                    return Some(child);
                }
                bits -= self.level_bits;
            }
            None
        })
    }

    #[inline]
    fn block(&self, bits: u32) -> Range<usize> {
        let start = self.rank >> bits << bits;
        start..(start + (1 << bits)).min(self.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_and_children_agree_and_subtrees_grow_by_adjoining_ranges() {
        for (size, radix) in (1..40).flat_map(|size| [2, 4, 16].map(|radix| (size, Radix(radix)))) {
            for (root, rank) in (0..size).flat_map(|root| (0..size).map(move |rank| (root, rank))) {
                let tree = Tree::new(rank, size, root, radix);
                assert_eq!(tree.parent.is_none(), rank == root);
                let mut covered = rank..rank + 1;
                for child in tree.nearest_first() {
                    let below = Tree::new(child.start, size, root, radix);
                    assert_eq!((below.parent, below.subtree()), (Some(rank), child.clone()));
                    assert!(child.start == covered.end || child.end == covered.start);
                    covered = covered.start.min(child.start)..covered.end.max(child.end);
                }
                assert_eq!(covered, if rank == root { 0..size } else { tree.subtree() });
                let mut reversed: Vec<_> = tree.farthest_first().collect();
                reversed.reverse();
                assert_eq!(reversed, tree.nearest_first().collect::<Vec<_>>());
            }
        }
    }
}
