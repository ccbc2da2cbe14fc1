//! A hash by which ranks compare what they were given.

/// A hash that is the same in every build.
pub fn digest(numbers: impl IntoIterator<Item = u64>) -> u64 {
    let mix =
        |digest: u64, n: u64| (digest.rotate_left(29) ^ n).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    numbers.into_iter().fold(1, mix)
}
