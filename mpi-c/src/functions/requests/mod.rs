//! Requests. A handle's payload is the core's own number for the request, so there is no table.

mod generalized;
mod several;

use std::ffi::c_int;

use oxmpi_core::{Completion, Progress, Request};

pub use generalized::{grequest_complete, grequest_start};
pub use several::*;

use super::statuses;
use crate::abi::*;
use crate::boundary::{Failure, Out, OutStatus, Result};
use crate::objects::process;

const _: () = assert!(Request::BITS <= PAYLOAD_BITS);

#[inline(always)]
pub fn handle(request: Request) -> MPI_Request {
    MPI_Request::from_payload(request.bits())
}

#[inline(always)]
pub fn resolve(handle: MPI_Request) -> Result<Request> {
    handle.payload().map(Request::from_bits).ok_or_else(|| Failure::bad_handle(handle))
}

#[inline(always)]
fn progress() -> Result<&'static Progress> {
    Ok(&process::running()?.progress)
}

/// Writes the status of an operation that has ended, and returns its outcome.
#[inline(always)]
pub fn report(completion: Completion, status: OutStatus) -> Result {
    statuses::write(&completion.status, status);
    completion.error.map_or(Ok(()), |error| Err(Failure::from(error).on(completion.context)))
}

#[inline(always)]
fn wait_in(
    call: &'static str,
    progress: &Progress,
    place: Out<MPI_Request>,
    status: OutStatus,
) -> Result {
    if try_complete(progress, place, status) {
        Ok(())
    } else {
        wait_slow(call, progress, place, status)
    }
}

/// Ends the request in `place` if it has ended well, and is of a common kind.
#[inline(always)]
fn try_complete(progress: &Progress, place: Out<MPI_Request>, status: OutStatus) -> bool {
    let Some(request) = place.get().payload().map(Request::from_bits) else { return false };
    if let Some(ended) = progress.try_take(request) {
        place.set(MPI_REQUEST_NULL);
        statuses::write(&ended, status);
        return true;
    }
    progress.try_take_run(request).map(|ended| statuses::write(&ended, status)).is_some()
}

#[inline(never)]
fn wait_slow(
    call: &'static str,
    progress: &Progress,
    place: Out<MPI_Request>,
    status: OutStatus,
) -> Result {
    if place.get() == MPI_REQUEST_NULL {
        status.set_empty();
        return Ok(());
    }
    let request = resolve(place.get())?;
    progress.wait_for(call, request);
    if try_complete(progress, place, status) {
        return Ok(());
    }
    // Asked first, because another thread may be given this number once the request has ended.
    let persists = progress.is_persistent(request);
    let completion = progress.wait_in(call, request);
    if !persists {
        place.set(MPI_REQUEST_NULL);
    }
    report(completion, status)
}

#[inline(always)]
pub fn wait(place: Out<MPI_Request>, status: OutStatus) -> Result {
    wait_in("MPI_Wait", progress()?, place, status)
}

#[inline(always)]
pub fn test(place: Out<MPI_Request>, flag: Out<c_int>, status: OutStatus) -> Result {
    let progress = progress()?;
    if place.get() == MPI_REQUEST_NULL {
        status.set_empty();
        return flag.give(1);
    }
    let is_complete = progress.is_complete_after_poll(resolve(place.get())?);
    flag.set(is_complete.into());
    if is_complete { wait_in("MPI_Test", progress, place, status) } else { Ok(()) }
}

pub fn request_get_status(handle: MPI_Request, flag: Out<c_int>, status: OutStatus) -> Result {
    if handle == MPI_REQUEST_NULL {
        status.set_empty();
        return flag.give(1);
    }
    let completion = progress()?.peek(resolve(handle)?);
    flag.set(completion.is_some().into());
    completion.map_or(Ok(()), |completion| report(completion, status))
}

pub fn start(place: Out<MPI_Request>) -> Result {
    Ok(progress()?.start_request(resolve(place.get())?)?)
}

pub fn cancel(place: Out<MPI_Request>) -> Result {
    Ok(progress()?.cancel(resolve(place.get())?)?)
}

pub fn request_free(place: Out<MPI_Request>) -> Result {
    let request = resolve(place.get())?;
    // A generalized request is gone even if its callback fails.
    place.set(MPI_REQUEST_NULL);
    Ok(progress()?.free(request)?)
}
