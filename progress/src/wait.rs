//! Making progress, and waiting: spin, then yield, then sleep.

use std::hint::cold_path;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Instant;

use oxmpi_base::Group;
use oxmpi_pml::{Effort, Envelope};

use crate::blocked::Awaited;
use crate::host::{Polled, forward};
use crate::lock::Guard;
use crate::progress::Progress;
use crate::request::Watcher;
use crate::state::{Poller, State};
use crate::task;

/// The polls that one [`linger`](oxmpi_pml::Engine::linger) counts for.
const LINGER: u32 = 64;
/// The steps of a wait's fast path, which lasts for a few microseconds.
const QUICK_STEPS: u32 = 4;
/// What a poll counts for among threads that share the lock, and so perhaps a core.
const SHARED_POLL: u32 = 256;
/// The idle polls between two calls of the supervisor, whose system call costs as much as some tens.
const SUPERVISION_INTERVAL: u32 = 4096;
/// What a yield counts for towards that.
const YIELD: u32 = 128;

/// One blocking call.
struct Waiting<'a> {
    /// MPI's name for it.
    call: &'static str,
    awaited: Awaited<'a>,
    /// Whether the supervisor has heard of a part of it already.
    is_timed: bool,
    spin: Spin,
}

/// How far a wait has got with the one short spin that it may have where ranks outnumber CPUs.
#[derive(Clone, Copy)]
enum Spin {
    Untried,
    Until(Instant),
    Over,
}

/// What one look for work found.
enum Step {
    Changed,
    Nothing {
        polls: u32,
    },
    /// Another thread sleeps on the transports, so there is nothing to poll.
    OtherIsAsleep,
}

fn is_freed(token: u32) -> bool {
    matches!(Watcher::from_token(token), Watcher::Freed(_))
}

impl Progress {
    /// Does a bounded amount of pending work, and says whether anything moved.
    pub fn progress(&self) -> bool {
        forward!(self.progress());
        matches!(self.step(self.version(), Effort::Full), Step::Changed)
    }

    /// As [`progress`](Self::progress), for a program that tests in a loop. Where ranks outnumber
    /// CPUs, a test that finds nothing lets another rank run.
    pub fn poll(&self) -> bool {
        forward!(self.poll());
        self.poll_with(self.lock())
    }

    #[inline(always)]
    pub(crate) fn poll_with(&self, mut state: Guard<'_, State>) -> bool {
        if self.skips_poll(&mut state) {
            drop(state);
        } else if self.step_fully(state) {
            return true;
        }
        self.count_idle_poll();
        false
    }

    /// Stands in for a poll, if that is sure to do nothing.
    #[inline(always)]
    pub(crate) fn skips_poll(&self, state: &mut State) -> bool {
        if state.poller != Poller::Awake || !state.engine.is_idle() || self.has_due_watchers(state)
        {
            cold_path();
            return false;
        }
        self.background.note_poll();
        true
    }

    #[inline(always)]
    pub(crate) fn count_idle_poll(&self) {
        let count = self.idle_polls.load(Relaxed) + 1;
        self.idle_polls.store(count, Relaxed);
        if count >= SUPERVISION_INTERVAL || self.options.is_crowded {
            cold_path();
            self.pause_polling(count);
        }
    }

    #[inline(never)]
    fn step_fully(&self, state: Guard<'_, State>) -> bool {
        matches!(self.step_with(state, Effort::Full), Step::Changed)
    }

    #[inline(always)]
    pub(crate) fn has_due_watchers(&self, state: &State) -> bool {
        state.engine.has_woken()
            || self.sleep.wake_queue.notifier.is_notified()
            || state.requests.has_due_event()
    }

    #[inline(never)]
    fn pause_polling(&self, mut count: u32) {
        if self.options.is_crowded {
            std::thread::yield_now();
            count += YIELD;
        }
        self.idle_polls.store(count % SUPERVISION_INTERVAL, Relaxed);
        if count >= SUPERVISION_INTERVAL {
            self.supervisor.while_polling(self);
        }
    }

    /// Runs a future to its end. `call` and `context` say what it is, if it hangs.
    #[inline]
    pub fn block_on<F: Future>(&self, call: &'static str, context: u64, future: F) -> F::Output {
        let mut future = pin!(future);
        if let Some(host) = self.host() {
            let mut output = None;
            // SAFETY: the future outlives the call.
            unsafe {
                host.block_on(
                    call,
                    context,
                    Polled::borrowing(pin!(async { output = Some(future.await) })),
                )
            };
            return output.expect("the host has run it to its end");
        }
        self.wait_until(call, Awaited::Context(context), || {
            match future.as_mut().poll(&mut Context::from_waker(self.waker.get())) {
                Poll::Ready(output) => Some(output),
                Poll::Pending => None,
            }
        })
    }

    /// Waits, in the MPI function `call`, until [`has_transfer`](oxmpi_pml::Engine::has_transfer) is false.
    ///
    /// # Safety
    /// `is_meant` does not call the engine.
    pub unsafe fn wait_for_transfers(
        &self,
        call: &'static str,
        is_meant: impl Fn(&Envelope) -> bool,
    ) {
        let have_ended = || (!self.lock().engine.has_transfer(&is_meant, is_freed)).then_some(());
        self.wait_until(call, Awaited::Requests(&Vec::new), have_ended);
    }

    /// The same for the transfers with other jobs, and the freed receives that one of those may match.
    pub fn wait_for_other_jobs(&self, call: &'static str) {
        self.wait_until(call, Awaited::Requests(&Vec::new), || {
            let State { engine, requests, .. } = &*self.lock();
            let mut senders = requests.freed_wildcards.values().flat_map(Group::iter);
            let is_pending = engine.has_transfer(|it| engine.is_in_other_job(it.peer), is_freed)
                || senders.any(|peer| engine.is_in_other_job(peer));
            (!is_pending).then_some(())
        });
    }

    /// The first step of finalizing: ends background progress, and waits until every frame is with a transport.
    pub fn drain(&self, call: &'static str) {
        self.stop_background();
        self.lock_and_notify().engine.stop_crediting();
        self.wait_until(call, Awaited::Drain, || self.lock().engine.is_drained().then_some(()));
    }

    /// The last step of finalizing: closes the transports. Other threads have left by now.
    pub fn close(&self, call: &'static str) {
        let is_closed = || self.or_abort(self.lock().engine.close()).then_some(());
        self.wait_until(call, Awaited::Drain, is_closed);
        self.admit_nobody();
    }

    /// The fast path of a wait: a few polls, each with its check under the same lock. Says whether that
    /// was enough. It does nothing where a wait must be timed or must share its core.
    #[inline(always)]
    pub(crate) fn spin_until(&self, is_ready: impl Fn(&State) -> bool) -> bool {
        if self.options.is_timed || self.options.is_crowded {
            return false;
        }
        for _ in 0..QUICK_STEPS {
            let state = self.lock();
            if is_ready(&state) {
                return true;
            }
            if state.is_shared() {
                break;
            }
            self.step_with(state, Effort::Quick);
        }
        false
    }

    /// Makes progress until `ready` gives a value. Unless `ready` changes something, it must not
    /// notify, or the wait would take that for news and never poll.
    #[inline(always)]
    pub(crate) fn wait_until<T>(
        &self,
        call: &'static str,
        awaited: Awaited<'_>,
        mut ready: impl FnMut() -> Option<T>,
    ) -> T {
        let mut waiting = Waiting { call, awaited, is_timed: false, spin: Spin::Untried };
        loop {
            // Read first, so that a change just after `ready` has looked is not slept through.
            let seen = self.version();
            if let Some(value) = ready() {
                return value;
            }
            self.await_change(seen, &mut waiting);
        }
    }

    #[inline(never)]
    fn await_change(&self, seen: u32, waiting: &mut Waiting<'_>) {
        let start = self.options.is_timed.then(Instant::now);
        let has_changed = if self.options.is_crowded {
            self.spin_briefly(seen, &mut waiting.spin)
        } else {
            self.spin(seen, self.backoff.polls(self.options.tuning.spin_polls))
        };
        if !has_changed && !self.yield_until_change(seen) {
            self.sleep_until_change(seen, waiting);
        }
        if let Some(start) = start {
            let is_continuation = std::mem::replace(&mut waiting.is_timed, true);
            self.supervisor.waited(waiting.call, start, is_continuation);
        }
    }

    /// Says whether something changed within so many polls.
    #[inline(always)]
    fn spin(&self, seen: u32, limit: u32) -> bool {
        let mut spun = 0;
        while spun < limit {
            match self.step(seen, Effort::Quick) {
                Step::Changed => return true,
                Step::Nothing { polls } => spun += polls,
                Step::OtherIsAsleep => break,
            }
        }
        false
    }

    #[inline(never)]
    fn spin_briefly(&self, seen: u32, spin: &mut Spin) -> bool {
        while !self.spin(seen, 1) {
            *spin = match *spin {
                Spin::Untried if self.backoff.may_spin() => {
                    Spin::Until(Instant::now() + self.options.tuning.crowded_spin)
                }
                Spin::Until(end) if Instant::now() < end => continue,
                Spin::Until(_) => {
                    self.backoff.spin_failed();
                    Spin::Over
                }
                Spin::Untried | Spin::Over => {
                    *spin = Spin::Over;
                    return false;
                }
            };
        }
        true
    }

    /// Says whether something changed before it was time to sleep. Between yields that find nothing
    /// else to run it spins, since a message that comes during a system call is seen late.
    #[inline(never)]
    fn yield_until_change(&self, seen: u32) -> bool {
        if !self.backoff.may_yield() {
            return false;
        }
        let (tuning, start) = (&self.options.tuning, Instant::now());
        let is_crowded = self.options.is_crowded;
        let limit = if is_crowded { tuning.yield_for } else { tuning.spin_for };
        let mut before = start;
        loop {
            std::thread::yield_now();
            let now = Instant::now();
            let is_worthwhile = self.backoff.yielded(now - before > tuning.lost_slice);
            let was_idle = !is_crowded && now - before <= tuning.idle_yield;
            self.backoff.note_idle(was_idle);
            match self.step(seen, Effort::Full) {
                Step::Changed => return true,
                Step::OtherIsAsleep => return false,
                _ if !is_worthwhile || now - start > limit => return false,
                _ if !was_idle => before = now,
                _ if self.spin(seen, self.backoff.polls(tuning.spin_polls)) => return true,
                _ => before = Instant::now(),
            }
        }
    }

    #[cold]
    fn sleep_until_change(&self, seen: u32, waiting: &Waiting<'_>) {
        let _entry = self.sleepers.add(waiting.call, waiting.awaited, seen);
        while !self.progress() && self.version() == seen {
            let timeout = self.supervisor.before_sleep(self);
            let control = self.supervisor.descriptor();
            let state = self.lock();
            if self.version() == seen && !state.engine.has_woken() {
                self.or_abort(self.sleep.sleep(state, || self.lock(), control, timeout));
            }
            if matches!(waiting.awaited, Awaited::Drain) {
                // A transport that is closing has to be asked again after every sleep.
                break;
            }
        }
    }

    #[inline(always)]
    fn step(&self, seen: u32, effort: Effort) -> Step {
        let state = self.lock();
        if self.version() != seen { Step::Changed } else { self.step_with(state, effort) }
    }

    #[inline(always)]
    fn step_with(&self, mut state: Guard<'_, State>, effort: Effort) -> Step {
        if state.poller == Poller::Armed {
            return Step::OtherIsAsleep;
        }
        self.background.note_poll();
        let moved = self.or_abort(state.engine.progress(effort));
        if self.has_due_watchers(&state) {
            self.note_change();
            task::run_due(self, state);
            return Step::Changed;
        }
        if moved {
            self.note_change();
            return Step::Changed;
        }
        let polls = if state.is_shared() {
            SHARED_POLL
        } else if effort == Effort::Quick && self.may_linger(&state) && state.engine.linger() {
            LINGER
        } else {
            1
        };
        Step::Nothing { polls }
    }
}
