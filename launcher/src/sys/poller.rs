//! One sleep on many descriptors.

use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// The descriptors to wait for this time, each with a token that says what it is.
pub struct Poller<'a, T> {
    fds: Vec<PollFd<'a>>,
    tokens: Vec<T>,
}

impl<'a, T> Poller<'a, T> {
    pub fn new() -> Self {
        Self { fds: Vec::new(), tokens: Vec::new() }
    }

    pub fn readable(&mut self, fd: &'a impl AsFd, token: T) {
        self.add(fd, PollFlags::IN, token);
    }

    pub fn writable(&mut self, fd: &'a impl AsFd, token: T) {
        self.add(fd, PollFlags::OUT, token);
    }

    /// Waits for the other end to close, whatever there is to read.
    pub fn hung_up(&mut self, fd: &'a impl AsFd, token: T) {
        self.add(fd, PollFlags::RDHUP, token);
    }

    fn add(&mut self, fd: &'a impl AsFd, events: PollFlags, token: T) {
        self.fds.push(PollFd::new(fd, events));
        self.tokens.push(token);
    }

    /// The tokens that are ready, in the order they were added. It may return early with none.
    pub fn wait(mut self, deadline: Option<Instant>) -> Vec<T> {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        // An interruption, or a passing lack of memory, is an early return.
        let _ = poll(&mut self.fds, timeout.as_ref());
        let ready = self.fds.iter().map(|fd| !fd.revents().is_empty());
        self.tokens.into_iter().zip(ready).filter_map(|(token, is)| is.then_some(token)).collect()
    }
}

/// The first of the deadlines that are set.
pub fn earliest(deadlines: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    deadlines.into_iter().flatten().min()
}
