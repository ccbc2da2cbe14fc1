//! Reading and writing that never block.

use std::collections::VecDeque;
use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::AsFd;

use rustix::buffer::spare_capacity;
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::Pid;

/// The most that is read at once, which is the capacity of a pipe.
pub const CHUNK: usize = 64 << 10;

/// The other end has gone.
#[derive(Debug)]
pub struct Closed;

/// Makes calls on `fd` return at once. No other program may share its open file.
pub fn never_block(fd: impl AsFd) -> std::io::Result<()> {
    Ok(ioctl_fionbio(fd, true)?)
}

/// What has arrived on `fd`, which may be nothing.
pub fn read(fd: impl AsFd) -> Result<Vec<u8>, Closed> {
    let mut bytes = Vec::with_capacity(CHUNK);
    match rustix::io::read(fd, spare_capacity(&mut bytes)) {
        Ok(1..) | Err(Errno::AGAIN | Errno::INTR) => Ok(bytes),
        Ok(0) | Err(_) => Err(Closed),
    }
}

/// Like [`read`], and also gives the process that wrote the bytes if `socket` has `SO_PASSCRED`.
pub fn receive(socket: impl AsFd) -> Result<(Vec<u8>, Option<Pid>), Closed> {
    let mut bytes = [0; 4096];
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut room);
    let slices = &mut [IoSliceMut::new(&mut bytes)];
    match recvmsg(socket, slices, &mut ancillary, RecvFlags::CMSG_CLOEXEC).map(|it| it.bytes) {
        Ok(len @ 1..) => {
            let sender = ancillary.drain().find_map(|message| match message {
                RecvAncillaryMessage::ScmCredentials(credentials) => Some(credentials.pid),
                _ => None,
            });
            Ok((bytes[..len].to_vec(), sender))
        }
        Err(Errno::AGAIN | Errno::INTR) => Ok((Vec::new(), None)),
        Ok(0) | Err(_) => Err(Closed),
    }
}

/// Bytes that wait for room in a descriptor.
#[derive(Debug, Default)]
pub struct Outbox(VecDeque<u8>);

impl Outbox {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Writes as much as fits. If the reader has gone, it drops everything.
    pub fn flush(&mut self, fd: impl AsFd) -> Result<(), Closed> {
        while !self.is_empty() {
            match rustix::io::write(&fd, self.0.as_slices().0) {
                Ok(written) => drop(self.0.drain(..written)),
                Err(Errno::AGAIN) => break,
                Err(Errno::INTR) => {}
                Err(_) => {
                    self.0.clear();
                    return Err(Closed);
                }
            }
        }
        Ok(())
    }
}
