//! Starts each kind of call.

use std::ffi::c_int;

use mpi_sys::*;

use super::buffers::{Buffer, Datatype, lens_and_starts, operation};
use super::ffi::{LIBRARY, int, ints, output, peers};
use super::request::{Request, blank_status};
use crate::backend::Started;
use crate::call::{Blocks, Call, Form, Movement, Pattern, Route, Source};
use crate::reduction::{Kind, Reduction};

fn address(pattern: Pattern) -> (c_int, c_int) {
    // SAFETY: these are constants.
    unsafe {
        let source = match pattern.source {
            Source::Rank(rank) => int(rank),
            Source::Any => RSMPI_ANY_SOURCE,
            Source::Null => RSMPI_PROC_NULL,
        };
        (source, pattern.tag.unwrap_or(RSMPI_ANY_TAG))
    }
}

/// The send buffer and the receive buffer.
fn buffers(call: &Call) -> [Buffer; 2] {
    let data = match call {
        Call::Send { data, .. } => [Some(data), None],
        Call::Recv(data, _) | Call::MatchedRecv(data, _) | Call::Cancel(data, _) => {
            [None, Some(data)]
        }
        Call::Broadcast(data, _) | Call::Sendrecv { send: data, recv: None, .. } => {
            [None, Some(data)]
        }
        Call::Sendrecv { send, recv, .. } => [Some(send), recv.as_ref()],
        Call::Probe(_) | Call::Barrier => [None, None],
        Call::Movement(it) => [it.send.as_ref(), it.recv.as_ref()],
        Call::Reduction(it) => {
            let (send, recv) = it.buffers();
            let buffer = |bytes| Buffer::of_bytes(bytes, it.count, Datatype::of(it.scalar));
            return [send.as_deref(), Some(&recv)].map(buffer);
        }
    };
    data.map(Buffer::new)
}

/// Calls the blocking function or the nonblocking one. Persistent collectives came with MPI 4, which
/// Open MPI 4 lacks, and their results are the blocking ones'.
macro_rules! either {
    ($request:ident, $form:ident, $blocking:ident | $nonblocking:ident($($argument:expr),*)) => {
        match $form {
            Form::Nonblocking => $nonblocking($($argument,)* &mut $request.handle),
            Form::Blocking | Form::Persistent => $blocking($($argument),*),
        }
    };
}

/// For a call in place that this library gets wrong, the same call on a copy of the data.
fn out_of_place(call: &Call) -> Option<Call> {
    match call {
        Call::Movement(Movement { kind: Route::Alltoallv(_, blocks), send: None, recv })
            if LIBRARY.starts_with("Open MPI v4.1.") =>
        {
            let kind = Route::Alltoallv(blocks.clone(), blocks.clone());
            Some(Call::Movement(Movement { kind, send: recv.clone(), recv: recv.clone() }))
        }
        Call::Reduction(it @ Reduction { kind: Kind::Reduce(1..) | Kind::Scatter(_), .. })
            if LIBRARY.starts_with("MPICH Version:\t4.0.") =>
        {
            Some(Call::Reduction(Reduction { in_place: false, ..it.clone() }))
        }
        _ => None,
    }
}

pub fn start(comm: MPI_Comm, call: &Call, form: Form) -> Started<Request> {
    let replacement = out_of_place(call);
    let call = replacement.as_ref().unwrap_or(call);
    let [send, recv] = buffers(call);
    let receives = matches!(
        call,
        Call::Recv(..)
            | Call::MatchedRecv(..)
            | Call::Probe(_)
            | Call::Cancel(..)
            | Call::Sendrecv { .. }
    );
    let mut status = blank_status();
    // SAFETY: see the parent module.
    unsafe {
        let mut request =
            Request { handle: RSMPI_REQUEST_NULL, send, recv, arrays: Vec::new(), receives };
        let mut code = begin(comm, call, form, &mut request, &mut status);
        if code == 0 && request.handle != RSMPI_REQUEST_NULL {
            if form != Form::Persistent {
                return Started::Pending(request);
            }
            code = MPI_Start(&mut request.handle) | MPI_Wait(&mut request.handle, &mut status);
            // Open MPI frees a request that has failed.
            if request.handle != RSMPI_REQUEST_NULL {
                MPI_Request_free(&mut request.handle);
            }
        }
        Started::Done(request.outcome(code, &status))
    }
}

fn begin(
    comm: MPI_Comm,
    call: &Call,
    form: Form,
    it: &mut Request,
    status: &mut MPI_Status,
) -> c_int {
    let (send, sends, send_type) = it.send.parts();
    let (recv, recvs, recv_type) = it.recv.parts();
    let (on, request) = (comm, &raw mut it.handle);
    // SAFETY: see the parent module.
    unsafe {
        match *call {
            Call::Send { to, tag, mode, .. } => {
                let to = to.map_or(RSMPI_PROC_NULL, int);
                let mode = mode as usize;
                let starter = match form {
                    Form::Blocking => {
                        let blocking = [MPI_Send, MPI_Ssend, MPI_Bsend][mode];
                        return blocking(send, sends, send_type, to, tag, on);
                    }
                    Form::Nonblocking => [MPI_Isend, MPI_Issend, MPI_Ibsend][mode],
                    Form::Persistent => [MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init][mode],
                };
                starter(send, sends, send_type, to, tag, on, request)
            }
            Call::Recv(_, pattern) => {
                let (from, tag) = address(pattern);
                match form {
                    Form::Blocking => MPI_Recv(recv, recvs, recv_type, from, tag, on, status),
                    Form::Nonblocking => MPI_Irecv(recv, recvs, recv_type, from, tag, on, request),
                    Form::Persistent => {
                        MPI_Recv_init(recv, recvs, recv_type, from, tag, on, request)
                    }
                }
            }
            Call::MatchedRecv(_, pattern) => {
                let (from, tag) = address(pattern);
                let mut message = output(|message| MPI_Mprobe(from, tag, on, message, status));
                MPI_Mrecv(recv, recvs, recv_type, &mut message, status)
            }
            Call::Probe(pattern) => {
                let (from, tag) = address(pattern);
                MPI_Probe(from, tag, on, status)
            }
            Call::Cancel(_, pattern) => {
                let (from, tag) = address(pattern);
                MPI_Irecv(recv, recvs, recv_type, from, tag, on, request) | MPI_Cancel(request)
            }
            Call::Sendrecv { to, from, recv: None, .. } => {
                MPI_Sendrecv_replace(recv, recvs, recv_type, int(to), 0, int(from), 0, on, status)
            }
            Call::Sendrecv { to, from, .. } => {
                let (to, from) = (int(to), int(from));
                MPI_Sendrecv(
                    send, sends, send_type, to, 0, recv, recvs, recv_type, from, 0, on, status,
                )
            }
            Call::Barrier => either!(it, form, MPI_Barrier | MPI_Ibarrier(on)),
            Call::Broadcast(_, root) => {
                either!(it, form, MPI_Bcast | MPI_Ibcast(recv, recvs, recv_type, int(root), on))
            }
            Call::Movement(ref movement) => begin_movement(comm, &movement.kind, form, it),
            Call::Reduction(ref reduction) => begin_reduction(comm, reduction, form, it),
        }
    }
}

impl Request {
    /// The addresses of the blocks' lengths and starts, which stay until the request ends.
    fn keep(&mut self, blocks: &Blocks) -> [*const c_int; 2] {
        let arrays = lens_and_starts(blocks);
        let addresses = [arrays[0].as_ptr(), arrays[1].as_ptr()];
        self.arrays.extend(arrays);
        addresses
    }
}

fn begin_movement(comm: MPI_Comm, route: &Route, form: Form, it: &mut Request) -> c_int {
    let (send, sends, send_type) = it.send.parts();
    let (recv, recvs, recv_type) = it.recv.parts();
    let (send_each, recv_each) = (sends / peers(comm), recvs / peers(comm));
    macro_rules! call {
        ($blocking:ident | $nonblocking:ident, [$($out:expr),*], [$($into:expr),*] $(, $root:expr)?) => {
            // SAFETY: see the parent module.
            unsafe {
                either!(it, form, $blocking | $nonblocking(
                    send, $($out,)* send_type, recv, $($into,)* recv_type, $(int(*$root),)? comm
                ))
            }
        };
    }
    match route {
        Route::Gather(root) => call!(MPI_Gather | MPI_Igather, [sends], [recv_each], root),
        Route::Scatter(root) => call!(MPI_Scatter | MPI_Iscatter, [send_each], [recvs], root),
        Route::Allgather => call!(MPI_Allgather | MPI_Iallgather, [sends], [recv_each]),
        Route::Alltoall => call!(MPI_Alltoall | MPI_Ialltoall, [send_each], [recv_each]),
        Route::Gatherv(root, blocks) => {
            let [lens, starts] = it.keep(blocks);
            call!(MPI_Gatherv | MPI_Igatherv, [sends], [lens, starts], root)
        }
        Route::Scatterv(root, blocks) => {
            let [lens, starts] = it.keep(blocks);
            call!(MPI_Scatterv | MPI_Iscatterv, [lens, starts], [recvs], root)
        }
        Route::Allgatherv(blocks) => {
            let [lens, starts] = it.keep(blocks);
            call!(MPI_Allgatherv | MPI_Iallgatherv, [sends], [lens, starts])
        }
        Route::Alltoallv(sent, received) => {
            let (out, into) = (it.keep(sent), it.keep(received));
            call!(MPI_Alltoallv | MPI_Ialltoallv, [out[0], out[1]], [into[0], into[1]])
        }
    }
}

fn begin_reduction(comm: MPI_Comm, reduction: &Reduction, form: Form, it: &mut Request) -> c_int {
    let ((send, count, datatype), (recv, ..)) = (it.send.parts(), it.recv.parts());
    let op = operation(reduction.op);
    macro_rules! call {
        ($blocking:ident | $nonblocking:ident, $count:expr $(, $root:expr)?) => {
            // SAFETY: see the parent module.
            unsafe {
                either!(it, form, $blocking | $nonblocking(
                    send, recv, $count, datatype, op, $(int(*$root),)? comm
                ))
            }
        };
    }
    match &reduction.kind {
        Kind::Reduce(root) => call!(MPI_Reduce | MPI_Ireduce, count, root),
        Kind::Allreduce => call!(MPI_Allreduce | MPI_Iallreduce, count),
        Kind::ScatterBlock => {
            call!(MPI_Reduce_scatter_block | MPI_Ireduce_scatter_block, int(reduction.results))
        }
        Kind::Scatter(counts) => {
            it.arrays.push(ints(counts.iter().copied()));
            call!(MPI_Reduce_scatter | MPI_Ireduce_scatter, it.arrays[0].as_ptr())
        }
        Kind::Scan => call!(MPI_Scan | MPI_Iscan, count),
        Kind::Exscan { .. } => call!(MPI_Exscan | MPI_Iexscan, count),
    }
}
