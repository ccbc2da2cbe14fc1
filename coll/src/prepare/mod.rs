//! Checks a call's arguments, and makes the future that carries it out.

mod check;
mod driver;
mod invocation;
mod moving;
mod reducing;
mod rooted;

use oxmpi_base::Result;
use oxmpi_progress::Buffer;

pub(crate) use self::driver::Driver;
use self::invocation::Invocation;
use self::moving::Layout;
pub(crate) use self::reducing::reduce_local;
use self::rooted::Flow;
use crate::call::Call;
use crate::communicator::Communicator;
use crate::signature::{ElementType, Kind};

/// # Safety
/// As for [`block_on`](crate::block_on), for `'a`.
#[inline(always)]
pub(super) unsafe fn dispatch<'a, D: Driver<'a>>(
    comm: &'a Communicator,
    element: ElementType,
    call: Call<'a>,
    driver: D,
) -> Result<D::Output> {
    // SAFETY: it is given only this call's buffers, for which the caller vouches.
    let invoke = |kind| unsafe { Invocation::new(comm, kind, element, driver) };
    match call {
        Call::Barrier => invoke(Kind::Barrier).barrier(),
        Call::Bcast { data, root } => invoke(Kind::Bcast).bcast(data, root),
        Call::Gather { send, recv, root } => {
            invoke(Kind::Gather).equal_blocks(Flow::ToRoot, send, recv, root)
        }
        Call::Gatherv { send, recv, root } => {
            invoke(Kind::Gatherv).unequal_blocks(Flow::ToRoot, send, recv, root)
        }
        Call::Scatter { send, recv, root } => {
            invoke(Kind::Scatter).equal_blocks(Flow::FromRoot, recv, send, root)
        }
        Call::Scatterv { send, recv, root } => {
            invoke(Kind::Scatterv).unequal_blocks(Flow::FromRoot, recv, send, root)
        }
        Call::Allgather { send, recv } => invoke(Kind::Allgather).allgather(send, recv),
        Call::Allgatherv { send, recv } => invoke(Kind::Allgatherv).allgatherv(send, recv),
        Call::Alltoall { send, recv } => invoke(Kind::Alltoall).alltoall(send, recv),
        Call::Alltoallv { send, recv } => invoke(Kind::Alltoallv).alltoallv(send, recv),
        Call::Reduce { data, count, root } => invoke(Kind::Reduce).reduce(data, count, root),
        Call::Allreduce { data, count } => invoke(Kind::Allreduce).allreduce(data, count),
        Call::ReduceScatterBlock { data, count } => {
            invoke(Kind::ReduceScatterBlock).reduce_scatter_block(data, count)
        }
        Call::ReduceScatter { data, counts } => {
            invoke(Kind::ReduceScatter).reduce_scatter(data, counts)
        }
        Call::Scan { data, count } => invoke(Kind::Scan).scan(data, count),
        Call::Exscan { data, count } => invoke(Kind::Exscan).exscan(data, count),
        Call::NeighborAllgather { send, recv } => {
            invoke(Kind::NeighborAllgather).neighbors(Layout::Repeated(send), Layout::Row(recv))
        }
        Call::NeighborAllgatherv { send, recv } => {
            invoke(Kind::NeighborAllgatherv).neighbors(Layout::Repeated(send), Layout::Blocks(recv))
        }
        Call::NeighborAlltoall { send, recv } => {
            invoke(Kind::NeighborAlltoall).neighbors(Layout::Row(send), Layout::Row(recv))
        }
        Call::NeighborAlltoallv { send, recv } => {
            invoke(Kind::NeighborAlltoallv).neighbors(Layout::Blocks(send), Layout::Blocks(recv))
        }
    }
}

/// # Safety
/// As for [`dispatch`].
pub(super) unsafe fn split<'a, D: Driver<'a>>(
    comm: &'a Communicator,
    send: Buffer<'a>,
    recv: Buffer<'a>,
    driver: D,
) -> Result<D::Output> {
    // SAFETY: the caller's promise.
    unsafe { Invocation::new(comm, Kind::Split, ElementType::UNSTATED, driver) }
        .allgather(Some(send), recv)
}
