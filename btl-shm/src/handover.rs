//! How a node's first rank makes the segment, and hands it to the others.
//!
//! It goes over an abstract Unix socket, which needs no file and works under any launcher. Anyone
//! on the node can connect to that, so each end checks the other's user.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use oxmpi_btl::Fault;
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

use crate::failure;
use crate::queue::SENDERS;
use crate::segment::Segment;

/// A node's segment, before its other ranks have it.
pub struct Host {
    memory: OwnedFd,
    listener: UnixListener,
    name: String,
    guests: usize,
}

impl Host {
    /// Makes the segment for a node of this many ranks.
    pub fn new(ranks: usize) -> Result<Self, Fault> {
        if ranks > SENDERS {
            return Err(failure(
                &format!("serve {ranks} ranks"),
                format!("a node can have {SENDERS}"),
            ));
        }
        let memory = memfd_create("oxmpi", MemfdFlags::CLOEXEC)
            .and_then(|memory| ftruncate(&memory, Segment::len(ranks) as u64).map(|()| memory))
            .map_err(|cause| failure("make a memfd", cause))?;
        let name = format!("oxmpi-{:016x}", random()?);
        let listener = SocketAddr::from_abstract_name(&name)
            .and_then(|address| UnixListener::bind_addr(&address))
            .map_err(|cause| failure("listen on a Unix socket", cause))?;
        Ok(Self { memory, listener, name, guests: ranks.saturating_sub(1) })
    }

    /// What the other ranks need in order to [`join`](crate::Shm::join).
    pub fn card(&self) -> Vec<u8> {
        self.name.clone().into_bytes()
    }

    /// Waits until every other rank has the segment.
    pub(crate) fn serve(self) -> Result<OwnedFd, Fault> {
        let mut served = 0;
        while served < self.guests {
            let (guest, _) =
                self.listener.accept().map_err(|cause| failure("accept a rank", cause))?;
            served += usize::from(is_same_user(&guest) && self.give(&guest).is_ok());
        }
        Ok(self.memory)
    }

    fn give(&self, guest: &UnixStream) -> rustix::io::Result<usize> {
        let (mut space, memory) = (space(), [self.memory.as_fd()]);
        let mut rights = SendAncillaryBuffer::new(&mut space);
        rights.push(SendAncillaryMessage::ScmRights(&memory));
        retry_on_intr(|| sendmsg(guest, &[IoSlice::new(&[0])], &mut rights, SendFlags::NOSIGNAL))
    }
}

/// Gets the segment from the host that has this card.
pub(crate) fn fetch(card: &[u8]) -> Result<OwnedFd, Fault> {
    const WHAT: &str = "get the segment from this node's first rank, which must run as the same \
                        user and in the same network namespace";
    let host = SocketAddr::from_abstract_name(card)
        .and_then(|address| UnixStream::connect_addr(&address))
        .map_err(|cause| failure(WHAT, cause))?;
    if !is_same_user(&host) {
        return Err(failure(WHAT, "it is another user's"));
    }
    let mut space = space();
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| {
        recvmsg(&host, &mut [IoSliceMut::new(&mut [0])], &mut rights, RecvFlags::CMSG_CLOEXEC)
    })
    .map_err(|cause| failure(WHAT, cause))?;
    let memory = rights.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    memory.ok_or_else(|| failure(WHAT, "none came, perhaps for want of file descriptors"))
}

pub(crate) fn random() -> Result<u64, Fault> {
    let mut bytes = [0; 8];
    retry_on_intr(|| rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()))
        .map_err(|cause| failure("get random bytes", cause))?;
    Ok(u64::from_ne_bytes(bytes))
}

fn space() -> [MaybeUninit<u8>; rustix::cmsg_space!(ScmRights(1))] {
    [MaybeUninit::uninit(); _]
}

fn is_same_user(peer: &UnixStream) -> bool {
    let mut who = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len = size_of_val(&who) as libc::socklen_t;
    // Through libc, since the process id is 0 for a peer in another PID namespace.
    // SAFETY: the socket is open, and the kernel writes at most `len` bytes to `who`.
    let status = unsafe {
        let socket = std::os::fd::AsRawFd::as_raw_fd(peer);
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut who).cast(),
            &mut len,
        )
    };
    status == 0 && who.uid == rustix::process::geteuid().as_raw()
}
