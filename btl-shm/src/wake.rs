//! The kernel's part in sleeping: a socket to be woken through, and a fence that covers others.

use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::{Ordering, fence};
use std::time::Duration;

use oxmpi_btl::{Armed, Fault};
use rustix::thread::{MembarrierCommand, membarrier};

use crate::failure::failure;

/// The first sleep of a wait is this short, and does without `membarrier`, which interrupts every
/// other rank. A wake-up that it misses, by a few nanoseconds, is that late at worst.
const NAP: Duration = Duration::from_millis(1);
/// Where `membarrier` is denied, it is denied to the wakers too, who then fence for themselves. This
/// limit covers a node on which only some ranks are denied it.
const UNFENCED_SLEEP: Duration = Duration::from_millis(100);

pub(crate) struct Waker {
    socket: UnixDatagram,
    name: Vec<u8>,
    /// Whether other processes' `membarrier` reaches this one.
    pub(crate) is_registered: bool,
    /// Whether this rank has slept since anything last moved.
    pub(crate) has_napped: bool,
    pub(crate) wake_ups_sent: u64,
}

impl Waker {
    pub(crate) fn new(name: &[u8], me: usize) -> Result<Self, Fault> {
        let socket = address(name, me)
            .and_then(|address| UnixDatagram::bind_addr(&address))
            .and_then(|socket| socket.set_nonblocking(true).map(|()| socket))
            .map_err(|cause| failure("bind a Unix socket", cause))?;
        let is_registered = membarrier(MembarrierCommand::RegisterGlobalExpedited).is_ok();
        Ok(Self { socket, name: name.into(), is_registered, has_napped: false, wake_ups_sent: 0 })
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
    pub(crate) fn sleeper_fence(&mut self) -> Armed {
        fence(Ordering::SeqCst);
        if !std::mem::replace(&mut self.has_napped, true) {
            Armed::IdleFor(NAP)
        } else if membarrier(MembarrierCommand::GlobalExpedited).is_ok() {
            Armed::Idle
        } else {
            Armed::IdleFor(UNFENCED_SLEEP)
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
