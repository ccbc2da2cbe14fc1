//! Buffers for buffered sends: the process's, and those of communicators.

use std::ptr;

use oxmpi_core::{self as raw, SendBuffer};

use super::requests;
use crate::abi::*;
use crate::boundary::{Number, Out, Result, fail};
use crate::objects::comm::Comm;
use crate::objects::process;

const _: () = assert!(MPI_BSEND_OVERHEAD as usize >= raw::BSEND_OVERHEAD);

/// The place for the buffer of `comm`, or of the process.
fn place(comm: Option<&raw::Comm>) -> Result<&raw::AttachedBuffer> {
    Ok(comm.map_or(process::running()?.runtime.send_buffer(), raw::Comm::send_buffer))
}

fn attach(comm: Option<&raw::Comm>, base: *mut u8, size: impl Number) -> Result {
    let len = match base.addr() as isize {
        MPI_BUFFER_AUTOMATIC => None,
        _ => Some(size.non_negative(MPI_ERR_ARG, "size")?),
    };
    if base.is_null() && len != Some(0) {
        fail!(MPI_ERR_BUFFER, "the buffer is a null pointer");
    }
    let buffer = SendBuffer { address: base.expose_provenance(), len };
    Ok(place(comm)?.attach(buffer)?)
}

fn detach<N: Number>(comm: Option<&raw::Comm>, base: Out<*mut u8>, size: Out<N>) -> Result {
    let none = SendBuffer { address: 0, len: None };
    let buffer = place(comm)?.detach(&process::running()?.runtime).unwrap_or(none);
    base.set(ptr::with_exposed_provenance_mut(buffer.address));
    size.give(N::or_undefined(buffer.len.unwrap_or(0)))
}

fn flush(comm: Option<&raw::Comm>, call: &'static str) -> Result {
    let runtime = &process::running()?.runtime;
    runtime
        .wait_in(call, place(comm)?.flush(runtime))
        .error
        .map_or(Ok(()), |error| Err(error.into()))
}

pub fn buffer_attach(base: *mut u8, size: impl Number) -> Result {
    attach(None, base, size)
}

pub fn buffer_detach(base: Out<*mut u8>, size: Out<impl Number>) -> Result {
    detach(None, base, size)
}

pub fn buffer_flush() -> Result {
    flush(None, "MPI_Buffer_flush")
}

pub fn buffer_iflush(request: Out<MPI_Request>) -> Result {
    request.give(requests::handle(place(None)?.flush(&process::running()?.runtime)))
}

pub fn comm_attach_buffer(comm: Comm, base: *mut u8, size: impl Number) -> Result {
    attach(Some(&comm), base, size)
}

pub fn comm_detach_buffer(comm: Comm, base: Out<*mut u8>, size: Out<impl Number>) -> Result {
    detach(Some(&comm), base, size)
}

pub fn comm_flush_buffer(comm: Comm) -> Result {
    flush(Some(&comm), "MPI_Comm_flush_buffer")
}

pub fn comm_iflush_buffer(comm: Comm, request: Out<MPI_Request>) -> Result {
    request.give(requests::handle(comm.send_buffer().flush(comm.progress())))
}
