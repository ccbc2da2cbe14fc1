//! What `mpirun --stats` says of one-sided traffic.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub(crate) enum Path {
    Memory,
    Cma,
    Messages,
}

const NAMES: [[&str; 2]; 3] = [
    ["one-sided: operations in memory", "one-sided: bytes in memory"],
    ["one-sided: operations by CMA", "one-sided: bytes by CMA"],
    ["one-sided: operations by messages", "one-sided: bytes by messages"],
];

#[derive(Default)]
pub(crate) struct Counters([[AtomicU64; 2]; 3]);

impl Counters {
    #[cold]
    pub fn count(&self, path: Path, bytes: usize) {
        let [operations, total] = &self.0[path as usize];
        operations.fetch_add(1, Relaxed);
        total.fetch_add(bytes as u64, Relaxed);
    }

    pub fn list(&self) -> Vec<(&'static str, u64)> {
        let values = self.0.iter().flatten().map(|it| it.load(Relaxed));
        NAMES.into_iter().flatten().zip(values).collect()
    }
}
