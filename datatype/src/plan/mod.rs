//! Copy plans: a type map reduced to runs of bytes and strides, with the basic types forgotten.
//!
//! A plan keeps no position. Every part knows its packed size, so a copy can start at any byte, by
//! a division at each stride and a binary search at each list. Parts are shared between plans, and
//! counts are never unrolled. Offsets wrap: only their sums, which the shape has checked, matter.

mod blocks;
mod runs;
mod tree;
mod walk;

pub use runs::{Run, RunLayout};
pub(crate) use tree::{Plan, Sequence};
