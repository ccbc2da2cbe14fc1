//! The kernel's part in sleeping: a socket to be woken through, and a fence that covers others.

use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::{Ordering, fence};
use std::time::Duration;

use oxmpi_btl::{Armed, Fault};
use oxmpi_tuning::shm::Shm;
use rustix::thread::{MembarrierCommand, membarrier};

use crate::failure::failure;

pub(crate) struct Waker {
    socket: UnixDatagram,
    name: Vec<u8>,
    first_sleep: Duration,
    unfenced_sleep: Duration,
    /// Whether other processes' `membarrier` reaches this one.
    pub(crate) is_registered: bool,
    /// Whether this rank has slept since anything last moved.
    pub(crate) has_slept: bool,
    pub(crate) wake_ups_sent: u64,
}

impl Waker {
    pub(crate) fn new(name: &[u8], me: usize, tuning: &Shm) -> Result<Self, Fault> {
        let socket = address(name, me)
            .and_then(|address| UnixDatagram::bind_addr(&address))
            .and_then(|socket| socket.set_nonblocking(true).map(|()| socket))
            .map_err(|cause| failure("bind a Unix socket", cause))?;
        let is_registered = membarrier(MembarrierCommand::RegisterGlobalExpedited).is_ok();
        Ok(Self {
            socket,
            name: name.into(),
            first_sleep: tuning.first_sleep,
            unfenced_sleep: tuning.unfenced_sleep,
            is_registered,
            has_slept: false,
            wake_ups_sent: 0,
        })
    }

    #[cold]
    pub(crate) fn wake(&mut self, rank: usize) -> Result<(), Fault> {
        self.wake_ups_sent += 1;
        let sent = address(&self.name, rank).and_then(|to| {
            match self.socket.send_to_addr(&[0], &to) {
                // Wake-ups that others have yet to read can fill this socket's own buffer.
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                    let fresh = UnixDatagram::unbound()?;
                    fresh.set_nonblocking(true)?;
                    fresh.send_to_addr(&[0], &to)
                }
                sent => sent,
            }
        });
        match sent {
            // It has wake-ups to read already, or it has exited.
            Err(cause)
                if !matches!(
                    cause.kind(),
                    ErrorKind::WouldBlock | ErrorKind::ConnectionRefused
                ) =>
            {
                Err(Fault::new(format!("cannot wake a rank on this node: {cause}")))
            }
            _ => Ok(()),
        }
    }

    /// The sleeper's fence. It says how long a sleep may rely on it.
    ///
    /// A wait's first sleep is short, and does without `membarrier`, which interrupts every other rank.
    pub(crate) fn sleeper_fence(&mut self) -> Armed {
        fence(Ordering::SeqCst);
        if !std::mem::replace(&mut self.has_slept, true) {
            Armed::IdleFor(self.first_sleep)
        } else if membarrier(MembarrierCommand::GlobalExpedited).is_ok() {
            Armed::Idle
        } else {
            Armed::IdleFor(self.unfenced_sleep)
        }
    }

    /// Consumes one wake-up. There is seldom another, which then only ends the next sleep early.
    pub(crate) fn consume(&self) {
        let _ = self.socket.recv(&mut [0]);
    }

    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn address(name: &[u8], rank: usize) -> std::io::Result<SocketAddr> {
    SocketAddr::from_abstract_name([name, b"-", rank.to_string().as_bytes()].concat())
}
