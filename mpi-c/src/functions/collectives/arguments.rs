//! The arguments that only collectives have.

use std::ffi::c_int;
use std::sync::Arc;

use oxmpi_core as raw;
use oxmpi_core::coll::{Blocks, Call, Datatypes, Numbers, Reduction, Root};
use oxmpi_datatype::Datatype;

use crate::abi::*;
use crate::boundary::{
    Array, Number, Out, Result, accept, datatype_for, is_in_place, not_in_place,
};
use crate::functions::requests;
use crate::objects::datatype::{self, Type};
use crate::objects::op;

/// Which of a collective's three functions was called.
pub enum Form {
    Blocking,
    Nonblocking(Out<MPI_Request>),
    Persistent(Out<MPI_Request>),
}

impl Form {
    pub fn nonblocking(request: *mut MPI_Request) -> Result<Self> {
        accept(request, "request").map(Self::Nonblocking)
    }

    pub fn persistent(info: MPI_Info, request: *mut MPI_Request) -> Result<Self> {
        let _hints: raw::Info = accept(info, "info")?;
        accept(request, "request").map(Self::Persistent)
    }

    #[inline(always)]
    pub fn run(self, comm: &Arc<raw::Comm>, call: Call) -> Result {
        // SAFETY: MPI obliges the caller to keep the buffers valid while the collective is active.
        unsafe {
            match self {
                Self::Blocking => Ok(comm.collective(call)?),
                Self::Nonblocking(out) => out.give(requests::handle(comm.start_collective(call)?)),
                Self::Persistent(out) => {
                    out.give(requests::handle(comm.persistent_collective(call)?))
                }
            }
        }
    }
}

/// What a rank does in a collective with a root, which decides the arguments that MPI ignores.
pub struct Role {
    pub root: Root,
    /// Whether it has the buffer with a block for everyone.
    pub is_root: bool,
    /// Whether it has a block of its own.
    pub takes_part: bool,
}

impl Role {
    #[inline(always)]
    pub fn new(root: c_int, comm: &raw::Comm) -> Result<Self> {
        let root = match root {
            MPI_ROOT => Root::Here,
            MPI_PROC_NULL => Root::Beside,
            rank => Root::Rank(rank.non_negative(MPI_ERR_ROOT, "root")?),
        };
        let role = raw::coll::Role::of(comm, root)?;
        Ok(Self { root, is_root: role.is_root(), takes_part: role.has_block() })
    }
}

/// Reads an argument only where it is significant.
#[inline(always)]
pub fn when<T>(significant: bool, read: impl FnOnce() -> Result<Option<T>>) -> Result<Option<T>> {
    if significant { read() } else { Ok(None) }
}

/// An element of an array of counts or displacements.
pub trait Width: Number {
    fn numbers(array: &[Self]) -> Numbers<'_>;
}

macro_rules! widths {
    ($($type:ty => $variant:ident),*) => {$(
        impl Width for $type {
            fn numbers(array: &[Self]) -> Numbers<'_> {
                Numbers::$variant(array)
            }
        }
    )*};
}

widths!(i32 => I32, i64 => I64, isize => Isize);

pub fn are_zero(counts: &[impl Width]) -> bool {
    counts.iter().all(|count| count.wide() == 0)
}

/// A buffer of a `v` or `w` function as C gives it: address, counts, displacements and datatypes.
pub type BlockArguments<N, D, T = MPI_Datatype> = (*mut u8, Array<N>, Array<D>, T);

/// The datatype of a `v` function, or the datatypes of a `w` function.
pub trait Types: Copy {
    fn resolve(self, counts: &[impl Width]) -> Result<Resolved>;
}

pub enum Resolved {
    Same(Type),
    Each(Vec<Datatype>),
}

impl Types for MPI_Datatype {
    fn resolve(self, counts: &[impl Width]) -> Result<Resolved> {
        datatype_for(self, || are_zero(counts)).map(Resolved::Same)
    }
}

impl Types for Array<MPI_Datatype> {
    fn resolve(self, counts: &[impl Width]) -> Result<Resolved> {
        // Programs leave the datatypes of empty blocks null, and MPICH lets them.
        let each = counts.iter().zip(self.read(counts.len())?).map(|(count, &handle)| {
            if count.wide() == 0 {
                return Ok(Datatype::BYTE);
            }
            Ok(Datatype::clone(&*datatype::committed(handle)?))
        });
        each.collect::<Result<_>>().map(Resolved::Each)
    }
}

/// A checked [`BlockArguments`].
pub struct BlockBuffer<'a> {
    base: *mut u8,
    counts: Numbers<'a>,
    displacements: Numbers<'a>,
    types: Resolved,
}

impl<'a> BlockBuffer<'a> {
    pub fn new(
        (base, counts, displacements, types): &'a BlockArguments<
            impl Width,
            impl Width,
            impl Types,
        >,
        blocks: usize,
    ) -> Result<Self> {
        let counts = counts.read(blocks)?;
        Ok(Self {
            base: not_in_place(*base)?,
            counts: Width::numbers(counts),
            displacements: Width::numbers(displacements.read(blocks)?),
            types: types.resolve(counts)?,
        })
    }

    /// `None` for `MPI_IN_PLACE`.
    pub fn optional(
        given: &'a BlockArguments<impl Width, impl Width, impl Types>,
        blocks: usize,
    ) -> Result<Option<Self>> {
        when(!is_in_place(given.0), || Self::new(given, blocks).map(Some))
    }

    pub fn blocks(&self) -> Blocks<'_> {
        let datatypes = match &self.types {
            Resolved::Same(datatype) => Datatypes::Same(datatype),
            Resolved::Each(datatypes) => Datatypes::Each(datatypes),
        };
        Blocks {
            base: self.base,
            counts: self.counts,
            displacements: self.displacements,
            datatypes,
        }
    }
}

/// A reduction as C gives it: send and receive buffers, count or counts, datatype and operation.
pub type ReductionArguments<N> = (*mut u8, *mut u8, N, MPI_Datatype, MPI_Op);

/// Checked [`ReductionArguments`].
pub struct Operands {
    send: Option<*const u8>,
    recv: *mut u8,
    datatype: Type,
    op: op::OpRef,
}

/// In place of an unusable datatype of no elements, one that `op` applies to.
#[cold]
fn stand_in(handle: MPI_Datatype, op: MPI_Op, is_empty: bool) -> Result<Type> {
    datatype_for(handle, || is_empty)?;
    datatype::get(if op == MPI_MINLOC || op == MPI_MAXLOC { MPI_2INT } else { MPI_INT })
}

impl Operands {
    #[inline(always)]
    pub fn new<N>(
        (send, recv, _, handle, op): ReductionArguments<N>,
        is_empty: impl FnOnce() -> bool,
        form: &Form,
    ) -> Result<Self> {
        let datatype = datatype::committed(handle).or_else(|_| stand_in(handle, op, is_empty()))?;
        Ok(Self {
            send: (!is_in_place(send)).then_some(send.cast_const()),
            // Where the buffer is significant, the core refuses a null one.
            recv: if is_in_place(recv) { std::ptr::null_mut() } else { recv },
            op: op::for_datatype(op, handle, matches!(form, Form::Blocking))?,
            datatype,
        })
    }

    #[inline(always)]
    pub fn data(&self) -> Reduction<'_> {
        Reduction { send: self.send, recv: self.recv, datatype: &self.datatype, op: &self.op }
    }
}
