//! The word that tells a receiver which element type a message holds.
//!
//! Its high half is a hash of the type's name and its low half a hash of the fields. Both are the
//! same in every build, so different programs in one job agree. Memory safety does not rest on it.

use crate::raw::coll::ElementType;

pub(super) const NAME_HALF: u64 = 0xffff_ffff << 32;

/// FNV-1a, continued from `state`.
const fn hash(mut state: u32, mut bytes: &[u8]) -> u32 {
    while let [byte, rest @ ..] = bytes {
        state = (state ^ *byte as u32).wrapping_mul(0x0100_0193);
        bytes = rest;
    }
    state
}

/// The signature of a type with no fields. The top bit keeps it from 0, which means untyped.
pub(super) const fn signature_of_name(name: &str) -> u64 {
    (hash(0x811c_9dc5, name.as_bytes()) as u64) << 32 | 1 << 63
}

pub(super) const fn with_field(signature: u64, field: u64, packed_size: usize) -> u64 {
    let fields = hash(signature as u32, &field.to_le_bytes());
    signature & NAME_HALF | hash(fields, &(packed_size as u64).to_le_bytes()) as u64
}

/// A collective's messages have room for only a digest of each half.
pub(super) const fn element_type(signature: u64) -> ElementType {
    ElementType::new((signature >> 32) as u32, signature as u32)
}
