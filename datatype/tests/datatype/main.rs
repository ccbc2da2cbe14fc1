//! The engine against a naive type map, and the kernels against independent arithmetic.

mod external32;
mod floats;
mod limits;
mod model;
mod reductions;
mod runs;
mod type_maps;

use std::mem::MaybeUninit;

use fastrand::Rng;
use oxmpi_btl::RawBytesMut;

/// Runs `case` with `count` seeds, times `TEST_SCALE`, and names the seed that fails.
fn for_seeds(count: u64, case: impl Fn(&mut Rng)) {
    struct Seed(u64);
    impl Drop for Seed {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("failed at seed {}", self.0);
            }
        }
    }
    let scale = std::env::var("TEST_SCALE").map_or(1, |scale| scale.parse().expect("TEST_SCALE"));
    for seed in (0..count * scale).map(Seed) {
        case(&mut Rng::with_seed(seed.0));
    }
}

fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// Lends bytes to be overwritten. The tests only ever copy initialised ones there.
fn room(bytes: &mut [u8]) -> RawBytesMut<'_> {
    // SAFETY: the layout is the same, and the bytes stay initialised.
    unsafe { &mut *(std::ptr::from_mut(bytes) as *mut [MaybeUninit<u8>]) }.into()
}
