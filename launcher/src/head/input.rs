//! Standard input, on its way to one rank, a piece at a time.

use std::io::{IsTerminal, Stdin};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::io::Errno;

use crate::protocol::{Down, Order};
use crate::sys::poller::Poller;
use crate::sys::stream::CHUNK;

/// How long a job in the background leaves the terminal alone after it was refused a read.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(250);

enum State {
    Wanted,
    Paused(Instant),
    /// A piece is on its way, or the input has ended.
    Sent,
}

pub struct Input {
    stdin: Stdin,
    node: u32,
    state: State,
}

impl Input {
    /// `node` is that of the rank that reads.
    pub fn new(node: Option<u32>) -> Self {
        let state = if node.is_some() { State::Wanted } else { State::Sent };
        Self { stdin: std::io::stdin(), node: node.unwrap_or(0), state }
    }

    /// The rank has taken the last piece.
    pub fn taken(&mut self) {
        self.state = State::Wanted;
    }

    /// Adds itself to `poller`, or gives the time at which it will.
    pub fn watch<'a, T>(&'a self, poller: &mut Poller<'a, T>, token: T) -> Option<Instant> {
        match self.state {
            State::Paused(until) if Instant::now() < until => return Some(until),
            State::Wanted | State::Paused(_) => poller.readable(&self.stdin, token),
            State::Sent => {}
        }
        None
    }

    pub fn read(&mut self) -> Option<Down> {
        let mut bytes = Vec::with_capacity(CHUNK);
        match rustix::io::read(&self.stdin, spare_capacity(&mut bytes)) {
            Err(Errno::AGAIN | Errno::INTR) => None,
            Err(Errno::IO) if self.stdin.is_terminal() => {
                self.state = State::Paused(Instant::now() + BACKGROUND_PAUSE);
                None
            }
            // What cannot be read, as under `nohup`, has ended.
            Ok(_) | Err(_) => {
                self.state = State::Sent;
                Some(Down::To(self.node, Order::Input(bytes.into())))
            }
        }
    }
}
