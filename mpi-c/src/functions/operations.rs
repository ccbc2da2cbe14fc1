//! Reduction operations.

use std::ffi::c_int;

use oxmpi_core::coll;

use super::collectives::{Form, Operands, ReductionArguments};
use crate::abi::*;
use crate::boundary::{Argument, Language, Number, Out, Result, fail, not_in_place};
use crate::objects::op::{self, Function, UserOp};

macro_rules! functions {
    ($($type:ty => $variant:ident),*) => {$(
        impl Argument<Option<$type>> for Function {
            fn accept(raw: Option<$type>, name: &'static str) -> Result<Self> {
                let Some(function) = raw else { fail!(MPI_ERR_ARG, "{name} is a null pointer") };
                Ok(Self::$variant(function))
            }
        }
    )*};
}

functions!(MPI_User_function => Ordinary, MPI_User_function_c => Large);

pub fn op_create(function: Function, commute: c_int, new: Out<MPI_Op>) -> Result {
    new.give(op::insert(UserOp { language: Language::C, commutative: commute != 0, function })?)
}

pub fn op_free(handle: Out<MPI_Op>) -> Result {
    op::remove(handle.get())?;
    handle.give(MPI_OP_NULL)
}

pub fn op_commutative(handle: MPI_Op, commute: Out<c_int>) -> Result {
    commute.give(op::for_datatype(handle, MPI_BYTE, true)?.is_commutative().into())
}

pub fn reduce_local(arguments: ReductionArguments<impl Number>) -> Result {
    not_in_place(arguments.0)?;
    let count = arguments.2.count()?;
    let operands = Operands::new(arguments, || count == 0, &Form::Blocking)?;
    // SAFETY: MPI obliges the caller to give valid buffers.
    Ok(unsafe { coll::reduce_local(operands.data(), count) }?)
}
