//! Making progress, and waiting: spin, then yield, then sleep.

use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use oxmpi_btl::Rank;
use oxmpi_pml::{Effort, Id, Label};

use super::{Runtime, sleep};
use crate::{Request, diagnosis};

/// Polls before the first yield: some tens of microseconds, which covers a round trip.
const SPINS: u32 = 4096;
/// All that a wait spins where ranks outnumber CPUs: about as long as a yield and its return.
const CROWDED_SPIN: Duration = Duration::from_micros(3);
/// The polls that a linger is as long as.
const LINGER: u32 = 64;
/// What a poll counts for among threads that share the lock, and so perhaps a core.
const SHARED_POLL: u32 = 256;
/// How long to yield before sleeping. Waking takes some 50 µs, which is little beside this.
const YIELDING: Duration = Duration::from_millis(2);

/// What a thread is blocked in, for diagnosis.
#[derive(Clone, Copy)]
pub(crate) struct Waiting<'a> {
    /// MPI's name for the call.
    pub(crate) call: &'static str,
    pub(crate) awaited: Awaited<'a>,
    /// Whether a part of this wait is in the trace already.
    is_traced: bool,
    spin: Spin,
}

/// How far a wait has got with its [`CROWDED_SPIN`].
#[derive(Clone, Copy)]
enum Spin {
    Untried,
    Until(Instant),
    Over,
}

#[derive(Clone, Copy)]
pub(crate) enum Awaited<'a> {
    /// Each of these operations.
    Operations(&'a [Id]),
    /// The operations in this context that are neither requests nor watched.
    Context(u64),
    /// Any of these requests.
    Requests(&'a dyn Fn() -> Vec<Request>),
    /// A message.
    Probe(Rank, Label),
    /// That what has been sent should leave.
    Departure,
}

/// What one look for work found.
enum Step {
    Changed,
    Nothing {
        spins: u32,
    },
    /// Another thread sleeps on the transports, so there is nothing to poll.
    OtherIsAsleep,
}

impl Runtime {
    /// Does a bounded amount of pending work, and says whether anything moved.
    pub fn progress(&self) -> bool {
        let seen = self.activity.load(Relaxed);
        matches!(self.step(seen, Effort::Full), Step::Changed)
    }

    /// As [`progress`](Self::progress), for a program that tests in a loop. Where ranks outnumber
    /// CPUs, a test that finds nothing lets another rank run.
    pub fn poll(&self) {
        if self.progress() {
            return;
        }
        if self.place.is_crowded_here {
            std::thread::yield_now();
        }
        diagnosis::polled_in_vain(self, self.place.is_crowded_here);
    }

    /// Runs a future over [`Transfer`](super::Transfer)s to its end. `call` and `context` say what
    /// it is, if it hangs.
    #[inline]
    pub fn block_on<F: Future>(&self, call: &'static str, context: u64, future: F) -> F::Output {
        let mut future = pin!(future);
        self.wait_until(call, Awaited::Context(context), || {
            match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(output) => Some(output),
                Poll::Pending => None,
            }
        })
    }

    /// Makes progress until `ready` gives a value. It must not [`enter`](Self::enter) in vain.
    #[inline(always)]
    pub(crate) fn wait_until<T>(
        &self,
        call: &'static str,
        awaited: Awaited<'_>,
        mut ready: impl FnMut() -> Option<T>,
    ) -> T {
        let mut waiting = Waiting { call, awaited, is_traced: false, spin: Spin::Untried };
        loop {
            // Read first, so that a change just after `ready` has looked is not slept through.
            let seen = self.activity.load(Relaxed);
            if let Some(value) = ready() {
                return value;
            }
            self.await_change(seen, &mut waiting);
        }
    }

    #[inline(never)]
    fn await_change(&self, seen: u32, waiting: &mut Waiting<'_>) {
        let timer = self.diagnosis.timing.as_ref().map(|timing| (timing, Instant::now()));
        self.spin_until_change(seen, waiting);
        if let Some((timing, start)) = timer {
            let continues = std::mem::replace(&mut waiting.is_traced, true);
            timing.record(self, waiting.call, start, continues);
        }
    }

    #[inline(always)]
    fn spin_until_change(&self, seen: u32, waiting: &mut Waiting<'_>) {
        let has_changed = if self.place.is_crowded_here {
            self.spin_in_crowd(seen, &mut waiting.spin)
        } else {
            self.spin(seen, SPINS)
        };
        if !has_changed && !self.yield_until_change(seen) {
            self.sleep_until_change(seen, waiting);
        }
    }

    /// Says whether something changed within so many polls.
    #[inline(always)]
    fn spin(&self, seen: u32, polls: u32) -> bool {
        let mut spun = 0;
        while spun < polls {
            match self.step(seen, Effort::Quick) {
                Step::Changed => return true,
                Step::Nothing { spins } => spun += spins,
                Step::OtherIsAsleep => break,
            }
        }
        false
    }

    #[inline(never)]
    fn spin_in_crowd(&self, seen: u32, spin: &mut Spin) -> bool {
        while !self.spin(seen, 1) {
            *spin = match *spin {
                Spin::Untried if self.pace.may_spin() => Spin::Until(Instant::now() + CROWDED_SPIN),
                Spin::Until(end) if Instant::now() < end => continue,
                Spin::Until(_) => {
                    self.pace.spun_in_vain();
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

    /// Says whether something changed before it was time to sleep.
    #[inline(never)]
    fn yield_until_change(&self, seen: u32) -> bool {
        if !self.pace.may_yield() {
            return false;
        }
        let start = Instant::now();
        let mut last = start;
        loop {
            std::thread::yield_now();
            let now = Instant::now();
            let is_worthwhile = self.pace.yielded(now - last);
            match self.step(seen, Effort::Full) {
                Step::Changed => return true,
                Step::OtherIsAsleep => return false,
                _ if !is_worthwhile || now - start > YIELDING => return false,
                _ => last = now,
            }
        }
    }

    /// Whether this thread may hold the lock, and its core, while it watches for a frame.
    #[inline(always)]
    pub(crate) fn may_linger(&self, is_shared: bool) -> bool {
        !is_shared && !self.place.is_crowded_here
    }

    #[inline(always)]
    fn step(&self, seen: u32, effort: Effort) -> Step {
        let mut core = self.look();
        if self.activity.load(Relaxed) != seen {
            return Step::Changed;
        }
        if core.sleep == sleep::State::Armed {
            return Step::OtherIsAsleep;
        }
        let moved = self.survive(core.engine.progress(effort));
        let has_woken = core.engine.has_woken();
        if !moved && !has_woken {
            let may_linger = effort == Effort::Quick && self.may_linger(core.is_shared());
            let spins = if core.is_shared() {
                SHARED_POLL
            } else if may_linger && core.engine.linger() {
                LINGER
            } else {
                1
            };
            return Step::Nothing { spins };
        }
        self.note_activity();
        drop(core);
        if has_woken {
            self.run_woken();
        }
        Step::Changed
    }
}
