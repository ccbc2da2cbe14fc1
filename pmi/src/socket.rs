//! A stream socket to the launcher.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, FdFlags, fcntl_getfd, fcntl_setfd};
use rustix::net::{self, RecvFlags, SendFlags, SocketType, sockopt};

use crate::mark;

/// Never raises `SIGPIPE`, and behaves the same whether or not the launcher left it nonblocking.
#[derive(Debug)]
pub(crate) struct Socket(pub(crate) OwnedFd);

impl Socket {
    /// Takes `descriptor` if it is a connection that a launcher made for this process, and
    /// nothing in it has taken yet. Programs that this one starts do not inherit it in turn.
    pub(crate) fn inherited(descriptor: u32) -> Option<Self> {
        let number = RawFd::try_from(descriptor).ok()?;
        // SAFETY: the borrow is only asked questions, which fail harmlessly if it is not open.
        let fd = unsafe { BorrowedFd::borrow_raw(number) };
        let creator = peer_pid(fd)?;
        // What came through `exec` is not close-on-exec. A launcher's socket is one of a pair
        // that neither this process nor a rank has made.
        let is_inherited = !fcntl_getfd(fd).ok()?.contains(FdFlags::CLOEXEC)
            && sockopt::socket_type(fd).ok()? == SocketType::STREAM
            && is_one_of_a_pair(fd)
            && creator != std::process::id()
            && !mark::is_at(creator, descriptor);
        if !is_inherited {
            return None;
        }
        fcntl_setfd(fd, FdFlags::CLOEXEC).ok()?;
        // SAFETY: the launcher gave the descriptor to this library, and the flag that was just set
        // keeps it from being taken twice.
        Some(Self(unsafe { OwnedFd::from_raw_fd(number) }))
    }

    /// The process that made its other end, if this one can name it.
    pub(crate) fn creator(&self) -> Option<u32> {
        peer_pid(self.0.as_fd()).filter(|&process| process != 0)
    }

    pub(crate) fn send_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match net::send(&self.0, bytes, SendFlags::NOSIGNAL) {
                Ok(sent) => bytes = &bytes[sent..],
                Err(Errno::AGAIN) => self.wait(PollFlags::OUT)?,
                Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Waits for at least one byte. The end of the stream is an error.
    pub(crate) fn receive<'a>(&self, room: &'a mut [u8]) -> io::Result<&'a [u8]> {
        loop {
            match self.receive_with(room, RecvFlags::empty())? {
                0 => self.wait(PollFlags::IN)?,
                len => return Ok(&room[..len]),
            }
        }
    }

    /// Takes what has arrived, which may be nothing. The end of the stream is an error.
    pub(crate) fn try_receive<'a>(&self, room: &'a mut [u8]) -> io::Result<&'a [u8]> {
        self.receive_with(room, RecvFlags::DONTWAIT).map(|len| &room[..len])
    }

    fn receive_with(&self, room: &mut [u8], flags: RecvFlags) -> io::Result<usize> {
        match net::recv(&self.0, room, flags) {
            Ok((0, _)) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it has gone")),
            Ok((len, _)) => Ok(len),
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            Err(error) => Err(error.into()),
        }
    }

    fn wait(&self, events: PollFlags) -> io::Result<()> {
        match poll(&mut [PollFd::new(&self.0, events)], None) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn is_one_of_a_pair(fd: BorrowedFd<'_>) -> bool {
    let peer = fd.try_clone_to_owned().and_then(|fd| UnixStream::from(fd).peer_addr());
    peer.is_ok_and(|peer| peer.is_unnamed())
}

/// The process that made the other end, or 0 if it is outside our PID namespace, which rustix
/// cannot represent.
fn peer_pid(fd: BorrowedFd<'_>) -> Option<u32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (room, mut len) = ((&raw mut peer).cast(), size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: `len` is the size of `peer`.
    let status = unsafe {
        libc::getsockopt(fd.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, room, &mut len)
    };
    (status == 0).then_some(peer.pid as u32)
}
