//! Sleeping in the kernel, with the lock released.
//!
//! One thread, the *poller*, arms the transports and sleeps on their descriptors. Other waiting
//! threads sleep on a condition variable. Whoever next needs the transports disarms them, and wakes
//! everyone.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use oxmpi_btl::{Armed, Fault};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use smallvec::SmallVec;

use crate::lock::Guard;
use crate::state::{Poller, State};
use crate::waker::WakeQueue;

pub(crate) struct Sleep {
    pub(crate) wake_queue: Arc<WakeQueue>,
    /// Whether several threads may wait at once.
    is_threaded: bool,
    /// How often the transports have been disarmed.
    disarmings: Mutex<u64>,
    disarmed: Condvar,
}

impl Sleep {
    pub(crate) fn new(is_threaded: bool) -> Self {
        let (disarmings, disarmed) = Default::default();
        Self { wake_queue: Arc::default(), is_threaded, disarmings, disarmed }
    }

    /// Takes the armed transports from the poller, and wakes every sleeping thread.
    #[cold]
    pub(crate) fn interrupt(&self, state: &mut State) {
        self.disarm(state);
        state.poller = Poller::Interrupted;
        self.wake_queue.interrupt_sleep();
    }

    fn disarm(&self, state: &mut State) {
        state.engine.disarm();
        self.wake_queue.notifier.disarm();
        if self.is_threaded {
            *self.disarmings.lock().unwrap_or_else(PoisonError::into_inner) += 1;
            self.disarmed.notify_all();
        }
    }

    /// Releases the lock, and sleeps until something may have changed, `control` is readable or
    /// `timeout` has passed.
    pub(crate) fn sleep<'a>(
        &self,
        mut state: Guard<'a, State>,
        relock: impl FnOnce() -> Guard<'a, State>,
        control: Option<BorrowedFd<'_>>,
        timeout: Option<Duration>,
    ) -> Result<(), Fault> {
        if state.poller != Poller::Awake {
            self.wait_for_poller(state);
            return Ok(());
        }
        let eventfd = self.wake_queue.descriptor()?;
        let events: Vec<_> = state.requests.events().map(|(_, event)| event.clone()).collect();
        events.iter().for_each(|event| event.arm());
        let armed = state.engine.arm()?;
        let is_idle = self.wake_queue.notifier.arm() && !state.requests.has_due_event();
        if is_idle && armed != Armed::Ready {
            let limit = if let Armed::IdleFor(limit) = armed { Some(limit) } else { None };
            let timeout = timeout.into_iter().chain(limit).min();
            let transports = state.engine.descriptors().map(|descriptor| {
                // SAFETY: a transport's descriptor never changes, and the engine outlives this call.
                unsafe { BorrowedFd::borrow_raw(descriptor.as_raw_fd()) }
            });
            let all = [eventfd].into_iter().chain(transports).chain(control);
            let mut watched: SmallVec<[_; 8]> = (all
                .chain(events.iter().map(|it| it.descriptor())))
            .map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN))
            .collect();
            state.poller = Poller::Armed;
            drop(state);

            // A signal or a failure only ends this sleep early.
            let _ = poll(&mut watched, timeout.and_then(|it| Timespec::try_from(it).ok()).as_ref());
            if !watched[0].revents().is_empty() {
                let _ = rustix::io::read(eventfd, &mut [0; 8]);
            }
            state = relock();
        }
        events.iter().for_each(|event| event.disarm());
        if std::mem::replace(&mut state.poller, Poller::Awake) != Poller::Interrupted {
            self.disarm(&mut state);
        }
        // Before the events, whose owners may take the lock as they are dropped.
        drop(state);
        Ok(())
    }

    fn wait_for_poller(&self, state: Guard<'_, State>) {
        if state.poller == Poller::Interrupted {
            drop(state);
            return std::thread::yield_now();
        }
        let count = self.disarmings.lock().unwrap_or_else(PoisonError::into_inner);
        let before = *count;
        drop(state);
        drop(self.disarmed.wait_while(count, |count| *count == before));
    }
}
