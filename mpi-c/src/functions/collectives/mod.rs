//! Collectives. Each body serves the blocking, nonblocking and persistent functions.

mod arguments;

use std::ffi::c_int;

use oxmpi_core::coll::{Call, Root};
use oxmpi_core::{self as raw, Topology};

use arguments::{BlockArguments, BlockBuffer, Role, Types, Width, are_zero, when};
pub use arguments::{Form, Operands, ReductionArguments};

use crate::abi::{MPI_BOR, MPI_BYTE, MPI_Datatype};
use crate::boundary::{Array, Data, Elements, Number, Result};
use crate::objects::comm::Comm;

#[inline(always)]
pub fn barrier(comm: Comm, form: Form) -> Result {
    form.run(&comm, Call::Barrier)
}

#[inline(always)]
pub fn bcast(data: Elements<impl Number>, root: c_int, comm: Comm, form: Form) -> Result {
    let Role { root, .. } = Role::new(root, &comm)?;
    let data = when(root != Root::Beside, || Data::optional(data))?;
    form.run(&comm, Call::Bcast { data: buffer(&data), root })
}

#[inline(always)]
fn buffer(data: &Option<Data>) -> Option<raw::Buffer<'_>> {
    data.as_ref().map(Data::buffer)
}

pub fn gather<N: Number>(
    send: Elements<N>,
    recv: Elements<N>,
    root: c_int,
    comm: Comm,
    form: Form,
) -> Result {
    let Role { root, is_root, takes_part } = Role::new(root, &comm)?;
    let send = when(takes_part, || Data::optional(send))?;
    let recv = when(is_root, || Data::optional(recv))?;
    form.run(&comm, Call::Gather { send: buffer(&send), recv: buffer(&recv), root })
}

pub fn scatter<N: Number>(
    send: Elements<N>,
    recv: Elements<N>,
    root: c_int,
    comm: Comm,
    form: Form,
) -> Result {
    let Role { root, is_root, takes_part } = Role::new(root, &comm)?;
    let send = when(is_root, || Data::optional(send))?;
    let recv = when(takes_part, || Data::optional(recv))?;
    form.run(&comm, Call::Scatter { send: buffer(&send), recv: buffer(&recv), root })
}

pub fn gatherv<N: Width>(
    send: Elements<N>,
    recv: BlockArguments<N, impl Width>,
    root: c_int,
    comm: Comm,
    form: Form,
) -> Result {
    let Role { root, is_root, takes_part } = Role::new(root, &comm)?;
    let send = when(takes_part, || Data::optional(send))?;
    let recv = when(is_root, || BlockBuffer::optional(&recv, comm.peers().size()))?;
    let recv = recv.as_ref().map(BlockBuffer::blocks);
    form.run(&comm, Call::Gatherv { send: buffer(&send), recv, root })
}

pub fn scatterv<N: Width>(
    send: BlockArguments<N, impl Width>,
    recv: Elements<N>,
    root: c_int,
    comm: Comm,
    form: Form,
) -> Result {
    let Role { root, is_root, takes_part } = Role::new(root, &comm)?;
    let send = when(is_root, || BlockBuffer::optional(&send, comm.peers().size()))?;
    let recv = when(takes_part, || Data::optional(recv))?;
    let send = send.as_ref().map(BlockBuffer::blocks);
    form.run(&comm, Call::Scatterv { send, recv: buffer(&recv), root })
}

pub fn allgather<N: Number>(
    send: Elements<N>,
    recv: Elements<N>,
    comm: Comm,
    form: Form,
) -> Result {
    let (send, recv) = (Data::optional(send)?, Data::new(recv)?);
    form.run(&comm, Call::Allgather { send: buffer(&send), recv: recv.buffer() })
}

pub fn allgatherv<N: Width>(
    send: Elements<N>,
    recv: BlockArguments<N, impl Width>,
    comm: Comm,
    form: Form,
) -> Result {
    let (send, recv) = (Data::optional(send)?, BlockBuffer::new(&recv, comm.peers().size())?);
    form.run(&comm, Call::Allgatherv { send: buffer(&send), recv: recv.blocks() })
}

pub fn alltoall<N: Number>(send: Elements<N>, recv: Elements<N>, comm: Comm, form: Form) -> Result {
    let (send, recv) = (Data::optional(send)?, Data::new(recv)?);
    form.run(&comm, Call::Alltoall { send: buffer(&send), recv: recv.buffer() })
}

/// The datatypes of a `w` function.
pub type Each = Array<MPI_Datatype>;

pub fn alltoallv<T: Types>(
    send: BlockArguments<impl Width, impl Width, T>,
    recv: BlockArguments<impl Width, impl Width, T>,
    comm: Comm,
    form: Form,
) -> Result {
    let peers = comm.peers().size();
    let (send, recv) = (BlockBuffer::optional(&send, peers)?, BlockBuffer::new(&recv, peers)?);
    form.run(
        &comm,
        Call::Alltoallv { send: send.as_ref().map(BlockBuffer::blocks), recv: recv.blocks() },
    )
}

pub fn reduce(
    arguments: ReductionArguments<impl Number>,
    root: c_int,
    comm: Comm,
    form: Form,
) -> Result {
    let Role { root, .. } = Role::new(root, &comm)?;
    let (count, data) = match root {
        Root::Beside => {
            (0, Operands::new((arguments.0, arguments.1, 0, MPI_BYTE, MPI_BOR), || true, &form)?)
        }
        _ => (arguments.2.count()?, Operands::new(arguments, || arguments.2.wide() == 0, &form)?),
    };
    form.run(&comm, Call::Reduce { data: data.data(), count, root })
}

/// Defines reductions that take the same arguments on every rank.
macro_rules! reductions {
    ($($(#[$attribute:meta])* $name:ident => $variant:ident,)*) => {$(
        $(#[$attribute])*
        pub fn $name(arguments: ReductionArguments<impl Number>, comm: Comm, form: Form) -> Result {
            let count = arguments.2.count()?;
            let data = Operands::new(arguments, || count == 0, &form)?;
            form.run(&comm, Call::$variant { data: data.data(), count })
        }
    )*};
}

reductions! {
    #[inline(always)]
    allreduce => Allreduce,
    reduce_scatter_block => ReduceScatterBlock,
    scan => Scan,
    exscan => Exscan,
}

pub fn reduce_scatter(
    arguments: ReductionArguments<Array<impl Width>>,
    comm: Comm,
    form: Form,
) -> Result {
    let counts = arguments.2.read(comm.size())?;
    let data = Operands::new(arguments, || are_zero(counts), &form)?;
    form.run(&comm, Call::ReduceScatter { data: data.data(), counts: Width::numbers(counts) })
}

/// The numbers of destinations and of sources. The core refuses a communicator with neither.
pub fn degrees(comm: &raw::Comm) -> (usize, usize) {
    let of = |topology: &Topology| (topology.destinations().len(), topology.sources().len());
    comm.topology().map_or((0, 0), of)
}

/// A rank with no neighbours on one side needs no buffer for them.
fn for_neighbors<N: Number>((base, count, datatype): Elements<N>, degree: usize) -> Result<Data> {
    Data::new((base, if degree == 0 { count.wide().min(0) } else { count.wide() }, datatype))
}

pub fn neighbor_allgather<N: Number>(
    send: Elements<N>,
    recv: Elements<N>,
    comm: Comm,
    form: Form,
) -> Result {
    let (to, from) = degrees(&comm);
    let (send, recv) = (for_neighbors(send, to)?, for_neighbors(recv, from)?);
    form.run(&comm, Call::NeighborAllgather { send: send.buffer(), recv: recv.buffer() })
}

pub fn neighbor_allgatherv<N: Width>(
    send: Elements<N>,
    recv: BlockArguments<N, impl Width>,
    comm: Comm,
    form: Form,
) -> Result {
    let (to, from) = degrees(&comm);
    let (send, recv) = (for_neighbors(send, to)?, BlockBuffer::new(&recv, from)?);
    form.run(&comm, Call::NeighborAllgatherv { send: send.buffer(), recv: recv.blocks() })
}

pub fn neighbor_alltoall<N: Number>(
    send: Elements<N>,
    recv: Elements<N>,
    comm: Comm,
    form: Form,
) -> Result {
    let (to, from) = degrees(&comm);
    let (send, recv) = (for_neighbors(send, to)?, for_neighbors(recv, from)?);
    form.run(&comm, Call::NeighborAlltoall { send: send.buffer(), recv: recv.buffer() })
}

pub fn neighbor_alltoallv<T: Types>(
    send: BlockArguments<impl Width, impl Width, T>,
    recv: BlockArguments<impl Width, impl Width, T>,
    comm: Comm,
    form: Form,
) -> Result {
    let (to, from) = degrees(&comm);
    let (send, recv) = (BlockBuffer::new(&send, to)?, BlockBuffer::new(&recv, from)?);
    form.run(&comm, Call::NeighborAlltoallv { send: send.blocks(), recv: recv.blocks() })
}
