//! Partitioned communication. MPI obliges the caller to keep each buffer valid while its request is active.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use oxmpi_core::{self as raw, PartitionedReceive, PartitionedSend, Request};

use super::p2p::{Envelope, address, checked};
use super::requests;
use crate::abi::*;
use crate::boundary::{Array, Data, Failure, Number, Out, Result, fail};
use crate::objects::comm::Comm;
use crate::objects::process;

#[derive(Clone)]
enum Side {
    Send(Arc<PartitionedSend>),
    Receive(Arc<PartitionedReceive>),
}

type Shard = RwLock<BTreeMap<u32, Arc<Side>>>;

/// The partitioned requests, by their bits. Only setting up and freeing write, each to one shard.
fn shard(request: Request) -> &'static Shard {
    static SHARDS: [Shard; 64] = [const { RwLock::new(BTreeMap::new()) }; _];
    &SHARDS[request.bits() as usize % SHARDS.len()]
}

/// What a persistent request owns, and so unlists when it is freed.
struct Listing(Arc<Side>, Arc<OnceLock<Request>>);

impl Drop for Listing {
    fn drop(&mut self) {
        let Some(&request) = self.1.get() else { return };
        let mut shard = shard(request).write().unwrap_or_else(PoisonError::into_inner);
        // Another thread may have been given the same bits by now.
        if shard.get(&request.bits()).is_some_and(|it| Arc::ptr_eq(it, &self.0)) {
            shard.remove(&request.bits());
        }
    }
}

fn persist(comm: &raw::Comm, side: Side) -> MPI_Request {
    let (side, place) = (Arc::new(side), Arc::default());
    let listing = Listing(side.clone(), Arc::clone(&place));
    // SAFETY: see the module. A persistent request is started only when its last run has ended.
    let request = unsafe {
        comm.progress().persistent(move || match &*listing.0 {
            Side::Send(send) => Ok(send.start()),
            Side::Receive(receive) => Ok(receive.start()),
        })
    };
    shard(*place.get_or_init(|| request))
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(request.bits(), side);
    requests::handle(request)
}

fn find(handle: MPI_Request) -> Result<Option<Side>> {
    let request = requests::resolve(handle)?;
    Ok(shard(request)
        .read()
        .unwrap_or_else(PoisonError::into_inner)
        .get(&request.bits())
        .map(|it| Side::clone(it)))
}

/// A buffer's address, its partitions, the count of each and the datatype.
type Partitions = (*mut u8, c_int, MPI_Count, MPI_Datatype);

fn whole((base, partitions, count, datatype): Partitions, peer: Envelope) -> Result<(Data, usize)> {
    let total = partitions.non_negative(MPI_ERR_ARG, "partitions")?;
    let Some(count) = count.count()?.checked_mul(total).and_then(|it| MPI_Count::try_from(it).ok())
    else {
        fail!(
            MPI_ERR_COUNT,
            "{partitions} partitions of {count} elements are more than memory can hold"
        );
    };
    Ok((checked((base, count, datatype), peer)?, total))
}

pub fn psend_init(
    data: Partitions,
    to: Envelope,
    comm: Comm,
    _: raw::Info,
    request: Out<MPI_Request>,
) -> Result {
    let (data, partitions) = whole(data, to)?;
    let send = PartitionedSend::new(&comm, data.buffer(), partitions, address(to)?)?;
    request.give(persist(&comm, Side::Send(send)))
}

pub fn precv_init(
    room: Partitions,
    from: Envelope,
    comm: Comm,
    _: raw::Info,
    request: Out<MPI_Request>,
) -> Result {
    let (room, partitions) = whole(room, from)?;
    let receive = PartitionedReceive::new(&comm, room.buffer(), partitions, address(from)?, false)?;
    request.give(persist(&comm, Side::Receive(receive)))
}

fn mark_ready(partitions: impl IntoIterator<Item = c_int>, handle: MPI_Request) -> Result {
    let (process, Some(Side::Send(send))) = (process::running()?, find(handle)?) else {
        return Err(Failure::new(MPI_ERR_REQUEST, "the request is not from MPI_Psend_init"));
    };
    for partition in partitions {
        send.mark_ready(partition.non_negative(MPI_ERR_ARG, "the partition")?)?;
    }
    // Where no other thread can want the lock, they leave sooner from here.
    if process.threading().0 != MPI_THREAD_MULTIPLE {
        process.progress.progress();
    }
    Ok(())
}

pub fn pready(partition: c_int, request: MPI_Request) -> Result {
    mark_ready([partition], request)
}

pub fn pready_range(first: c_int, last: c_int, request: MPI_Request) -> Result {
    mark_ready(first..=last, request)
}

pub fn pready_list(length: c_int, partitions: Array<c_int>, request: MPI_Request) -> Result {
    mark_ready(
        partitions.read(length.non_negative(MPI_ERR_ARG, "length")?)?.iter().copied(),
        request,
    )
}

pub fn parrived(request: MPI_Request, partition: c_int, flag: Out<c_int>) -> Result {
    process::running()?;
    if request == MPI_REQUEST_NULL {
        return flag.give(1);
    }
    let Some(Side::Receive(receive)) = find(request)? else {
        fail!(MPI_ERR_REQUEST, "the request is not from MPI_Precv_init");
    };
    flag.give(receive.has_arrived(partition.non_negative(MPI_ERR_ARG, "the partition")?)?.into())
}
