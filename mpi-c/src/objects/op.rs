//! Reduction operations.

use std::ffi::c_int;
use std::mem;
use std::ops::Deref;
use std::sync::Arc;

use oxmpi_datatype::{Datatype, Op};

use super::datatype::{DERIVED, TypeObject};
use super::{Table, process};
use crate::abi::*;
use crate::boundary::{Language, Number, Result};

static USER_OPS: Table<MPI_Op, UserOp> = Table::new();

pub struct UserOp {
    pub commutative: bool,
    pub function: Function,
    pub language: Language,
}

#[derive(Clone, Copy)]
pub enum Function {
    Ordinary(MPI_User_function),
    Large(MPI_User_function_c),
}

pub fn insert(op: UserOp) -> Result<MPI_Op> {
    USER_OPS.insert(op)
}

pub fn remove(handle: MPI_Op) -> Result {
    USER_OPS.remove(handle).map(drop)
}

/// An operation, for the length of one call. It fits two registers.
pub enum OpRef {
    Predefined(&'static Op),
    Bound(Box<Op>),
}

impl Deref for OpRef {
    type Target = Op;

    #[inline(always)]
    fn deref(&self) -> &Op {
        match self {
            Self::Predefined(op) => op,
            Self::Bound(op) => op,
        }
    }
}

/// The operation, for reducing elements of `datatype`, whose handle a user's function is passed.
/// `is_blocking` says that the function runs only within the call that is given it.
#[inline(always)]
pub fn for_datatype(handle: MPI_Op, datatype: MPI_Datatype, is_blocking: bool) -> Result<OpRef> {
    match predefined(handle) {
        Some(op) => Ok(OpRef::Predefined(op)),
        None => bind(handle, datatype, is_blocking).map(|op| OpRef::Bound(Box::new(op))),
    }
}

#[inline(always)]
pub fn predefined(handle: MPI_Op) -> Option<&'static Op> {
    macro_rules! predefined {
        ($($handle:ident $op:ident,)*) => {
            $(if handle == $handle {
                return Some(const { &Op::$op });
            })*
        };
    }
    predefined! {
        MPI_SUM SUM, MPI_MAX MAX, MPI_MIN MIN, MPI_PROD PROD,
        MPI_LAND LAND, MPI_BAND BAND, MPI_LOR LOR, MPI_BOR BOR, MPI_LXOR LXOR, MPI_BXOR BXOR,
        MPI_MINLOC MINLOC, MPI_MAXLOC MAXLOC, MPI_REPLACE REPLACE, MPI_NO_OP NO_OP,
    }
    None
}

#[inline(never)]
fn bind(handle: MPI_Op, datatype: MPI_Datatype, is_blocking: bool) -> Result<Op> {
    let UserOp { commutative, function, language } = *USER_OPS.get(handle)?;
    let derived = datatype.payload().and_then(|_| DERIVED.share(datatype).ok());
    Ok(Op::user(commutative, move |left, right, count, element| {
        let unwinding = (!is_blocking).then(|| AbortOnException);
        with_live_handle(datatype, derived.as_ref(), |handle| match function {
            Function::Ordinary(function) => {
                call((function, language), (left, right), count, element, handle)
            }
            Function::Large(function) => {
                call((function, language), (left, right), count, element, handle)
            }
        });
        mem::forget(unwinding);
    }))
}

/// A nonblocking reduction runs inside whichever call makes progress. An exception would leave that
/// call with its own receives still posted.
struct AbortOnException;

impl Drop for AbortOnException {
    fn drop(&mut self) {
        let text = "the operation of a nonblocking or persistent reduction threw an exception, \
                    which has no caller to reach: catch it in the operation (MPI_ERR_OP)";
        process::abort(MPI_ERR_OP, text)
    }
}

/// The program may free a datatype that a nonblocking reduction is using, and its function may still
/// ask about it. The function then gets a temporary handle.
fn with_live_handle(
    handle: MPI_Datatype,
    derived: Option<&Arc<TypeObject>>,
    then: impl FnOnce(MPI_Datatype),
) {
    let freed = derived.filter(|&object| !DERIVED.holds(handle, object));
    let temporary = freed.and_then(|object| DERIVED.insert(object.clone()).ok());
    then(temporary.unwrap_or(handle));
    drop(temporary.map(|temporary| DERIVED.remove(temporary)));
}

/// Calls `function` on pieces whose counts fit an `int`.
fn call<N: Number>(
    (function, language): (UserFunction<N>, Language),
    (left, right): (*const u8, *mut u8),
    count: usize,
    element: &Datatype,
    handle: MPI_Datatype,
) {
    const PIECE: usize = c_int::MAX as usize;
    for first in (0..count).step_by(PIECE) {
        let offset = first as isize * element.extent();
        let (left, right) =
            (left.wrapping_offset(offset).cast_mut(), right.wrapping_offset(offset));
        let mut count = N::or_undefined(PIECE.min(count - first));
        // SAFETY: the program gave this function as an operation, and the core its operands.
        language.lend(handle, |handle| unsafe { function(left, right, &mut count, handle) });
    }
}
