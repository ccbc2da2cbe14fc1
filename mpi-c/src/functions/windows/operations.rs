//! Puts, gets and accumulates (MPI 4.1, section 12.3).
//!
//! Each `unsafe` block here hands the caller's buffers to the core. MPI obliges the caller to keep them
//! valid, and to leave them alone, until the operation completes.

use std::ffi::c_int;

use oxmpi_core::Request;
use oxmpi_datatype::Op;
use oxmpi_osc::{Operation, Remote};

use super::synchronization::peer;
use crate::abi::*;
use crate::boundary::{Data, Elements, Number, Out, Result, datatype_for, dense_bytes};
use crate::functions::requests;
use crate::objects::window::Window;
use crate::objects::{datatype, op};

/// A rank, a displacement, a count and a datatype.
type Target<N> = (c_int, MPI_Aint, N, MPI_Datatype);
type Started = Out<MPI_Request>;

/// The origin's bytes, if both sides are the same array of a predefined type that has no gaps.
#[inline(always)]
fn dense<N: Number>(
    origin: Elements<N>,
    (.., count, datatype): Target<N>,
) -> Option<(*mut u8, usize)> {
    dense_bytes(origin).filter(|_| origin.2 == datatype && origin.1.wide() == count.wide())
}

/// Checks the target, and gives the operation that `with_buffers` makes to the core.
#[inline(always)]
fn issue(
    (call, wants_request): (&'static str, bool),
    (rank, displacement, count, datatype): Target<impl Number>,
    window: &Window,
    with_buffers: impl FnOnce(&dyn Fn(Operation<'_>) -> Result<Request>) -> Result<Request>,
) -> Result<Request> {
    let count = count.count()?;
    let Some(rank) = peer(rank)? else { return Ok(Request::SENT) };
    let datatype = datatype_for(datatype, || count == 0)?;
    let remote = Remote { rank, displacement, count, datatype: &datatype };
    with_buffers(&|it| {
        // SAFETY: see the module.
        Ok(window.block_on(call, unsafe { window.issue(it, remote, wants_request) })?)
    })
}

#[inline(never)]
fn start_put<N: Number>(
    form: (&'static str, bool),
    data: Elements<N>,
    to: Target<N>,
    window: &Window,
) -> Result<Request> {
    issue(form, to, window, |issue| issue(Operation::Put(Data::new(data)?.buffer())))
}

#[inline(never)]
fn start_get<N: Number>(
    form: (&'static str, bool),
    room: Elements<N>,
    from: Target<N>,
    window: &Window,
) -> Result<Request> {
    issue(form, from, window, |issue| issue(Operation::Get(Data::new(room)?.buffer())))
}

#[inline(never)]
fn start_accumulate<N: Number>(
    form: (&'static str, bool),
    (data, result): (Elements<N>, Option<Elements<N>>),
    target: Target<N>,
    op: MPI_Op,
    window: &Window,
) -> Result<Request> {
    let op = op::for_datatype(op, target.3, true)?;
    issue(form, target, window, |issue| {
        let data = (op.id() != Op::NO_OP.id()).then(|| Data::new(data)).transpose()?;
        let result = result.map(Data::new).transpose()?;
        let (data, result) = (data.as_ref().map(Data::buffer), result.as_ref().map(Data::buffer));
        issue(Operation::Accumulate { data, result, op: &op })
    })
}

#[inline(always)]
fn try_accumulate<N: Number>(
    data: Elements<N>,
    result: Option<*mut u8>,
    target: Target<N>,
    op: MPI_Op,
    window: &Window,
) -> Option<()> {
    let (bytes, op) = (dense(data, target)?, op::predefined(op)?);
    let (place, primitive) =
        ((target.0 as usize, target.1), datatype::get(data.2).ok()?.primitive()?);
    // SAFETY: see the module.
    unsafe { window.try_accumulate(bytes, result, place, (op, primitive)) }.then_some(())
}

#[inline(always)]
pub fn put<N: Number>(data: Elements<N>, to: Target<N>, window: Window) -> Result {
    // SAFETY: see the module.
    if dense(data, to).is_some_and(|bytes| unsafe { window.try_put(bytes, to.0 as usize, to.1) }) {
        return Ok(());
    }
    start_put(("MPI_Put", false), data, to, &window).map(drop)
}

#[inline(always)]
pub fn get<N: Number>(room: Elements<N>, from: Target<N>, window: Window) -> Result {
    // SAFETY: see the module.
    if dense(room, from).is_some_and(|it| unsafe { window.try_get(it, from.0 as usize, from.1) }) {
        return Ok(());
    }
    start_get(("MPI_Get", false), room, from, &window).map(drop)
}

pub fn accumulate<N: Number>(
    data: Elements<N>,
    to: Target<N>,
    op: MPI_Op,
    window: Window,
) -> Result {
    match try_accumulate(data, None, to, op, &window) {
        Some(()) => Ok(()),
        None => {
            start_accumulate(("MPI_Accumulate", false), (data, None), to, op, &window).map(drop)
        }
    }
}

pub fn get_accumulate<N: Number>(
    data: Elements<N>,
    result: Elements<N>,
    target: Target<N>,
    op: MPI_Op,
    window: Window,
) -> Result {
    start_accumulate(("MPI_Get_accumulate", false), (data, Some(result)), target, op, &window)
        .map(drop)
}

pub fn fetch_and_op(
    data: *mut u8,
    result: *mut u8,
    datatype: MPI_Datatype,
    rank: c_int,
    displacement: MPI_Aint,
    op: MPI_Op,
    window: Window,
) -> Result {
    let (data, target) = ((data, 1, datatype), (rank, displacement, 1, datatype));
    if !result.is_null() && try_accumulate(data, Some(result), target, op, &window).is_some() {
        return Ok(());
    }
    let buffers = (data, Some((result, 1, datatype)));
    start_accumulate(("MPI_Fetch_and_op", false), buffers, target, op, &window).map(drop)
}

pub fn compare_and_swap(
    new: *mut u8,
    expected: *mut u8,
    result: *mut u8,
    datatype: MPI_Datatype,
    rank: c_int,
    displacement: MPI_Aint,
    window: Window,
) -> Result {
    let issued = issue(
        ("MPI_Compare_and_swap", false),
        (rank, displacement, 1, datatype),
        &window,
        |issue| {
            let [new, expected, result] =
                [new, expected, result].map(|it| Data::new((it, 1, datatype)));
            let (new, expected, result) = (new?, expected?, result?);
            issue(Operation::CompareAndSwap {
                new: new.buffer(),
                expected: expected.buffer(),
                result: result.buffer(),
            })
        },
    );
    issued.map(drop)
}

pub fn rput<N: Number>(
    data: Elements<N>,
    to: Target<N>,
    window: Window,
    request: Started,
) -> Result {
    request.give(requests::handle(start_put(("MPI_Rput", true), data, to, &window)?))
}

pub fn rget<N: Number>(
    room: Elements<N>,
    from: Target<N>,
    window: Window,
    request: Started,
) -> Result {
    request.give(requests::handle(start_get(("MPI_Rget", true), room, from, &window)?))
}

pub fn raccumulate<N: Number>(
    data: Elements<N>,
    to: Target<N>,
    op: MPI_Op,
    window: Window,
    request: Started,
) -> Result {
    let started = start_accumulate(("MPI_Raccumulate", true), (data, None), to, op, &window)?;
    request.give(requests::handle(started))
}

pub fn rget_accumulate<N: Number>(
    data: Elements<N>,
    result: Elements<N>,
    target: Target<N>,
    op: MPI_Op,
    window: Window,
    request: Started,
) -> Result {
    let started =
        start_accumulate(("MPI_Rget_accumulate", true), (data, Some(result)), target, op, &window)?;
    request.give(requests::handle(started))
}
