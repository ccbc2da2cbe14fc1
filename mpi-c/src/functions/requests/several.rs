//! The calls on arrays of requests.

use std::ffi::c_int;

use oxmpi_core::{Progress, Request};

use super::{progress, report, resolve, wait_in};
use crate::abi::*;
use crate::boundary::{Array, Failure, Number, Out, OutArray, OutStatus, OutStatuses, Result};

/// What a call does with the requests that it is given.
#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    /// It waits for some, and completes them.
    Wait,
    /// It completes those that are ready.
    Test,
    /// It only reports, and never writes to the array.
    Peek,
}

/// An array of requests, whose handles have all been seen to be null or well formed.
struct Requests<Places> {
    progress: &'static Progress,
    places: Places,
    action: Action,
}

trait Places: ExactSizeIterator<Item = Out<MPI_Request>> + Clone {}
impl<I: ExactSizeIterator<Item = Out<MPI_Request>> + Clone> Places for I {}

#[inline(always)]
fn requests(
    count: c_int,
    array: Array<MPI_Request>,
    action: Action,
) -> Result<Requests<impl Places>> {
    let places = array.into_writable().places(count.count()?)?;
    for handle in places.clone().map(Out::get).filter(|&handle| handle != MPI_REQUEST_NULL) {
        resolve(handle)?;
    }
    Ok(Requests { progress: progress()?, places, action })
}

impl<P: Places> Requests<P> {
    /// Those that are neither null nor inactive, with their indices and places.
    fn active(&self) -> impl Iterator<Item = ((usize, Out<MPI_Request>), Request)> + Clone {
        self.places.clone().enumerate().filter_map(|(index, place)| {
            let request = Request::from_bits(place.get().payload()?);
            (!self.progress.is_inactive(request)).then_some(((index, place), request))
        })
    }

    fn complete(&self) -> impl Iterator<Item = (usize, Out<MPI_Request>)> {
        self.active().filter(|&(_, request)| self.progress.is_complete(request)).map(|(at, _)| at)
    }

    /// The first that is complete, after waiting, or making progress once, if none is.
    fn first_complete(&self, call: &'static str) -> Option<(usize, Out<MPI_Request>)> {
        if self.action == Action::Wait {
            return self.progress.wait_any(call, self.active());
        }
        self.complete().next().or_else(|| self.progress.poll().then(|| self.complete().next())?)
    }

    /// Reports on a request that is complete, inactive or null.
    fn collect(&self, place: Out<MPI_Request>, status: OutStatus) -> Result {
        let outcome = match place.get().payload().map(Request::from_bits) {
            None => return super::wait(place, status),
            Some(request) if self.action == Action::Peek => {
                self.progress.peek(request).map(|completion| report(completion, status))
            }
            Some(_) => return super::wait(place, status),
        };
        outcome.unwrap_or(Ok(()))
    }
}

/// Fills statuses in turn. Their error fields are written only if one of the requests has failed.
struct Outcomes {
    statuses: OutStatuses,
    filled: usize,
    first_failure: Option<Failure>,
}

impl Outcomes {
    #[inline(always)]
    fn new(statuses: *mut MPI_Status, room: usize) -> Result<Self> {
        Ok(Self { statuses: OutStatuses::new(statuses, room)?, filled: 0, first_failure: None })
    }

    /// Adds the outcome of request `index`.
    #[inline(always)]
    fn add(&mut self, index: usize, outcome: impl FnOnce(OutStatus) -> Result) {
        let outcome = outcome(self.statuses.at(self.filled));
        if outcome.is_err() || self.first_failure.is_some() {
            self.record(index, outcome);
        }
        self.filled += 1;
    }

    #[cold]
    fn record(&mut self, index: usize, outcome: Result) {
        let code = outcome.as_ref().map_or_else(Failure::code, |()| MPI_SUCCESS);
        self.statuses.at(self.filled).set_error(code);
        if self.first_failure.is_none() {
            (0..self.filled).for_each(|earlier| self.statuses.at(earlier).set_error(MPI_SUCCESS));
            self.first_failure = outcome.err().map(|failure| failure.in_status(index));
        }
    }

    #[inline(always)]
    fn finish(self) -> Result {
        self.first_failure.map_or(Ok(()), Err)
    }
}

pub fn waitall(count: c_int, array: Array<MPI_Request>, statuses: *mut MPI_Status) -> Result {
    let Requests { progress, places, .. } = requests(count, array, Action::Wait)?;
    let mut outcomes = Outcomes::new(statuses, places.len())?;
    // The usual case has a loop of its own, which works out no status.
    if outcomes.statuses.are_ignored() {
        for (index, place) in places.enumerate() {
            if let Err(failure) = wait_in("MPI_Waitall", progress, place, OutStatus::IGNORED) {
                outcomes.record(index, Err(failure));
            }
        }
        return outcomes.finish();
    }
    for (index, place) in places.enumerate() {
        // The standard promises this only after a failure, but MPICH's programs read it anyway.
        outcomes.statuses.at(index).set_error(MPI_SUCCESS);
        outcomes.add(index, |status| wait_in("MPI_Waitall", progress, place, status));
    }
    outcomes.finish()
}

pub fn all(
    count: c_int,
    array: Array<MPI_Request>,
    flag: Out<c_int>,
    statuses: *mut MPI_Status,
    action: Action,
) -> Result {
    let requests = requests(count, array, action)?;
    let mut outcomes = Outcomes::new(statuses, requests.places.len())?;
    let progress = requests.progress;
    let all_complete = || requests.active().all(|(_, request)| progress.is_complete(request));
    let done = all_complete() || (progress.poll() && all_complete());
    flag.set(done.into());
    for (index, place) in requests.places.clone().enumerate().take_while(|_| done) {
        outcomes.add(index, |status| requests.collect(place, status));
    }
    outcomes.finish()
}

pub fn waitany(
    count: c_int,
    array: Array<MPI_Request>,
    index: Out<c_int>,
    status: OutStatus,
) -> Result {
    any(count, array, index, None, status, Action::Wait)
}

pub fn testany(
    count: c_int,
    array: Array<MPI_Request>,
    index: Out<c_int>,
    flag: Out<c_int>,
    status: OutStatus,
    action: Action,
) -> Result {
    any(count, array, index, Some(flag), status, action)
}

fn any(
    count: c_int,
    array: Array<MPI_Request>,
    index: Out<c_int>,
    flag: Option<Out<c_int>>,
    status: OutStatus,
    action: Action,
) -> Result {
    let requests = requests(count, array, action)?;
    let none_active = requests.active().next().is_none();
    let found = if none_active { None } else { requests.first_complete("MPI_Waitany") };
    index.set(c_int::or_undefined(found.map(|(index, _)| index)));
    if let Some(flag) = flag {
        flag.set((none_active || found.is_some()).into());
    }
    if none_active {
        status.set_empty();
    }
    found.map_or(Ok(()), |(_, place)| requests.collect(place, status))
}

pub fn some(
    count: c_int,
    array: Array<MPI_Request>,
    done: Out<c_int>,
    indices: OutArray<c_int>,
    statuses: *mut MPI_Status,
    action: Action,
) -> Result {
    let requests = requests(count, array, action)?;
    let mut outcomes = Outcomes::new(statuses, requests.places.len())?;
    let indices = indices.places(requests.places.len())?;
    if requests.active().next().is_none() {
        return done.give(MPI_UNDEFINED);
    }
    // Progress comes even if some are complete, so that a busy peer cannot starve the others.
    if requests.complete().next().is_some() {
        requests.progress.progress();
    } else {
        requests.first_complete("MPI_Waitsome");
    }
    for ((index, place), out) in requests.complete().zip(indices) {
        out.set(index as c_int);
        outcomes.add(index, |status| requests.collect(place, status));
    }
    done.set(outcomes.filled as c_int);
    outcomes.finish()
}

pub fn startall(count: c_int, array: OutArray<MPI_Request>) -> Result {
    array.places(count.count()?)?.try_for_each(super::start)
}
