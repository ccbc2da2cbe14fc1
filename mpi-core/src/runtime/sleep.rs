//! Sleeping in the kernel, with the lock released.
//!
//! One thread, the *sentry*, arms the transports and sleeps on their descriptors. Other waiting
//! threads sleep on a condition variable. Whoever next needs the transports disarms them, and wakes
//! everyone.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use oxmpi_btl::{Armed, Fault};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use smallvec::SmallVec;

use super::{Awaited, Core, Runtime, ThreadLevel, Waiting};
use crate::diagnosis::Blocked;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Awake,
    /// The transports are armed, and the sentry sleeps.
    Armed,
    /// Another thread has disarmed them, and the sentry has yet to come back.
    Roused,
}

#[derive(Default)]
pub(super) struct Bed {
    /// Wakes the sentry. It is made when a rank with threads first sleeps.
    alarm: OnceLock<OwnedFd>,
    /// How often the transports have been disarmed.
    disarmings: Mutex<u64>,
    disarmed: Condvar,
}

impl Runtime {
    /// Makes the transports usable, and has every waiting thread look again.
    #[inline]
    pub(super) fn stir(&self, core: &mut Core) {
        self.note_activity();
        if core.sleep == State::Armed {
            self.rouse_sentry(core);
        }
    }

    #[cold]
    fn rouse_sentry(&self, core: &mut Core) {
        self.disarm(core);
        core.sleep = State::Roused;
        if let Some(alarm) = self.bed.alarm.get() {
            // It fails only if the count is full, which wakes the sentry just as well.
            let _ = rustix::io::write(alarm, &1_u64.to_ne_bytes());
        }
    }

    fn disarm(&self, core: &mut Core) {
        core.engine.disarm();
        if self.level == ThreadLevel::Multiple {
            *self.bed.disarmings.lock().unwrap_or_else(PoisonError::into_inner) += 1;
            self.bed.disarmed.notify_all();
        }
    }

    #[cold]
    pub(super) fn sleep_until_change(&self, seen: u32, waiting: &Waiting<'_>) {
        let blocked = Blocked::new(self, seen, waiting);
        while !self.progress() && self.activity.load(Relaxed) == seen {
            let patience = blocked.before_sleep();
            self.sleep(seen, patience);
            if matches!(waiting.awaited, Awaited::Departure) {
                // A transport that is closing has to be asked again after every sleep.
                break;
            }
        }
    }

    /// Sleeps, unless something has changed, until something may have or `patience` runs out.
    fn sleep(&self, seen: u32, patience: Option<Duration>) {
        let mut core = self.look();
        if self.activity.load(Relaxed) != seen || core.engine.has_woken() {
            return;
        }
        match core.sleep {
            State::Awake => {}
            State::Roused => {
                drop(core);
                return std::thread::yield_now();
            }
            State::Armed => {
                let count = self.bed.disarmings.lock().unwrap_or_else(PoisonError::into_inner);
                let before = *count;
                drop(core);
                return drop(self.bed.disarmed.wait_while(count, |count| *count == before));
            }
        }
        let timeout = match self.survive(core.engine.arm()) {
            Armed::Ready => return core.engine.disarm(),
            Armed::Idle => patience,
            Armed::IdleFor(limit) => Some(patience.map_or(limit, |patience| patience.min(limit))),
        };
        let alarm = (self.level == ThreadLevel::Multiple).then(|| self.alarm());
        let control = self.launcher().and_then(|launcher| launcher.channel()).map(AsFd::as_fd);
        let transports = core.engine.descriptors().map(|descriptor| {
            // SAFETY: a transport's descriptor never changes, and the engine outlives this call.
            unsafe { BorrowedFd::borrow_raw(descriptor.as_raw_fd()) }
        });
        let mut watched: SmallVec<[_; 8]> = (transports.chain(alarm).chain(control))
            .map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN))
            .collect();
        core.sleep = State::Armed;
        drop(core);

        // A signal or a failure only ends this sleep early.
        let _ = poll(&mut watched, timeout.and_then(|it| Timespec::try_from(it).ok()).as_ref());

        let mut core = self.look();
        match (std::mem::replace(&mut core.sleep, State::Awake), alarm) {
            (State::Roused, Some(alarm)) => drop(rustix::io::read(alarm, &mut [0; 8])),
            _ => self.disarm(&mut core),
        }
    }

    fn alarm(&self) -> BorrowedFd<'_> {
        let create = || {
            let made = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
            self.survive(made.map_err(|cause| {
                Fault::new(format!(
                    "cannot make an eventfd to sleep on: {cause}; raise `ulimit -n`"
                ))
            }))
        };
        self.bed.alarm.get_or_init(create).as_fd()
    }
}
