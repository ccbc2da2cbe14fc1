//! Damaged input for the tests of decoders.

use fastrand::Rng;

/// `bytes` with one of them changed, and at times cut short.
pub fn damage(random: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let mut damaged = bytes.to_vec();
    damaged[random.usize(..bytes.len())] ^= random.u8(1..);
    if random.u8(..4) == 0 {
        damaged.truncate(random.usize(..bytes.len()));
    }
    damaged
}
