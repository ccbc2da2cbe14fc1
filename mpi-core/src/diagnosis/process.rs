//! What the kernel knows of this process.

use std::time::Duration;

use crate::{Runtime, ThreadLevel};

pub(super) const DEBUGGER: &str = "a debugger is attached";

/// Why this rank might go on although no message reaches it, when `blocked` of its threads are.
pub(super) fn doubt(runtime: &Runtime, blocked: usize) -> Option<&'static str> {
    let status = std::fs::read("/proc/self/status").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    if field(&status, "TracerPid").is_some_and(|tracer| tracer != 0) {
        return Some(DEBUGGER);
    }
    // At lower levels, no other thread may call while one is blocked.
    if runtime.thread_level() < ThreadLevel::Multiple {
        return None;
    }
    let ours: usize = runtime.look().engine.transports().iter().map(|it| it.own_threads()).sum();
    match field(&status, "Threads") {
        Some(threads) if threads == blocked + ours => None,
        Some(_) => Some("a thread that is not blocked in MPI may yet call it"),
        None => Some("threads cannot be counted without /proc"),
    }
}

/// The processor time that all its threads have used.
pub(super) fn cpu_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    time.try_into().unwrap_or_default()
}

fn field(status: &str, name: &str) -> Option<usize> {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.trim().parse().ok())
}
