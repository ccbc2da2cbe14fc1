//! Point-to-point messages on a communicator.

mod buffered;
mod express;
mod probe;
mod sendrecv;

use std::fmt;

use oxmpi_btl::Rank;
pub use oxmpi_pml::ANY_TAG;
use oxmpi_pml::{ANY_SOURCE, Id, Label, Outcome, Sink};

pub(super) use buffered::SendBuffers;
pub use buffered::{BSEND_OVERHEAD, SendBuffer};
pub use probe::Message;

use super::request::Origin;
use super::runtime::Awaited;
use super::{Buffer, Comm, Completion, Request, Runtime};
use crate::{Error, ErrorKind, Result};

/// The largest tag.
pub const MAX_TAG: i32 = i32::MAX;

/// The other end of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// This rank of the communicator, or of its remote group.
    Rank(usize),
    /// `MPI_ANY_SOURCE`.
    Any,
    /// `MPI_PROC_NULL`.
    Null,
}

/// Where a message goes, or which one is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// The other end.
    pub peer: Peer,
    /// The tag, which in a receive may be [`ANY_TAG`].
    pub tag: i32,
    /// Names the element type, or is 0. A receive that names another than its message fails with
    /// [`ErrorKind::Type`], and leaves the message to be received.
    pub signature: u64,
}

/// When a send may end. A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// When its data has been taken.
    Standard,
    /// Not before a receive has matched it.
    Synchronous,
    /// At once, by way of the attached buffer.
    Buffered,
}

impl fmt::Display for Peer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rank(rank) => write!(out, "rank {rank}"),
            Self::Any => out.write_str("any rank"),
            Self::Null => out.write_str("the null process"),
        }
    }
}

/// A checked address: a world rank, and a label. `None` stands for the null process.
type Resolved = Option<(Rank, Label)>;

impl Comm {
    /// Checks the address of a send, as a persistent request must when it is made.
    #[inline(always)]
    pub fn destination(&self, to: Address) -> Result<Resolved> {
        match to.peer {
            _ if to.tag < 0 => Err(bad_tag(to.tag)),
            Peer::Any => Err(Error::new(ErrorKind::Rank, "a send cannot go to any rank: name one")),
            _ => self.source(to),
        }
    }

    /// Checks the address of a receive.
    #[inline(always)]
    pub fn source(&self, from: Address) -> Result<Resolved> {
        let Address { peer, tag, signature } = from;
        let rank = match peer {
            _ if tag < ANY_TAG => return Err(bad_tag(tag)),
            Peer::Rank(rank) => self.peers().get(rank).ok_or_else(|| self.bad_rank(rank))?,
            Peer::Any => ANY_SOURCE,
            Peer::Null => return Ok(None),
        };
        Ok(Some((rank, Label { context: self.context(), tag, signature })))
    }

    /// Sends `data`.
    ///
    /// # Safety
    /// The data is readable.
    #[inline(always)]
    pub unsafe fn send(&self, data: Buffer<'_>, to: Address, mode: Mode) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if mode == Mode::Standard && data.run().is_some_and(|run| self.try_send(run, to)) {
                return Ok(());
            }
            self.send_generally(data, to, mode)
        }
    }

    #[inline(never)]
    unsafe fn send_generally(&self, data: Buffer<'_>, to: Address, mode: Mode) -> Result<()> {
        // SAFETY: the caller's promise, and the send ends before this returns.
        if let Some(id) = unsafe { self.start_send(data, to, mode) }? {
            let call = if mode == Mode::Synchronous { "MPI_Ssend" } else { "MPI_Send" };
            self.runtime().conclude_send(call, id);
        }
        Ok(())
    }

    /// Starts a send of `data`.
    ///
    /// # Safety
    /// The data stays readable and unchanged until the send ends.
    #[inline(always)]
    pub unsafe fn isend(&self, data: Buffer<'_>, to: Address, mode: Mode) -> Result<Request> {
        // SAFETY: the caller's promise.
        unsafe {
            if mode == Mode::Standard && data.run().is_some_and(|run| self.try_send(run, to)) {
                return Ok(Request::SENT);
            }
            self.isend_generally(data, to, mode)
        }
    }

    #[inline(never)]
    unsafe fn isend_generally(&self, data: Buffer<'_>, to: Address, mode: Mode) -> Result<Request> {
        // SAFETY: the caller's promise, and the request keeps the datatype.
        match unsafe { self.start_send(data, to, mode) }? {
            None => Ok(Request::SENT),
            Some(id) => self.runtime().enter().request(id, self.origin(to.peer), data.keepsake()),
        }
    }

    /// Receives into `room`.
    ///
    /// # Safety
    /// The room is writable, and nothing else uses it.
    #[inline(always)]
    pub unsafe fn recv(&self, room: Buffer<'_>, from: Address) -> Completion {
        // SAFETY: the caller's promise.
        match room.run().and_then(|run| unsafe { self.try_recv(run, from) }) {
            Some(status) => Completion { status, ..Completion::EMPTY },
            // SAFETY: the caller's promise.
            None => unsafe { self.recv_generally(room, from) },
        }
    }

    /// As [`recv`](Self::recv), for a caller that has tried [`try_recv`](Self::try_recv).
    ///
    /// # Safety
    /// As for `recv`.
    #[inline(never)]
    pub unsafe fn recv_generally(&self, room: Buffer<'_>, from: Address) -> Completion {
        match self.source(from) {
            // SAFETY: the caller's promise.
            Ok(source) => unsafe { self.receive_in("MPI_Recv", room.sink(), from.peer, source) },
            Err(error) => Completion::from_result(self.context(), Err(error)),
        }
    }

    /// Starts a receive into `room`.
    ///
    /// # Safety
    /// The room stays writable, and nothing else uses it, until the receive ends.
    #[inline(always)]
    pub unsafe fn irecv(&self, room: Buffer<'_>, from: Address) -> Result<Request> {
        // SAFETY: the caller's promise, and the request keeps the datatype.
        unsafe {
            match room.run().and_then(|run| self.try_irecv(run, from)) {
                Some(request) => Ok(request),
                None => self.start_receive(room.sink(), from, room.keepsake()),
            }
        }
    }

    /// As [`irecv`](Self::irecv), into any sink, such as a [deferred](Sink::deferred) one.
    ///
    /// # Safety
    /// All that the sink names stays valid until the receive ends.
    pub unsafe fn irecv_into(&self, sink: Sink, from: Address) -> Result<Request> {
        // SAFETY: the caller's promise.
        unsafe { self.start_receive(sink, from, None) }
    }

    /// `None` if the send has ended.
    #[inline(always)]
    unsafe fn start_send(&self, data: Buffer<'_>, to: Address, mode: Mode) -> Result<Option<Id>> {
        let Some((rank, label)) = self.destination(to)? else { return Ok(None) };
        let (runtime, source) = (self.runtime(), data.source());
        let mode = match mode {
            Mode::Standard => oxmpi_pml::Mode::Standard,
            Mode::Synchronous => oxmpi_pml::Mode::Synchronous,
            // SAFETY: the caller's promise.
            Mode::Buffered => return unsafe { self.send_copy(rank, label, source) }.map(|()| None),
        };
        // SAFETY: the caller's promise.
        Ok(runtime.survive(unsafe { runtime.enter().engine.send(rank, label, source, mode) }))
    }

    #[inline(never)]
    unsafe fn start_receive(
        &self,
        sink: Sink,
        from: Address,
        datatype: Option<oxmpi_datatype::Datatype>,
    ) -> Result<Request> {
        let Some((rank, label)) = self.source(from)? else { return Ok(Request::NULL_RECEIVE) };
        let mut core = self.runtime().enter();
        // SAFETY: the caller's promise.
        let id = self.runtime().survive(unsafe { core.engine.receive(rank, label, sink) });
        core.request(id, self.origin(from.peer), datatype)
    }

    #[inline(always)]
    unsafe fn receive_in(
        &self,
        call: &'static str,
        sink: Sink,
        peer: Peer,
        source: Resolved,
    ) -> Completion {
        let Some((rank, label)) = source else { return Completion::NULL };
        let runtime = self.runtime();
        // SAFETY: the caller's promise, and the receive ends before this returns.
        let id = runtime.survive(unsafe { runtime.enter().engine.receive(rank, label, sink) });
        let outcome = runtime.conclude(call, id);
        Completion::of(&outcome, self.sender(peer, outcome.message.peer))
    }

    #[inline(always)]
    fn origin(&self, peer: Peer) -> Origin {
        match peer {
            Peer::Rank(rank) => Origin::Rank(rank),
            _ => Origin::Among(self.peers().clone()),
        }
    }

    /// The rank here of `world_rank`, whose message matched a receive from `asked`.
    #[inline(always)]
    fn sender(&self, asked: Peer, world_rank: Rank) -> Peer {
        match asked {
            Peer::Any => self.peers().rank_of(world_rank).map_or(Peer::Any, Peer::Rank),
            _ => asked,
        }
    }

    #[cold]
    fn bad_rank(&self, rank: usize) -> Error {
        let size = self.peers().size();
        let group = if self.is_inter() { "remote group" } else { "communicator" };
        Error::new(ErrorKind::Rank, format!("there is no rank {rank} in a {group} of {size}"))
    }
}

impl Runtime {
    #[inline(always)]
    fn conclude(&self, call: &'static str, id: Id) -> Outcome {
        self.wait_until(call, Awaited::Operations(&[id]), || self.look().engine.finish(id))
    }

    #[inline(never)]
    fn conclude_send(&self, call: &'static str, id: Id) {
        self.conclude(call, id);
    }
}

#[cold]
fn bad_tag(tag: i32) -> Error {
    Error::new(ErrorKind::Tag, format!("the tag {tag} is not from 0 to {MAX_TAG}"))
}
