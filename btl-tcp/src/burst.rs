//! Bursts of short messages to one peer, which share a write.
//!
//! The transport takes the held frames back before it does anything else. If the program goes off to compute
//! instead, a timer wakes a thread that writes them.

use std::io;
use std::mem;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use oxmpi_btl::{Rank, RawBytes, RawBytesMut};
use oxmpi_tuning::tcp::Tcp;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use crate::decoder::Buffer;
use crate::socket::Socket;

/// The sends to one peer that have followed each other with no pause and no poll.
#[derive(Default)]
pub struct Streak {
    peer: Rank,
    count: u32,
    /// How many the streak before had.
    previous: u32,
    /// When the last one ended.
    pub last: Duration,
}

impl Streak {
    /// Counts a send, and says whether it is of a burst.
    pub fn extend(&mut self, peer: Rank, now: Duration, tuning: &Tcp) -> bool {
        if peer != self.peer || now.saturating_sub(self.last) > tuning.burst_gap {
            self.end();
        }
        (self.peer, self.count, self.last) = (peer, self.count.saturating_add(1), now);
        self.count > if self.previous > 2 * tuning.burst_after { 1 } else { tuning.burst_after }
    }

    pub fn end(&mut self) {
        if self.count > 0 {
            self.previous = mem::take(&mut self.count);
        }
    }
}

#[derive(Default)]
struct Held {
    /// Set while the timer runs.
    socket: Option<Socket>,
    bytes: Buffer,
    is_stopping: bool,
}

struct Shared {
    held: Mutex<Held>,
    timer: OwnedFd,
    limit: Duration,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A time of 0 stops it.
    fn set_timer(&self, after: Duration) {
        let it_value = after.try_into().expect("the tuning bounds it");
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once).expect("the time is valid");
    }

    fn write_when_due(&self) {
        oxmpi_btl::ask_for_prompt_wake_ups();
        loop {
            let _ = rustix::io::read(&self.timer, &mut [0; 8]);
            let held = &mut *self.lock();
            let Some(socket) = &held.socket else {
                if held.is_stopping {
                    return;
                }
                continue;
            };
            // After a failure, the transport's own write finds the cause.
            let Ok(written) = socket.write(held.bytes[..].into(), RawBytes::EMPTY) else {
                continue;
            };
            held.bytes.drain(..written);
            if held.bytes.is_empty() {
                held.socket = None;
            } else {
                // The peer is not reading, so there is no hurry.
                self.set_timer(100 * self.limit);
            }
        }
    }
}

/// The frames that are held for one peer, and the thread that sees to it that they are not held for long.
pub struct Burst {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Burst {
    pub fn start(limit: Duration) -> io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        let shared = Arc::new(Shared { held: Mutex::default(), timer, limit });
        let its = shared.clone();
        let thread = oxmpi_btl::spawn_thread("oxmpi-tcp", move || its.write_when_due())?;
        Ok(Self { shared, thread: Some(thread) })
    }

    /// Adds a frame made of `parts`, and gives the bytes that are now held. All are for one socket, until
    /// they are [taken back](Self::take_back).
    pub fn hold(&self, socket: &Socket, parts: [RawBytes<'_>; 3]) -> io::Result<usize> {
        let held = &mut *self.shared.lock();
        if held.socket.is_none() {
            held.socket = Some(socket.duplicate()?);
            self.shared.set_timer(self.shared.limit);
        }
        let start = held.bytes.len();
        held.bytes.resize(
            start + parts.iter().map(|part| part.len()).sum::<usize>(),
            mem::MaybeUninit::uninit(),
        );
        let mut room = RawBytesMut::from(&mut held.bytes[start..]);
        parts.into_iter().for_each(|part| room.put(part));
        Ok(held.bytes.len())
    }

    /// Exchanges what has not been written for the empty `buffer`.
    pub fn take_back(&self, buffer: &mut Buffer) {
        let mut held = self.shared.lock();
        mem::swap(&mut held.bytes, buffer);
        if held.socket.take().is_some() {
            self.shared.set_timer(Duration::ZERO);
        }
    }
}

impl Drop for Burst {
    fn drop(&mut self) {
        *self.shared.lock() = Held { is_stopping: true, ..Held::default() };
        self.shared.set_timer(Duration::from_nanos(1));
        self.thread.take().map(JoinHandle::join);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sends_that_follow_several_others_to_their_peer_at_once_are_of_a_burst() {
        let mut streak = Streak::default();
        let mut send =
            |peer, micros| streak.extend(peer, Duration::from_micros(micros), &Tcp::DEFAULT);
        assert_eq!([10, 11, 12, 13, 14].map(|at| send(1, at)), [false, false, false, true, true]);
        assert_eq!([20, 30, 40, 50].map(|at| send(1, at)), [false; 4]);
        assert_eq!([2, 1, 2, 1].map(|peer| send(peer, 50)), [false; 4]);
    }

    #[test]
    fn after_a_long_streak_the_next_is_a_burst_from_its_second_send() {
        let mut streak = Streak::default();
        let mut sent_at_once = |sends| {
            streak.end();
            (0..sends).filter(|_| !streak.extend(1, Duration::ZERO, &Tcp::DEFAULT)).count()
        };
        assert_eq!([7, 7, 1, 7, 6, 7].map(&mut sent_at_once), [3, 1, 1, 3, 1, 3]);
    }
}
