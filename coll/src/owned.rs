//! A call that owns its description, so that it can outlive the function that made it.

use std::any::Any;
use std::sync::Arc;

use oxmpi_progress::Buffer;

use crate::call::{Blocks, Call, Datatypes, Numbers, Reduction};
use crate::communicator::Communicator;

/// What a nonblocking or persistent call keeps alive: whatever its communicator is a part of.
pub type Owner = Arc<dyn AsRef<Communicator> + Send + Sync>;

/// A call, with all that it refers to but the buffers.
pub(crate) struct OwnedCall {
    /// Borrows from `_store`.
    call: Call<'static>,
    _store: Store,
    owner: Owner,
}

// SAFETY: the call holds addresses, which only unsafe calls follow, and borrows from the store,
// which is `Send` and `Sync`.
unsafe impl Send for OwnedCall {}
// SAFETY: as above.
unsafe impl Sync for OwnedCall {}

impl OwnedCall {
    pub(crate) fn new(owner: Owner, call: Call<'_>) -> Arc<Self> {
        let mut store = Store::default();
        Arc::new(Self { call: store.call(call), _store: store, owner })
    }

    pub(crate) fn comm(&self) -> &Communicator {
        (*self.owner).as_ref()
    }

    pub(crate) fn call(&self) -> Call<'_> {
        self.call
    }
}

/// Values at fixed addresses. What its methods return is `'static` only while it lives.
#[derive(Default)]
struct Store(Vec<Arc<dyn Any + Send + Sync>>);

impl Store {
    fn keep<T: Any + Send + Sync>(&mut self, value: T) -> &'static T {
        let value = Arc::new(value);
        let address = Arc::as_ptr(&value);
        self.0.push(value);
        // SAFETY: the value lives as long as the store, and `OwnedCall` lends the reference for no longer.
        unsafe { &*address }
    }

    fn buffer(&mut self, Buffer { base, count, datatype }: Buffer<'_>) -> Buffer<'static> {
        Buffer { base, count, datatype: self.keep(datatype.clone()) }
    }

    fn optional(&mut self, buffer: Option<Buffer<'_>>) -> Option<Buffer<'static>> {
        buffer.map(|buffer| self.buffer(buffer))
    }

    fn numbers(&mut self, numbers: Numbers<'_>) -> Numbers<'static> {
        let numbers: Vec<_> = (0..numbers.len()).map(|index| numbers.get(index)).collect();
        Numbers::I64(self.keep(numbers).as_slice())
    }

    fn blocks(&mut self, blocks: Blocks<'_>) -> Blocks<'static> {
        Blocks {
            base: blocks.base,
            counts: self.numbers(blocks.counts),
            displacements: self.numbers(blocks.displacements),
            datatypes: match blocks.datatypes {
                Datatypes::Same(datatype) => Datatypes::Same(self.keep(datatype.clone())),
                Datatypes::Each(datatypes) => {
                    Datatypes::Each(self.keep(datatypes.to_vec()).as_slice())
                }
            },
        }
    }

    fn reduction(
        &mut self,
        Reduction { send, recv, datatype, op }: Reduction<'_>,
    ) -> Reduction<'static> {
        let (datatype, op) = self.keep((datatype.clone(), op.clone()));
        Reduction { send, recv, datatype, op }
    }

    fn call(&mut self, call: Call<'_>) -> Call<'static> {
        use Call::*;
        match call {
            Barrier => Barrier,
            Bcast { data, root } => Bcast { data: self.optional(data), root },
            Gather { send, recv, root } => {
                Gather { send: self.optional(send), recv: self.optional(recv), root }
            }
            Gatherv { send, recv, root } => Gatherv {
                send: self.optional(send),
                recv: recv.map(|recv| self.blocks(recv)),
                root,
            },
            Scatter { send, recv, root } => {
                Scatter { send: self.optional(send), recv: self.optional(recv), root }
            }
            Scatterv { send, recv, root } => Scatterv {
                send: send.map(|send| self.blocks(send)),
                recv: self.optional(recv),
                root,
            },
            Allgather { send, recv } => {
                Allgather { send: self.optional(send), recv: self.buffer(recv) }
            }
            Allgatherv { send, recv } => {
                Allgatherv { send: self.optional(send), recv: self.blocks(recv) }
            }
            Alltoall { send, recv } => {
                Alltoall { send: self.optional(send), recv: self.buffer(recv) }
            }
            Alltoallv { send, recv } => {
                Alltoallv { send: send.map(|send| self.blocks(send)), recv: self.blocks(recv) }
            }
            Reduce { data, count, root } => Reduce { data: self.reduction(data), count, root },
            Allreduce { data, count } => Allreduce { data: self.reduction(data), count },
            ReduceScatterBlock { data, count } => {
                ReduceScatterBlock { data: self.reduction(data), count }
            }
            ReduceScatter { data, counts } => {
                ReduceScatter { data: self.reduction(data), counts: self.numbers(counts) }
            }
            Scan { data, count } => Scan { data: self.reduction(data), count },
            Exscan { data, count } => Exscan { data: self.reduction(data), count },
            NeighborAllgather { send, recv } => {
                NeighborAllgather { send: self.buffer(send), recv: self.buffer(recv) }
            }
            NeighborAllgatherv { send, recv } => {
                NeighborAllgatherv { send: self.buffer(send), recv: self.blocks(recv) }
            }
            NeighborAlltoall { send, recv } => {
                NeighborAlltoall { send: self.buffer(send), recv: self.buffer(recv) }
            }
            NeighborAlltoallv { send, recv } => {
                NeighborAlltoallv { send: self.blocks(send), recv: self.blocks(recv) }
            }
        }
    }
}
