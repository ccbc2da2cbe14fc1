//! Turns a collective's buffers into a call that stays within them, or says why it cannot.
//!
//! The blocking, nonblocking and persistent forms share these checks. Each function takes the
//! communicator, the buffers, and then the other arguments of the method of the same name.

use crate::buffer::{Partition, Region};
use crate::op::Reducer;
use crate::raw::coll::{Call, Numbers, Reduction, Role};
use crate::raw::{Buffer, Comm};
use crate::{Error, ErrorKind, Result, Root};

type Plan<'a> = Result<Call<'a>>;

/// This rank's own block, which the root may leave in place.
#[inline]
fn own_block<'a>(role: Role, buffer: &'a Region) -> Result<Option<Buffer<'a>>> {
    let is_used = role.has_block() && !(role.is_root() && buffer.is_in_place());
    is_used.then(|| buffer.whole()).transpose()
}

/// What `describe` makes of `send`, unless that is in place. Intercommunicators have no such form.
#[inline]
fn unless_in_place<T>(
    comm: &Comm,
    send: &Region,
    describe: impl FnOnce() -> Result<T>,
) -> Result<Option<T>> {
    (comm.is_inter() || !send.is_in_place()).then(describe).transpose()
}

#[inline]
fn peers(comm: &Comm) -> usize {
    comm.peers().size()
}

#[inline]
pub(super) fn broadcast<'a>(comm: &Comm, data: &'a Region, root: &Root) -> Plan<'a> {
    let role = Role::of(comm, root.0)?;
    let data = (role != Role::Idle).then(|| data.whole()).transpose()?;
    Ok(Call::Bcast { data, root: root.0 })
}

#[inline]
pub(super) fn gather<'a>(comm: &Comm, send: &'a Region, recv: &'a Region, root: &Root) -> Plan<'a> {
    let role = Role::of(comm, root.0)?;
    let recv = role.is_root().then(|| recv.block(peers(comm))).transpose()?;
    Ok(Call::Gather { send: own_block(role, send)?, recv, root: root.0 })
}

pub(super) fn gatherv<'a>(
    comm: &Comm,
    send: &'a Region,
    recv: &'a Region,
    blocks: &'a Partition,
    root: &Root,
) -> Plan<'a> {
    let role = Role::of(comm, root.0)?;
    let recv = role.is_root().then(|| blocks.write(recv, peers(comm))).transpose()?;
    Ok(Call::Gatherv { send: own_block(role, send)?, recv, root: root.0 })
}

#[inline]
pub(super) fn scatter<'a>(
    comm: &Comm,
    send: &'a Region,
    recv: &'a Region,
    root: &Root,
) -> Plan<'a> {
    let role = Role::of(comm, root.0)?;
    let send = role.is_root().then(|| send.block(peers(comm))).transpose()?;
    Ok(Call::Scatter { send, recv: own_block(role, recv)?, root: root.0 })
}

pub(super) fn scatterv<'a>(
    comm: &Comm,
    send: &'a Region,
    recv: &'a Region,
    blocks: &'a Partition,
    root: &Root,
) -> Plan<'a> {
    let role = Role::of(comm, root.0)?;
    let send = role.is_root().then(|| blocks.read(send, peers(comm))).transpose()?;
    Ok(Call::Scatterv { send, recv: own_block(role, recv)?, root: root.0 })
}

#[inline]
pub(super) fn allgather<'a>(comm: &Comm, send: &'a Region, recv: &'a Region) -> Plan<'a> {
    let (send, recv) = (unless_in_place(comm, send, || send.whole())?, recv.block(peers(comm))?);
    Ok(Call::Allgather { send, recv })
}

pub(super) fn allgatherv<'a>(
    comm: &Comm,
    send: &'a Region,
    recv: &'a Region,
    blocks: &'a Partition,
) -> Plan<'a> {
    let send = unless_in_place(comm, send, || send.whole())?;
    Ok(Call::Allgatherv { send, recv: blocks.write(recv, peers(comm))? })
}

#[inline]
pub(super) fn alltoall<'a>(comm: &Comm, send: &'a Region, recv: &'a Region) -> Plan<'a> {
    let send = unless_in_place(comm, send, || send.block(peers(comm)))?;
    let recv = recv.block(peers(comm))?;
    Ok(Call::Alltoall { send, recv })
}

pub(super) fn alltoallv<'a>(
    comm: &Comm,
    send: &'a Region,
    recv: &'a Region,
    send_blocks: &'a Partition,
    recv_blocks: &'a Partition,
) -> Plan<'a> {
    let send = unless_in_place(comm, send, || send_blocks.read(send, peers(comm)))?;
    Ok(Call::Alltoallv { send, recv: recv_blocks.write(recv, peers(comm))? })
}

#[inline]
fn reduction<'a>(send: Option<Buffer>, recv: Option<Buffer>, op: &'a Reducer) -> Reduction<'a> {
    Reduction {
        send: send.map(|send| send.base.cast_const()),
        recv: recv.map_or(std::ptr::null_mut(), |recv| recv.base),
        datatype: op.datatype,
        op: &op.op,
    }
}

#[inline]
fn check_len(which: &'static str, buffer: Buffer, needed: usize) -> Result<()> {
    if buffer.count == needed { Ok(()) } else { Err(wrong_len(which, buffer.count, needed)) }
}

#[cold]
fn wrong_len(which: &str, len: usize, needed: usize) -> Error {
    let message =
        format!("the {which} buffer has {len} elements, but this reduction needs {needed}");
    Error::new(ErrorKind::Count, message)
}

/// A reduction that gives each rank as many results as it has terms, and how many that is.
#[inline]
fn elementwise<'a>(
    comm: &Comm,
    send: &Region,
    recv: &Region,
    op: &'a Reducer,
) -> Result<(Reduction<'a>, usize)> {
    let (send, recv) = (unless_in_place(comm, send, || send.contiguous())?, recv.contiguous()?);
    check_len("receive", recv, send.unwrap_or(recv).count)?;
    Ok((reduction(send, Some(recv), op), recv.count * op.scale))
}

#[inline]
pub(super) fn allreduce<'a>(
    comm: &Comm,
    send: &Region,
    recv: &Region,
    op: &'a Reducer,
) -> Plan<'a> {
    elementwise(comm, send, recv, op).map(|(data, count)| Call::Allreduce { data, count })
}

#[inline]
pub(super) fn scan<'a>(comm: &Comm, send: &Region, recv: &Region, op: &'a Reducer) -> Plan<'a> {
    elementwise(comm, send, recv, op).map(|(data, count)| Call::Scan { data, count })
}

#[inline]
pub(super) fn exscan<'a>(comm: &Comm, send: &Region, recv: &Region, op: &'a Reducer) -> Plan<'a> {
    elementwise(comm, send, recv, op).map(|(data, count)| Call::Exscan { data, count })
}

#[inline]
pub(super) fn reduce<'a>(
    comm: &Comm,
    send: &Region,
    recv: &Region,
    op: &'a Reducer,
    root: &Root,
) -> Plan<'a> {
    let role = Role::of(comm, root.0)?;
    let send = own_block(role, send)?.map(|_| send.contiguous()).transpose()?;
    let recv = role.is_root().then(|| recv.contiguous()).transpose()?;
    let count = send.or(recv).map_or(0, |buffer| buffer.count);
    recv.map_or(Ok(()), |recv| check_len("receive", recv, count))?;
    Ok(Call::Reduce { data: reduction(send, recv, op), count: count * op.scale, root: root.0 })
}

pub(super) fn reduce_scatter_block<'a>(
    comm: &Comm,
    send: &Region,
    recv: &Region,
    op: &'a Reducer,
) -> Plan<'a> {
    let (terms, results) = (unless_in_place(comm, send, || send.contiguous())?, recv.contiguous()?);
    let count = if terms.is_some() { results.count } else { recv.block(comm.size())?.count };
    terms.map_or(Ok(()), |terms| check_len("send", terms, count.saturating_mul(comm.size())))?;
    let data = reduction(terms, Some(results), op);
    Ok(Call::ReduceScatterBlock { data, count: count * op.scale })
}

/// The operation of a `reduce_scatter`, with each rank's count in elements and in its own items.
pub(super) struct Shares {
    op: Reducer,
    elements: Vec<usize>,
    items: Vec<usize>,
}

impl Shares {
    pub(super) fn new(elements: &[usize], op: Reducer) -> Self {
        let items = elements.iter().map(|count| count.saturating_mul(op.scale)).collect();
        Self { op, elements: elements.to_vec(), items }
    }
}

pub(super) fn reduce_scatter<'a>(
    comm: &Comm,
    send: &Region,
    recv: &Region,
    Shares { op, elements, items }: &'a Shares,
) -> Plan<'a> {
    if elements.len() != comm.size() {
        let (counts, size) = (elements.len(), comm.size());
        let message = format!("there are {counts} counts for {size} ranks: each needs one");
        return Err(Error::new(ErrorKind::Count, message));
    }
    let (send, recv) = (unless_in_place(comm, send, || send.contiguous())?, recv.contiguous()?);
    let total = elements.iter().fold(0, |total, &count| count.saturating_add(total));
    send.map_or(Ok(()), |send| check_len("send", send, total))?;
    check_len("receive", recv, if send.is_some() { elements[comm.rank()] } else { total })?;
    Ok(Call::ReduceScatter { data: reduction(send, Some(recv), op), counts: Numbers::Usize(items) })
}

/// How many neighbours this rank sends to, and how many it receives from.
fn degrees(comm: &Comm) -> Result<(usize, usize)> {
    let topology = comm.topology().ok_or_else(|| {
        let message = "a neighbourhood collective needs a communicator with a grid or a graph";
        Error::new(ErrorKind::Topology, message)
    })?;
    Ok((topology.destinations().len(), topology.sources().len()))
}

pub(super) fn neighbor_allgather<'a>(comm: &Comm, send: &'a Region, recv: &'a Region) -> Plan<'a> {
    let (_, sources) = degrees(comm)?;
    Ok(Call::NeighborAllgather { send: send.whole()?, recv: recv.block(sources)? })
}

pub(super) fn neighbor_allgatherv<'a>(
    comm: &Comm,
    send: &'a Region,
    recv: &'a Region,
    blocks: &'a Partition,
) -> Plan<'a> {
    let (_, sources) = degrees(comm)?;
    Ok(Call::NeighborAllgatherv { send: send.whole()?, recv: blocks.write(recv, sources)? })
}

pub(super) fn neighbor_alltoall<'a>(comm: &Comm, send: &'a Region, recv: &'a Region) -> Plan<'a> {
    let (destinations, sources) = degrees(comm)?;
    Ok(Call::NeighborAlltoall { send: send.block(destinations)?, recv: recv.block(sources)? })
}

pub(super) fn neighbor_alltoallv<'a>(
    comm: &Comm,
    send: &'a Region,
    recv: &'a Region,
    send_blocks: &'a Partition,
    recv_blocks: &'a Partition,
) -> Plan<'a> {
    let (destinations, sources) = degrees(comm)?;
    let (send, recv) = (send_blocks.read(send, destinations)?, recv_blocks.write(recv, sources)?);
    Ok(Call::NeighborAlltoallv { send, recv })
}
