//! Notes when the pages behind registered memory change, with no hook in the allocator.
//!
//! A thread that unmaps, moves or discards watched memory waits in the kernel until its event is
//! read, perhaps holding the allocator's lock. So a thread of our own reads the events, and neither
//! it nor anyone who holds the log's lock ever allocates or frees.
//!
//! Two calls replace pages with no event. `shmat(SHM_REMAP)` also replaces the mapping, which
//! [`Watcher::is_watched`] finds. `MADV_GUARD_INSTALL` leaves no trace that an unprivileged process can
//! read, so on a kernel that has it the monitor starts only if the user rules it out.
//!
//! There is one monitor for the process, and it never stops. A mapping can have only one watcher,
//! and a forked child that holds the descriptor would keep the watches alive with no one reading.

mod maps;
mod probe;
mod spawn;
#[cfg(test)]
mod tests;
mod userfault;

use std::fs::File;
use std::io::{self, BufReader};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;

use rustix::io::Errno;

use crate::cache::Span;
use spawn::spawn;
use userfault::Userfault;

/// A reader that falls further behind than this is told that everything has changed.
const LOG_LEN: usize = 1024;
const EVERYTHING: Span = 0..usize::MAX;

static MONITOR: OnceLock<Result<Arc<Monitor>, String>> = OnceLock::new();

struct Log {
    spans: [Span; LOG_LEN],
    written: usize,
}

impl Log {
    fn push(&mut self, span: Span) {
        self.spans[self.written % LOG_LEN] = span;
        self.written += 1;
    }
}

struct Monitor {
    userfault: Userfault,
    /// Held from before an event is read until it is noted, so that whoever learns that it has been
    /// read, and then takes the lock, finds it.
    log: Mutex<Log>,
    is_running: AtomicBool,
}

impl Monitor {
    fn start() -> io::Result<Arc<Self>> {
        probe::run()?;
        let monitor = Arc::new(Self {
            userfault: Userfault::open()?,
            log: Mutex::new(Log { spans: [const { 0..0 }; LOG_LEN], written: 0 }),
            is_running: AtomicBool::new(false),
        });
        let (shared, starter) = (Arc::clone(&monitor), thread::current());
        spawn(move || {
            shared.is_running.store(true, Ordering::Release);
            starter.unpark();
            shared.read_events();
        })?;
        // A thread allocates as it starts, so nothing is watched until it has.
        while !monitor.is_running.load(Ordering::Acquire) {
            thread::park();
        }
        Ok(monitor)
    }

    fn read_events(&self) {
        loop {
            self.userfault.wait();
            let mut log = self.log();
            match self.userfault.read() {
                Ok(spans) => spans.for_each(|span| log.push(span)),
                Err(Errno::AGAIN | Errno::INTR) => {}
                // The program has closed the descriptor. Nothing is settled from now on.
                Err(_) => return,
            }
        }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The number of threads that the monitor is running.
pub fn threads() -> usize {
    usize::from(matches!(MONITOR.get(), Some(Ok(_))))
}

/// One reader's view of the monitor.
pub struct Watcher {
    monitor: &'static Monitor,
    read: usize,
}

impl Watcher {
    /// Starts the monitor if need be, or says why there can be none.
    pub fn new(may_use_guards: bool) -> Result<Self, &'static str> {
        if may_use_guards && probe::has_guard_regions() {
            return Err("this kernel does not report the pages that MADV_GUARD_INSTALL drops");
        }
        let monitor = MONITOR.get_or_init(|| {
            Monitor::start().map_err(|error| format!("userfaultfd is not usable: {error}"))
        });
        let monitor = monitor.as_deref().map_err(String::as_str)?;
        Ok(Self { monitor, read: monitor.log().written })
    }

    /// Starts to note every change of the pages behind `span`, if it can see them all.
    ///
    /// It watches whole mappings. Watching a part would split one in two, and the program's
    /// `mremap` of it would then fail.
    pub fn watch(&self, span: &Span) -> bool {
        let maps = File::open("/proc/self/maps").map(BufReader::new);
        let mappings = maps.ok().and_then(|maps| maps::private_mappings(maps, span));
        let Some(mappings) = mappings else { return false };
        let was_watched = self.is_watched(&mappings);
        let is_watched = self.monitor.userfault.watch(&mappings).is_ok();
        if !was_watched {
            // They may have replaced watched ones with no event, which watching them would hide.
            self.monitor.log().push(mappings);
        }
        is_watched
    }

    /// Whether the mappings that held `span` when it was watched still do.
    pub fn is_watched(&self, span: &Span) -> bool {
        self.monitor.userfault.is_watched(span)
    }

    /// Whether [`next_change`](Self::next_change) will yield every change made so far.
    pub fn is_settled(&self) -> bool {
        self.monitor.userfault.is_settled()
    }

    pub fn next_change(&mut self) -> Option<Span> {
        let log = self.monitor.log();
        match log.written - self.read {
            0 => None,
            1..=LOG_LEN => {
                self.read += 1;
                Some(log.spans[(self.read - 1) % LOG_LEN].clone())
            }
            _ => {
                self.read = log.written;
                Some(EVERYTHING)
            }
        }
    }
}
