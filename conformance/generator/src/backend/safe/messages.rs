//! Sends, receives and probes.

use oxmpi::{Any, Communicator, Request, Result, Tag};

use super::buffers::Integers;
use super::forms::{Start, done, in_form, nothing, pending, run_once};
use crate::call::{Form, Mode, Observed, Pattern, Source, Status};
use crate::layout::Data;

fn address(pattern: Pattern) -> (oxmpi::Source, Tag) {
    let source = match pattern.source {
        Source::Rank(rank) => rank.into(),
        Source::Any => Any.into(),
        Source::Null => None.into(),
    };
    (source, pattern.tag.map_or(Any.into(), Tag::from))
}

fn status(source: Option<usize>, tag: i32, elements: usize) -> Status {
    source.map_or(Status::Null { elements }, |source| Status::Message { source, tag, elements })
}

fn received((buffer, got): (impl Integers, oxmpi::Status)) -> Observed {
    let status = match got.is_cancelled() {
        true => Status::Cancelled,
        false => status(got.source(), got.tag(), got.count()),
    };
    Observed::new(buffer.memory(), Some(status))
}

pub fn send<'u>(
    comm: &Communicator<'u>,
    form: Form,
    data: impl Integers,
    to: Option<usize>,
    tag: i32,
    mode: Mode,
) -> Start<'u> {
    match mode {
        Mode::Standard => in_form!(comm, form, send(data; to, tag), nothing),
        Mode::Synchronous => in_form!(comm, form, ssend(data; to, tag), nothing),
        Mode::Buffered => in_form!(comm, form, bsend(data; to, tag), nothing),
    }
}

pub fn recv<'u>(
    comm: &Communicator<'u>,
    form: Form,
    mut buffer: impl Integers,
    pattern: Pattern,
) -> Start<'u> {
    let (from, tag) = address(pattern);
    match form {
        Form::Blocking => {
            done(comm.recv(&mut buffer, from, tag).map(|got| received((buffer, got))))
        }
        Form::Nonblocking => {
            pending(comm.nonblocking().recv(buffer, from, tag).map(|it| it.map(received)))
        }
        Form::Persistent => {
            done(comm.persistent().recv(buffer, from, tag).and_then(run_once).map(received))
        }
    }
}

pub fn matched_recv(
    comm: &Communicator,
    mut buffer: impl Integers,
    pattern: Pattern,
) -> Result<Observed> {
    let (from, tag) = address(pattern);
    let got = comm.mprobe(from, tag)?.recv(&mut buffer)?;
    Ok(received((buffer, got)))
}

pub fn probe(comm: &Communicator, pattern: Pattern) -> Result<Observed> {
    let (from, tag) = address(pattern);
    let found = comm.probe(from, tag)?;
    let status = status(found.source(), found.tag(), found.count::<i32>()?);
    Ok(Observed { status: Some(status), memory: Vec::new() })
}

pub fn cancel<'u>(
    comm: &Communicator<'u>,
    buffer: Vec<i32>,
    pattern: Pattern,
) -> Result<Request<'u, Observed>> {
    let (from, tag) = address(pattern);
    let request = comm.nonblocking().recv(buffer, from, tag)?;
    request.cancel();
    Ok(request.map(received))
}

pub fn sendrecv(
    comm: &Communicator,
    mut data: impl Integers,
    to: usize,
    recv: Option<&Data>,
    from: usize,
) -> Result<Observed> {
    let Some(mut buffer) = recv.map(Data::memory) else {
        return comm.sendrecv_replace(&mut data, to, 0, from, 0).map(|got| received((data, got)));
    };
    comm.sendrecv(&data, to, 0, &mut buffer, from, 0).map(|got| received((buffer, got)))
}
