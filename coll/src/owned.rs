//! A call that owns its description, so that it can outlive the function that made it.

use std::any::Any;
use std::sync::Arc;

use oxmpi_datatype::{Datatype, Op};
use oxmpi_progress::Buffer;

use crate::call::{Blocks, Call, Datatypes, Numbers, Reduction};
use crate::communicator::Communicator;

/// What a nonblocking or persistent call keeps alive: whatever its communicator is a part of.
pub type Owner = Arc<dyn AsRef<Communicator> + Send + Sync>;

/// All that a call refers to but its buffers. Moving this moves none of that, and a clone shares it.
#[derive(Clone)]
pub(crate) struct Owned {
    store: Store,
    owner: Owner,
}

impl Owned {
    pub(crate) fn new(owner: Owner) -> Self {
        Self { store: Store::default(), owner }
    }

    /// The communicator, and a copy of `call`.
    ///
    /// # Safety
    /// Neither is used after this, and every later clone of it, has been dropped.
    #[inline(always)]
    pub(crate) unsafe fn keep(&mut self, call: Call<'_>) -> (&'static Communicator, Call<'static>) {
        // SAFETY: the caller's promise, and the owner is behind an `Arc`.
        (unsafe { &*std::ptr::from_ref((*self.owner).as_ref()) }, self.store.call(call))
    }
}

/// Values at fixed addresses. What its methods return is `'static` only while it lives.
#[derive(Clone, Default)]
struct Store(Vec<Arc<dyn Any + Send + Sync>>);

impl Store {
    #[inline(never)]
    fn keep<T: Any + Send + Sync>(&mut self, value: T) -> &'static T {
        let value = Arc::new(value);
        let address = Arc::as_ptr(&value);
        self.0.push(value);
        // SAFETY: the value lives as long as the store, and the caller of `Owned::keep` uses it for no longer.
        unsafe { &*address }
    }

    #[inline(always)]
    fn datatype(&mut self, datatype: &Datatype) -> &'static Datatype {
        datatype.primitive().map_or_else(|| self.keep(datatype.clone()), |it| it.datatype())
    }

    #[inline(always)]
    fn op(&mut self, op: &Op) -> &'static Op {
        Op::PREDEFINED.get(usize::from(op.id()) - 1).unwrap_or_else(|| self.keep(op.clone()))
    }

    fn buffer(&mut self, Buffer { base, count, datatype }: Buffer<'_>) -> Buffer<'static> {
        Buffer { base, count, datatype: self.datatype(datatype) }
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
                Datatypes::Same(datatype) => Datatypes::Same(self.datatype(datatype)),
                Datatypes::Each(datatypes) => {
                    Datatypes::Each(self.keep(datatypes.to_vec()).as_slice())
                }
            },
        }
    }

    #[inline(always)]
    fn reduction(
        &mut self,
        Reduction { send, recv, datatype, op }: Reduction<'_>,
    ) -> Reduction<'static> {
        Reduction { send, recv, datatype: self.datatype(datatype), op: self.op(op) }
    }

    #[inline(always)]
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
