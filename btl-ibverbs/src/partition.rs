//! InfiniBand partition keys.

/// The bit of a partition key that marks a full member.
pub const FULL_MEMBER: u16 = 0x8000;

/// The partition that a key names, whatever the membership. No partition is numbered 0.
pub fn partition(pkey: u16) -> u16 {
    pkey & !FULL_MEMBER
}
