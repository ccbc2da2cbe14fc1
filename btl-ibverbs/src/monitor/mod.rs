//! Notes when the pages behind registered memory change, with no hook in the allocator.
//!
//! A thread that unmaps, moves or discards watched memory waits in the kernel until its event is
//! read, perhaps holding the allocator's lock. So a thread of our own reads the events, and neither
//! it nor anyone who holds the log's lock ever allocates or frees.
//!
//! There is one monitor for the process, and it never stops. A mapping can have only one watcher,
//! and a forked child that holds the descriptor would keep the watches alive with no one reading.

mod maps;
#[cfg(test)]
mod tests;
mod trial;
mod userfault;

use std::fs::File;
use std::io::{self, BufReader};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};

use rustix::io::Errno;

use crate::cache::Span;
use userfault::Userfault;

/// A reader that falls further behind than this is told that everything has changed.
const LOG_LEN: usize = 1024;
const EVERYTHING: Span = 0..usize::MAX;

static MONITOR: OnceLock<Result<Arc<Monitor>, String>> = OnceLock::new();

struct Log {
    spans: [Span; LOG_LEN],
    written: usize,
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
        trial::run()?;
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
                Ok(span) => {
                    let slot = log.written % LOG_LEN;
                    log.spans[slot] = span;
                    log.written += 1;
                }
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

/// Starts a thread that takes none of the program's signals.
fn spawn(body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let thread = thread::Builder::new().name("oxmpi-monitor".into()).spawn(body);
    // SAFETY: the call above filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    thread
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
    pub fn new() -> Result<Self, &'static str> {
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
        mappings.is_some_and(|mappings| self.monitor.userfault.watch(&mappings).is_ok())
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
