//! Seeded inputs for the tests of parsers. `TEST_FUZZ_CASES` asks for more.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub fn config() -> ProptestConfig {
    let cases = std::env::var("TEST_FUZZ_CASES").ok().and_then(|cases| cases.parse().ok());
    ProptestConfig {
        cases: cases.unwrap_or(1000),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Mostly `tokens`, so that a parser is led past its first check, and a few other characters.
pub fn text(tokens: &'static [&'static str]) -> impl Strategy<Value = String> {
    let known = prop::sample::select(tokens).prop_map(String::from);
    let piece = prop_oneof![20 => known, 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(piece, 0..12).prop_map(|pieces| pieces.concat())
}
