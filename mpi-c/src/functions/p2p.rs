//! Point-to-point messages.
//!
//! Each `unsafe` block here hands the caller's buffers to the core. MPI obliges the caller to
//! keep them valid, and to leave them alone, until the operation completes.

use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use oxmpi_core::{self as raw, Address, Buffer, Message, Mode, Peer, Request};

use super::requests::{self, report};
use super::statuses;
use crate::abi::*;
use crate::boundary::{Data, Elements, Failure, Number, Out, OutStatus, Result, dense_bytes};
use crate::objects::comm::Comm;
use crate::objects::{Table, lock, process};

static MESSAGES: Table<MPI_Message, Mutex<Option<Message>>> = Table::new();

/// A rank and a tag.
pub(super) type Envelope = (c_int, c_int);
type Started = Out<MPI_Request>;

#[inline(always)]
pub(super) fn address((rank, tag): Envelope) -> Result<Address> {
    let peer = match rank {
        0.. => Peer::Rank(rank as usize),
        MPI_ANY_SOURCE => Peer::Any,
        MPI_PROC_NULL => Peer::Null,
        _ => Peer::Rank(rank.non_negative(MPI_ERR_RANK, "the rank")?),
    };
    Ok(Address { peer, tag: translate_tag(tag), signature: 0 })
}

/// Codes pass whatever they have for the buffer of a neighbour that is not there.
#[inline(always)]
pub(super) fn checked(
    (base, count, datatype): Elements<impl Number>,
    (rank, _): Envelope,
) -> Result<Data> {
    Data::new((
        base,
        if rank == MPI_PROC_NULL { count.wide().min(0) } else { count.wide() },
        datatype,
    ))
}

/// The arguments as the core's express path takes them, if they qualify.
#[inline(always)]
fn express(
    data: Elements<impl Number>,
    (rank, tag): Envelope,
) -> Option<((*mut u8, usize), Address)> {
    let (bytes, peer) = (dense_bytes(data)?, Peer::Rank(rank.try_into().ok()?));
    Some((bytes, Address { peer, tag: translate_tag(tag), signature: 0 }))
}

/// Keeps the general form of a call out of line, so that its express path keeps the registers.
#[inline(never)]
fn slow_path(call: impl FnOnce() -> Result) -> Result {
    call()
}

#[inline(always)]
fn try_send(data: Elements<impl Number>, to: Envelope, comm: &Comm, mode: Mode) -> bool {
    let Some((run, to)) = express(data, to).filter(|_| mode == Mode::Standard) else {
        return false;
    };
    // SAFETY: see the module.
    unsafe { comm.try_send(run, to) }
}

#[inline(always)]
pub fn send(data: Elements<impl Number>, to: Envelope, comm: Comm, mode: Mode) -> Result {
    if try_send(data, to, &comm, mode) {
        return Ok(());
    }
    // SAFETY: see the module.
    slow_path(move || Ok(unsafe { comm.send(checked(data, to)?.buffer(), address(to)?, mode) }?))
}

#[inline(always)]
pub fn isend(
    data: Elements<impl Number>,
    to: Envelope,
    comm: Comm,
    request: Started,
    mode: Mode,
) -> Result {
    if let Some((run, to)) = express(data, to).filter(|_| mode == Mode::Standard)
        // SAFETY: see the module.
        && let Some(started) = unsafe { comm.try_isend(run, to) }
    {
        return request.give(requests::handle(started?));
    }
    slow_path(move || {
        // SAFETY: see the module.
        let started = unsafe { comm.isend(checked(data, to)?.buffer(), address(to)?, mode) }?;
        request.give(requests::handle(started))
    })
}

#[inline(always)]
pub fn recv(room: Elements<impl Number>, from: Envelope, comm: Comm, status: OutStatus) -> Result {
    if let Some((run, from)) = express(room, from)
        // SAFETY: see the module.
        && let Some(received) = unsafe { comm.try_recv(run, from) }
    {
        statuses::write(&received, status);
        return Ok(());
    }
    slow_path(move || {
        report(
            // SAFETY: see the module.
            unsafe { comm.recv_slow(checked(room, from)?.buffer(), address(from)?) },
            status,
        )
    })
}

#[inline(always)]
pub fn irecv(room: Elements<impl Number>, from: Envelope, comm: Comm, request: Started) -> Result {
    if let Some((run, from)) = express(room, from)
        // SAFETY: see the module.
        && let Some(started) = unsafe { comm.try_irecv(run, from) }
    {
        return request.give(requests::handle(started));
    }
    slow_path(move || {
        // SAFETY: see the module.
        let started = unsafe { comm.irecv(checked(room, from)?.buffer(), address(from)?) }?;
        request.give(requests::handle(started))
    })
}

pub fn send_init(
    data: Elements<impl Number>,
    to: Envelope,
    comm: Comm,
    request: Started,
    mode: Mode,
) -> Result {
    let (data, to) = (checked(data, to)?, address(to)?);
    comm.destination(to)?;
    // SAFETY: see the module.
    request.give(persist(&comm, &data, move |comm, data| unsafe { comm.isend(data, to, mode) }))
}

pub fn recv_init(
    room: Elements<impl Number>,
    from: Envelope,
    comm: Comm,
    request: Started,
) -> Result {
    let (room, from) = (checked(room, from)?, address(from)?);
    comm.source(from)?;
    // SAFETY: see the module.
    request.give(persist(&comm, &room, move |comm, room| unsafe { comm.irecv(room, from) }))
}

/// A persistent request, which keeps its communicator and datatype.
fn persist(
    comm: &Arc<raw::Comm>,
    data: &Data,
    start: impl Fn(&raw::Comm, Buffer) -> oxmpi_core::Result<Request> + Send + 'static,
) -> MPI_Request {
    let Buffer { base, count, datatype } = data.buffer();
    let (kept, datatype) = (comm.clone(), datatype.clone());
    let start = move || start(&kept, Buffer { base, count, datatype: &datatype });
    // SAFETY: all that the closure holds is `Send` but the address, which any thread may use.
    requests::handle(unsafe { comm.runtime().persistent(start) })
}

#[inline(always)]
pub fn sendrecv<N: Number>(
    data: Elements<N>,
    to: Envelope,
    room: Elements<N>,
    from: Envelope,
    comm: Comm,
    status: OutStatus,
) -> Result {
    let (data, room) = (checked(data, to)?, checked(room, from)?);
    // SAFETY: see the module.
    report(
        unsafe { comm.sendrecv(data.buffer(), address(to)?, room.buffer(), address(from)?) },
        status,
    )
}

pub fn isendrecv<N: Number>(
    data: Elements<N>,
    to: Envelope,
    room: Elements<N>,
    from: Envelope,
    comm: Comm,
    request: Started,
) -> Result {
    let (data, room) = (checked(data, to)?, checked(room, from)?);
    // SAFETY: see the module.
    let started =
        unsafe { comm.isendrecv(data.buffer(), address(to)?, room.buffer(), address(from)?) };
    request.give(requests::handle(started?))
}

pub fn sendrecv_replace(
    data: Elements<impl Number>,
    to: Envelope,
    from: Envelope,
    comm: Comm,
    status: OutStatus,
) -> Result {
    let data = Data::new(data)?;
    // SAFETY: see the module.
    report(unsafe { comm.sendrecv_replace(data.buffer(), address(to)?, address(from)?) }, status)
}

pub fn isendrecv_replace(
    data: Elements<impl Number>,
    to: Envelope,
    from: Envelope,
    comm: Comm,
    request: Started,
) -> Result {
    let data = Data::new(data)?;
    // SAFETY: see the module.
    let started = unsafe { comm.isendrecv_replace(data.buffer(), address(to)?, address(from)?) }?;
    request.give(requests::handle(started))
}

#[inline(always)]
pub fn probe(from: Envelope, comm: Comm, status: OutStatus) -> Result {
    statuses::write(&comm.probe(address(from)?)?, status);
    Ok(())
}

#[inline(always)]
pub fn iprobe(from: Envelope, comm: Comm, flag: Out<c_int>, status: OutStatus) -> Result {
    let (rank, tag) = from;
    // Any other negative rank is past the communicator's end.
    let peer = if rank == MPI_ANY_SOURCE { Peer::Any } else { Peer::Rank(rank as usize) };
    if comm.has_no_message(Address { peer, tag: translate_tag(tag), signature: 0 }) {
        return flag.give(0);
    }
    slow_path(move || {
        let found = comm.iprobe(address(from)?)?.inspect(|found| statuses::write(found, status));
        flag.give(found.is_some().into())
    })
}

pub fn mprobe(from: Envelope, comm: Comm, message: Out<MPI_Message>, status: OutStatus) -> Result {
    message.give(keep(comm.mprobe(address(from)?)?, status)?)
}

pub fn improbe(
    from: Envelope,
    comm: Comm,
    flag: Out<c_int>,
    message: Out<MPI_Message>,
    status: OutStatus,
) -> Result {
    let found = comm.improbe(address(from)?)?;
    flag.set(found.is_some().into());
    message.give(found.map_or(Ok(MPI_MESSAGE_NULL), |found| keep(found, status))?)
}

fn keep(message: Message, status: OutStatus) -> Result<MPI_Message> {
    statuses::write(&message.status(), status);
    match message.status().source {
        Peer::Null => Ok(MPI_MESSAGE_NO_PROC),
        _ => MESSAGES.insert(Mutex::new(Some(message))),
    }
}

/// Takes the message, once the buffer is known to be good. `None` is that of the null process.
fn claim(place: Out<MPI_Message>, room: Elements<impl Number>) -> Result<Option<(Message, Data)>> {
    let handle = place.get();
    process::running()?;
    if handle == MPI_MESSAGE_NO_PROC {
        place.set(MPI_MESSAGE_NULL);
        return Ok(None);
    }
    let entry = MESSAGES.share(handle)?;
    let mut slot = lock(&entry);
    let context = slot.as_ref().ok_or_else(|| Failure::bad_handle(handle))?.context();
    let room = Data::new(room).map_err(|failure| failure.on(context))?;
    MESSAGES.remove(handle)?;
    place.set(MPI_MESSAGE_NULL);
    Ok(slot.take().map(|message| (message, room)))
}

pub fn mrecv(room: Elements<impl Number>, message: Out<MPI_Message>, status: OutStatus) -> Result {
    match claim(message, room)? {
        // SAFETY: see the module.
        Some((message, room)) => report(unsafe { message.recv(room.buffer()) }, status),
        None => report(raw::Completion::NULL, status),
    }
}

pub fn imrecv(room: Elements<impl Number>, message: Out<MPI_Message>, request: Started) -> Result {
    request.give(requests::handle(match claim(message, room)? {
        // SAFETY: see the module.
        Some((message, room)) => unsafe { message.irecv(room.buffer()) }?,
        None => Request::NULL_RECEIVE,
    }))
}
