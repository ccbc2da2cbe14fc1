//! What the mutex is made of. Its model check supplies loom's versions of the same names.

pub(crate) use std::sync::atomic::AtomicU32;

/// Lets the holder run, which may need this very core.
pub(crate) fn relax(tries: u32) {
    if tries < 128 { std::hint::spin_loop() } else { std::thread::yield_now() }
}
