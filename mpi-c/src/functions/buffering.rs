//! Buffers for buffered sends: the process's, and those of communicators and sessions.

use std::ptr;

use oxmpi_core::{self as raw, AttachedBuffer, SendBuffer};

use super::requests;
use crate::abi::*;
use crate::boundary::{Number, Out, Result, fail};
use crate::objects::comm::Comm;
use crate::objects::process;

const _: () = assert!(MPI_BSEND_OVERHEAD as usize >= raw::BSEND_OVERHEAD);

fn of_process() -> Result<&'static AttachedBuffer> {
    Ok(process::running()?.runtime.send_buffer())
}

pub(super) fn attach(place: &AttachedBuffer, base: *mut u8, size: impl Number) -> Result {
    let len = match base.addr() as isize {
        MPI_BUFFER_AUTOMATIC => None,
        _ => Some(size.non_negative(MPI_ERR_ARG, "size")?),
    };
    if base.is_null() && len != Some(0) {
        fail!(MPI_ERR_BUFFER, "the buffer is a null pointer");
    }
    let buffer = SendBuffer { address: base.expose_provenance(), len };
    Ok(place.attach(buffer)?)
}

pub(super) fn detach<N: Number>(
    place: &AttachedBuffer,
    base: Out<*mut u8>,
    size: Out<N>,
) -> Result {
    let none = SendBuffer { address: 0, len: None };
    let buffer = place.detach(&process::running()?.runtime).unwrap_or(none);
    base.set(ptr::with_exposed_provenance_mut(buffer.address));
    size.give(N::or_undefined(buffer.len.unwrap_or(0)))
}

pub(super) fn flush(place: &AttachedBuffer, call: &'static str) -> Result {
    let runtime = &process::running()?.runtime;
    runtime.wait_in(call, place.flush(runtime)).error.map_or(Ok(()), |error| Err(error.into()))
}

pub fn buffer_attach(base: *mut u8, size: impl Number) -> Result {
    attach(of_process()?, base, size)
}

pub fn buffer_detach(base: Out<*mut u8>, size: Out<impl Number>) -> Result {
    detach(of_process()?, base, size)
}

pub fn buffer_flush() -> Result {
    flush(of_process()?, "MPI_Buffer_flush")
}

pub fn buffer_iflush(request: Out<MPI_Request>) -> Result {
    request.give(requests::handle(of_process()?.flush(&process::running()?.runtime)))
}

pub fn comm_attach_buffer(comm: Comm, base: *mut u8, size: impl Number) -> Result {
    attach(comm.send_buffer(), base, size)
}

pub fn comm_detach_buffer(comm: Comm, base: Out<*mut u8>, size: Out<impl Number>) -> Result {
    detach(comm.send_buffer(), base, size)
}

pub fn comm_flush_buffer(comm: Comm) -> Result {
    flush(comm.send_buffer(), "MPI_Comm_flush_buffer")
}

pub fn comm_iflush_buffer(comm: Comm, request: Out<MPI_Request>) -> Result {
    request.give(requests::handle(comm.send_buffer().flush(comm.progress())))
}
