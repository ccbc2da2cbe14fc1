//! A stream socket to the launcher.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, FdFlags, fcntl_getfd, fcntl_setfd};
use rustix::net::{self, RecvFlags, SendFlags, SocketType, sockopt};

/// Never raises `SIGPIPE`, and behaves the same whether or not the launcher left it nonblocking.
#[derive(Debug)]
pub(crate) struct Socket(pub(crate) OwnedFd);

impl Socket {
    /// Takes descriptor `number` if it is a connection that this process inherited and nothing in
    /// it has taken yet. Programs that this one starts do not inherit it in turn.
    pub(crate) fn inherited(number: u32) -> Option<Self> {
        let number = RawFd::try_from(number).ok()?;
        // SAFETY: the borrow is only asked questions, which fail harmlessly if it is not open.
        let fd = unsafe { BorrowedFd::borrow_raw(number) };
        // What came through `exec` cannot be close-on-exec, and our end was not made by us.
        let is_inherited = !fcntl_getfd(fd).ok()?.contains(FdFlags::CLOEXEC)
            && sockopt::socket_type(fd).ok()? == SocketType::STREAM
            && net::getsockname(fd).ok()?.address_family() == net::AddressFamily::UNIX;
        if !is_inherited {
            return None;
        }
        fcntl_setfd(fd, FdFlags::CLOEXEC).ok()?;
        // SAFETY: the launcher gave the descriptor to this library, and the flag that was just set
        // keeps it from being taken twice.
        Some(Self(unsafe { OwnedFd::from_raw_fd(number) }))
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
