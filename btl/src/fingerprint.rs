//! Telling apart builds of oxmpi that could not share an engine.
//!
//! Each crate hashes the source of what two copies in one process must have alike.

/// Continues a fingerprint, by FNV-1a.
pub const fn fingerprint(mut state: u64, mut parts: &[&[u8]]) -> u64 {
    while let &[mut part, ref others @ ..] = parts {
        while let [byte, rest @ ..] = part {
            (state, part) = ((state ^ *byte as u64).wrapping_mul(0x100_0000_01b3), rest);
        }
        parts = others;
    }
    state
}
