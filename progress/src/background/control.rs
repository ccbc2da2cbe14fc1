//! What the program's threads and the background thread share.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use super::float;
use crate::sync::thread_id;

/// The flags that say who drives the engine change only under its lock. The background thread reads
/// them without it only to decide when to take it, so none needs an ordering.
pub(crate) struct Background {
    pub(super) tuning: oxmpi_tuning::background::Background,
    /// The longest receive whose sender does not wait for it.
    pub(crate) eager_limit: usize,
    /// Ends the thread's sleep. Setting it, unlike waking the thread, takes no time from the core.
    timer: OnceLock<OwnedFd>,
    pub(super) thread: Mutex<Option<JoinHandle<()>>>,
    pub(super) thread_id: AtomicUsize,
    /// Whether the program has started work that needs progress, which has not been seen to end.
    pub(super) is_wanted: AtomicBool,
    /// Whether another executor awaits a request, and so relies on the thread.
    pub(super) is_awaited: AtomicBool,
    pub(super) has_polled: AtomicBool,
    /// Whether the thread has taken over, and has not been recalled.
    pub(super) is_driving: AtomicBool,
    pub(super) is_stopping: AtomicBool,
    /// When the takeover began, if it found such work. In nanoseconds from `start`, or 0.
    helping_since: AtomicU64,
    /// `background.delay` as it has grown, in nanoseconds.
    delay: AtomicU64,
    start: Instant,
    /// How the program last had its floating-point unit round and flush.
    pub(super) float_mode: AtomicU64,
}

impl Background {
    pub(crate) fn new(tuning: oxmpi_tuning::background::Background, eager_limit: usize) -> Self {
        Self {
            tuning,
            eager_limit,
            timer: OnceLock::new(),
            thread: Mutex::new(None),
            thread_id: AtomicUsize::new(0),
            is_wanted: AtomicBool::new(false),
            is_awaited: AtomicBool::new(false),
            has_polled: AtomicBool::new(false),
            is_driving: AtomicBool::new(false),
            is_stopping: AtomicBool::new(false),
            helping_since: AtomicU64::new(0),
            delay: AtomicU64::new(tuning.delay.as_nanos() as u64),
            start: Instant::now(),
            float_mode: AtomicU64::new(float::mode()),
        }
    }

    /// Whether the caller is the background thread.
    #[inline]
    pub(crate) fn is_this_thread(&self) -> bool {
        self.thread_id.load(Relaxed) == thread_id()
    }

    #[inline(always)]
    pub(crate) fn note_poll(&self) {
        self.has_polled.store(true, Relaxed);
    }

    /// Notes, under the lock, that the program may leave work behind that needs progress.
    #[inline(always)]
    pub(crate) fn want(&self) {
        #[inline(never)]
        fn alert(background: &Background) {
            background.is_wanted.store(true, Relaxed);
            background.has_polled.store(false, Relaxed);
            background.set_timer(background.timeout());
        }
        if !self.is_wanted.load(Relaxed) {
            alert(self);
        }
    }

    /// Notes, under the lock, that an executor is about to sleep until a request completes. Says whether
    /// there is a thread to see to that.
    pub(crate) fn hand_over(&self) -> bool {
        self.is_awaited.store(true, Relaxed);
        self.delay.store(self.tuning.delay.as_nanos() as u64, Relaxed);
        self.is_wanted.store(false, Relaxed);
        self.want();
        self.timer.get().is_some()
    }

    pub(crate) fn end_hand_over(&self) {
        self.is_awaited.store(false, Relaxed);
    }

    /// Notes that a reduction may be left to the thread, which must then give the program's bits.
    #[inline]
    pub(crate) fn note_float_mode(&self) {
        self.float_mode.store(float::mode(), Relaxed);
    }

    /// Ends a takeover, if there is one, from one of the program's threads that holds the lock.
    pub(crate) fn recall(&self) {
        if !self.is_driving.load(Relaxed) {
            return;
        }
        self.is_driving.store(false, Relaxed);
        if let since @ 1.. = self.helping_since.swap(0, Relaxed) {
            if self.start.elapsed() >= Duration::from_nanos(since) + self.tuning.worthwhile {
                self.delay.store(self.tuning.delay.as_nanos() as u64, Relaxed);
            } else {
                self.back_off();
            }
        }
        self.set_timer(self.timeout());
    }

    pub(super) fn note_help(&self) {
        self.helping_since.store(self.start.elapsed().as_nanos() as u64, Relaxed);
    }

    pub(super) fn back_off(&self) {
        let limit =
            if self.is_awaited.load(Relaxed) { self.tuning.pause } else { self.tuning.interval };
        let limit = limit.max(self.tuning.delay).as_nanos() as u64;
        self.delay.store((2 * self.delay.load(Relaxed)).min(limit), Relaxed);
    }

    /// How long the thread stands by before its next check.
    pub(super) fn timeout(&self) -> Duration {
        if self.is_wanted.load(Relaxed) {
            Duration::from_nanos(self.delay.load(Relaxed))
        } else {
            self.tuning.interval
        }
    }

    pub(super) fn create_timer(&self) -> io::Result<()> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = timerfd_create(TimerfdClockId::Monotonic, flags)?;
        self.timer.get_or_init(|| timer);
        Ok(())
    }

    pub(super) fn timer(&self) -> Option<BorrowedFd<'_>> {
        self.timer.get().map(AsFd::as_fd)
    }

    /// `after` is not zero.
    pub(super) fn set_timer(&self, after: Duration) {
        if let (Some(timer), Ok(it_value)) = (self.timer(), after.try_into()) {
            let once = Itimerspec { it_interval: Timespec::default(), it_value };
            timerfd_settime(timer, TimerfdTimerFlags::empty(), &once).expect("the time is valid");
        }
    }

    /// Sleeps until the timer fires, or for `timeout`.
    pub(super) fn sleep(&self, timeout: Option<Duration>) {
        let timer = self.timer().expect("the thread has a timer");
        let timeout = timeout.and_then(|it| Timespec::try_from(it).ok());
        if poll(&mut [PollFd::from_borrowed_fd(timer, PollFlags::IN)], timeout.as_ref()) == Ok(1) {
            // It fails only if the timer has been set again.
            let _ = rustix::io::read(timer, &mut [0; 8]);
        }
    }
}
