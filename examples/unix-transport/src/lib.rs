//! A transport over Unix datagram sockets, for the ranks of one host. It has no unsafe code.
//!
//! Each datagram is the job's secret, its sender's rank, and one frame. Linux neither drops nor
//! reorders these datagrams (see unix(7)).

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use oxmpi::transport::settings::Settings;
use oxmpi::transport::{
    Armed, Busy, Component, Directory, Fault, Identity, Limits, Opened, Rank, RawBytes,
    RawBytesMut, Receiver, Refusal, Taken, Transport,
};
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

const NAME: &str = "unix";
const MAX_FRAME: usize = 16 << 10;
/// The secret and the rank.
const PREFIX: usize = 20;
/// A poll does a bounded amount of work.
const FRAMES_PER_POLL: usize = 64;

/// What a program registers: `oxmpi::transport::register(&Unix)`.
pub struct Unix;

impl Component for Unix {
    fn name(&self) -> &'static str {
        NAME
    }

    fn open(
        &self,
        identity: Identity,
        _: &Settings,
        directory: Arc<dyn Directory>,
    ) -> Result<Opened, Fault> {
        let inbox = socket()?;
        // The kernel picks an abstract name, so no file is left behind.
        net::bind(&inbox, &SocketAddrUnix::new_unnamed()).map_err(fault)?;
        let address = net::getsockname(&inbox).and_then(SocketAddrUnix::try_from).map_err(fault)?;
        let card = address.abstract_name().ok_or_else(|| fault(Errno::ADDRNOTAVAIL))?.to_vec();
        let events = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(fault)?;
        epoll::add(&events, &inbox, EventData::new_u64(0), EventFlags::IN).map_err(fault)?;
        let transport = Sockets {
            identity,
            directory,
            inbox,
            events,
            outboxes: BTreeMap::new(),
            pending: BTreeMap::new(),
            reserved: Vec::new(),
            arrived: vec![0; PREFIX + MAX_FRAME],
        };
        Ok(Opened { transport: Box::new(transport), card })
    }
}

struct Sockets {
    identity: Identity,
    directory: Arc<dyn Directory>,
    inbox: OwnedFd,
    /// Readable when `inbox` is, or when there is room for a pending datagram.
    events: OwnedFd,
    outboxes: BTreeMap<Rank, OwnedFd>,
    /// For each peer, at most one datagram that the kernel had no room for.
    pending: BTreeMap<Rank, Vec<u8>>,
    reserved: Vec<MaybeUninit<u8>>,
    arrived: Vec<u8>,
}

fn fault(cause: Errno) -> Fault {
    Fault::new(format!("a Unix socket failed: {cause}"))
}

fn socket() -> Result<OwnedFd, Fault> {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None).map_err(fault)
}

fn lost(peer: Rank, cause: Errno) -> Fault {
    Fault::lost(peer, format!("cannot send to rank {peer} over a Unix socket: {cause}"))
}

/// Says whether the kernel had room for the datagram.
fn try_send(outbox: &OwnedFd, peer: Rank, datagram: &[u8]) -> Result<bool, Fault> {
    match net::send(outbox, datagram, SendFlags::NOSIGNAL) {
        Ok(_) => Ok(true),
        Err(Errno::AGAIN) => Ok(false),
        Err(cause) => Err(lost(peer, cause)),
    }
}

impl Sockets {
    fn connect(&mut self, peer: Rank) -> Result<(), Fault> {
        if let Entry::Vacant(entry) = self.outboxes.entry(peer) {
            let card = self.directory.card(NAME, peer)?.ok_or_else(|| lost(peer, Errno::NOENT))?;
            let address = SocketAddrUnix::new_abstract_name(&card).map_err(fault)?;
            net::connect(entry.insert(socket()?), &address).map_err(|cause| lost(peer, cause))?;
        }
        Ok(())
    }

    fn send_pending(&mut self) -> Result<bool, Fault> {
        let mut sent = Vec::new();
        for (&peer, datagram) in &self.pending {
            if try_send(&self.outboxes[&peer], peer, datagram)? {
                epoll::delete(&self.events, &self.outboxes[&peer]).map_err(fault)?;
                sent.push(peer);
            }
        }
        self.pending.retain(|peer, _| !sent.contains(peer));
        Ok(!sent.is_empty())
    }
}

impl Transport for Sockets {
    fn name(&self) -> &'static str {
        NAME
    }

    fn limits(&self) -> Limits {
        Limits { max_frame: MAX_FRAME, eager: 64 << 10, put_from: None, poll_is_costly: true }
    }

    fn reaches(&mut self, peer: Rank) -> Result<bool, Fault> {
        let is_here = self.directory.host(peer) == self.directory.host(self.identity.rank);
        Ok(is_here && self.directory.card(NAME, peer)?.is_some())
    }

    fn reserve(&mut self, peer: Rank, len: usize) -> Result<RawBytesMut<'_>, Refusal> {
        if self.pending.contains_key(&peer) {
            return Err(Busy::QueueFull.into());
        }
        self.connect(peer)?;
        self.reserved.resize(len, MaybeUninit::uninit());
        Ok(self.reserved.as_mut_slice().into())
    }

    fn commit(&mut self, peer: Rank) -> Result<Taken, Fault> {
        let mut datagram = [&self.identity.secret[..], &self.identity.rank.to_le_bytes()].concat();
        RawBytes::from(self.reserved.as_slice()).append_to(&mut datagram);
        let outbox = &self.outboxes[&peer];
        if try_send(outbox, peer, &datagram)? {
            return Ok(Taken::Gone);
        }
        epoll::add(&self.events, outbox, EventData::new_u64(0), EventFlags::OUT).map_err(fault)?;
        self.pending.insert(peer, datagram);
        Ok(Taken::Buffered)
    }

    fn poll(&mut self, receiver: &mut dyn Receiver) -> Result<bool, Fault> {
        let mut moved = self.send_pending()?;
        for _ in 0..FRAMES_PER_POLL {
            let len = match net::recv(&self.inbox, &mut self.arrived[..], RecvFlags::empty()) {
                Ok((len, _)) => len,
                Err(Errno::AGAIN) => break,
                Err(cause) => return Err(fault(cause)),
            };
            moved = true;
            // Any process of the host can send to this socket.
            let from_the_job = self.arrived[..len].strip_prefix(&self.identity.secret);
            if let Some((&from, frame)) = from_the_job.and_then(<[u8]>::split_first_chunk) {
                receiver.frame(Rank::from_le_bytes(from), frame);
            }
        }
        Ok(moved)
    }

    fn is_flushed(&self, peer: Rank) -> bool {
        !self.pending.contains_key(&peer)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.events.as_fd())
    }

    /// The descriptor is readable for as long as there is work, so there is nothing to ask for.
    fn arm(&mut self) -> Result<Armed, Fault> {
        Ok(Armed::Idle)
    }

    fn disarm(&mut self) {}

    fn close(&mut self) -> Result<bool, Fault> {
        Ok(self.pending.is_empty())
    }
}
