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
use crate::request::Event;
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

/// What a poller sleeps on.
pub(crate) struct Descriptors<'a> {
    /// The wake queue's comes first.
    fixed: SmallVec<[BorrowedFd<'a>; 4]>,
    /// Dropping these may take the lock.
    events: Vec<Arc<dyn Event>>,
    limit: Option<Duration>,
}

impl Sleep {
    pub(crate) fn new(is_threaded: bool) -> Self {
        let (disarmings, disarmed) = Default::default();
        Self { wake_queue: Arc::default(), is_threaded, disarmings, disarmed }
    }

    /// Arms all that can end a wait. `None`, with nothing left armed, if something is due already.
    pub(crate) fn arm(&self, state: &mut State) -> Result<Option<Descriptors<'_>>, Fault> {
        let eventfd = self.wake_queue.descriptor()?;
        state.requests.events().for_each(|(_, event)| event.arm());
        let armed = state.engine.arm()?;
        if !self.wake_queue.notifier.arm()
            || armed == Armed::Ready
            || state.requests.has_due_event()
        {
            self.disarm(state);
            return Ok(None);
        }
        let transports = state.engine.descriptors().map(|descriptor| {
            // SAFETY: a transport's descriptor never changes, and the engine lives as long as `self`.
            unsafe { BorrowedFd::borrow_raw(descriptor.as_raw_fd()) }
        });
        Ok(Some(Descriptors {
            fixed: [eventfd].into_iter().chain(transports).collect(),
            events: state.requests.events().map(|(_, event)| event.clone()).collect(),
            limit: if let Armed::IdleFor(limit) = armed { Some(limit) } else { None },
        }))
    }

    pub(crate) fn disarm(&self, state: &mut State) {
        state.engine.disarm();
        state.requests.events().for_each(|(_, event)| event.disarm());
        self.wake_queue.notifier.disarm();
        if self.is_threaded {
            *self.disarmings.lock().unwrap_or_else(PoisonError::into_inner) += 1;
            self.disarmed.notify_all();
        }
    }

    /// Takes the armed transports from the poller, and wakes every sleeping thread.
    #[cold]
    pub(crate) fn interrupt(&self, state: &mut State) {
        self.disarm(state);
        state.poller = Poller::Interrupted;
        self.wake_queue.interrupt_sleep();
    }

    /// Ends the poller's sleep. Only the poller empties the wake queue's descriptor, and only here,
    /// so that no other sleeper's wake-up is taken.
    pub(crate) fn wake_up(&self, state: &mut State, was_interrupted: bool) {
        if was_interrupted {
            self.wake_queue.consume_interruption();
        }
        if std::mem::replace(&mut state.poller, Poller::Awake) != Poller::Interrupted {
            self.disarm(state);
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
        } else if let Some(descriptors) = self.arm(&mut state)? {
            state.poller = Poller::Armed;
            drop(state);
            let was_interrupted = descriptors.wait([control, None], timeout);
            self.wake_up(&mut relock(), was_interrupted);
        }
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

impl Descriptors<'_> {
    /// Sleeps until one of them, or of `others`, is readable. Says whether the wake queue's is.
    pub(crate) fn wait(
        self,
        others: [Option<BorrowedFd<'_>>; 2],
        timeout: Option<Duration>,
    ) -> bool {
        let events = self.events.iter().map(|event| event.descriptor());
        let mut watched: SmallVec<[_; 8]> =
            (self.fixed.iter().copied().chain(events).chain(others.into_iter().flatten()))
                .map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN))
                .collect();
        let timeout = timeout.into_iter().chain(self.limit).min();
        // A signal or a failure only ends this sleep early.
        let _ = poll(&mut watched, timeout.and_then(|it| Timespec::try_from(it).ok()).as_ref());
        !watched[0].revents().is_empty()
    }
}
