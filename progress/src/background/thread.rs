//! The background thread itself.

use std::io;
use std::os::fd::BorrowedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::float;
use crate::blocked::{AWAIT, Awaited};
use crate::lock::Guard;
use crate::progress::Progress;
use crate::state::{Poller, State};
use crate::sync::thread_id;

impl Progress {
    /// Starts background progress. The thread keeps the engine alive until [`drain`](Self::drain).
    pub fn start_background(self: &Arc<Self>) -> io::Result<()> {
        self.background.create_timer()?;
        let progress = self.clone();
        let thread = oxmpi_btl::spawn_thread("oxmpi-progress", move || {
            if catch_unwind(AssertUnwindSafe(|| progress.stand_by())).is_err() {
                progress.abort(1, "background progress panicked");
            }
        })?;
        *self.background_thread() = Some(thread);
        Ok(())
    }

    pub(crate) fn stop_background(&self) {
        let Some(thread) = self.background_thread().take() else { return };
        let state = self.lock();
        self.background.is_stopping.store(true, Relaxed);
        self.background.set_timer(Duration::from_nanos(1));
        drop(state);
        thread.join().expect("its panic ends the job");
    }

    /// Leaves what other executors await to the thread, if there is one.
    pub(crate) fn hand_over(&self) -> bool {
        let state = self.lock();
        state.requests.wakers.is_empty() || self.background.hand_over()
    }

    pub(crate) fn background_thread(&self) -> MutexGuard<'_, Option<JoinHandle<()>>> {
        self.background.thread.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stand_by(&self) {
        let background = &self.background;
        background.thread_id.store(thread_id(), Relaxed);
        oxmpi_btl::ask_for_prompt_wake_ups();
        let is_active = || background.has_polled.swap(false, Relaxed) || self.is_locked();
        while !background.is_stopping.load(Relaxed) {
            background.sleep(Some(background.timeout()));
            if is_active() {
                if !background.is_wanted.load(Relaxed) || background.is_stopping.load(Relaxed) {
                    continue;
                }
                // The last poll may have been long ago.
                background.sleep(Some(background.tuning.delay));
                if is_active() {
                    background.back_off();
                    continue;
                }
            }
            self.take_over();
        }
        background.thread_id.store(0, Relaxed);
    }

    /// Drives the engine until the program takes the lock.
    fn take_over(&self) {
        let background = &self.background;
        let state = self.lock();
        if background.is_stopping.load(Relaxed) {
            return;
        }
        background.is_driving.store(true, Relaxed);
        let is_driving = || background.is_driving.load(Relaxed);
        if state.poller != Poller::Awake {
            drop(state);
            while is_driving() {
                background.sleep(None);
            }
            return;
        }
        if background.is_wanted.load(Relaxed) {
            match state.has_long_work(background.eager_limit) {
                true => background.note_help(),
                false => background.back_off(),
            }
        }
        drop(state);
        // SAFETY: the program's thread has read this mode.
        unsafe { float::set_mode(background.float_mode.load(Relaxed)) };

        let mut has_paused = false;
        let mut last_move = Instant::now();
        while is_driving() {
            if self.progress() {
                (last_move, has_paused) = (Instant::now(), false);
                continue;
            }
            let state = self.lock();
            if !is_driving() {
                break;
            }
            let is_urgent =
                background.is_wanted.load(Relaxed) && state.has_long_work(background.eager_limit);
            background.is_wanted.store(is_urgent, Relaxed);
            if is_urgent && !self.options.is_crowded && last_move.elapsed() < background.tuning.spin
            {
                continue;
            }
            if !is_urgent && !std::mem::replace(&mut has_paused, true) {
                drop(state);
                background.sleep(Some(background.tuning.pause));
            } else if background.is_awaited.load(Relaxed) {
                self.sleep_for_executors(state);
            } else {
                self.sleep_in_background(state, None, None);
            }
        }
        background.has_polled.store(false, Relaxed);
    }

    /// Sleeps as a blocked call does, so that a job whose awaits never end is reported.
    fn sleep_for_executors(&self, state: Guard<'_, State>) {
        let (awaited, seen) =
            (Vec::from_iter(state.requests.wakers.keys().copied()), self.version());
        drop(state);
        let _entry = self.sleepers.add(AWAIT, Awaited::Requests(&|| awaited.clone()), seen);
        let is_unchanged = || self.background.is_driving.load(Relaxed) && self.version() == seen;
        while is_unchanged() && !self.progress() {
            let timeout = self.supervisor.before_sleep(self);
            let (control, state) = (self.supervisor.descriptor(), self.lock());
            if is_unchanged() {
                self.sleep_in_background(state, control, timeout);
            }
        }
    }

    fn sleep_in_background(
        &self,
        mut state: Guard<'_, State>,
        control: Option<BorrowedFd<'_>>,
        timeout: Option<Duration>,
    ) {
        state.engine.sleep_through_ends();
        let Some(descriptors) = self.or_abort(self.sleep.arm(&mut state)) else { return };
        state.poller = Poller::Background;
        // A recall sets the timer, and comes after this.
        self.background.sleep(Some(Duration::ZERO));
        drop(state);
        let was_interrupted = descriptors.wait([self.background.timer(), control], timeout);
        // After a recall, taking the lock would only revoke the program's bias again.
        if self.background.is_driving.load(Relaxed) {
            let mut state = self.lock();
            if state.poller == Poller::Background {
                self.sleep.wake_up(&mut state, was_interrupted);
            }
        }
    }
}
