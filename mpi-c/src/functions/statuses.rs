//! Statuses.

use std::ffi::c_int;

use oxmpi_core::{self as raw, Peer};

use crate::abi::*;
use crate::boundary::{Argument, Number, Out, OutStatus, Result, fail};
use crate::objects::datatype::Type;

#[inline(always)]
pub fn write(status: &raw::Status, place: OutStatus) {
    place.set(|| {
        let source = match status.source {
            Peer::Rank(rank) => rank as c_int,
            Peer::Any => MPI_ANY_SOURCE,
            Peer::Null => MPI_PROC_NULL,
        };
        MPI_Status::new(source, translate_tag(status.tag), status.bytes, status.cancelled)
    });
}

/// A status that has to be a real one, in C's form or in Fortran's, which has the same layout.
#[derive(Clone, Copy)]
pub struct Status(Out<MPI_Status>);

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl Argument<$pointer> for Status {
            #[inline]
            fn accept(raw: $pointer, name: &'static str) -> Result<Self> {
                if raw.addr() == MPI_STATUS_IGNORE as usize {
                    fail!(MPI_ERR_ARG, "{name} cannot be MPI_STATUS_IGNORE");
                }
                Out::accept(raw as *mut MPI_Status, name).map(Self)
            }
        }
    )*};
}

pointers!(*const MPI_Status, *mut MPI_Status, *const MPI_Fint, *mut MPI_Fint);

#[inline]
pub fn get_count<N: Number>(Status(status): Status, datatype: Type, count: Out<N>) -> Result {
    let (bytes, size) = (status.get().bytes(), datatype.size());
    let whole = bytes.is_multiple_of(size).then(|| bytes.checked_div(size).unwrap_or(0));
    count.give(N::or_undefined(whole))
}

pub fn get_elements<N: Number>(Status(status): Status, datatype: Type, count: Out<N>) -> Result {
    count.give(N::or_undefined(datatype.elements_in(status.get().bytes())))
}

pub fn status_set_elements(Status(status): Status, datatype: Type, count: impl Number) -> Result {
    let Some(bytes) = datatype.bytes_of_elements(count.count()?) else {
        fail!(MPI_ERR_COUNT, "no message of this datatype has {count} elements");
    };
    status.give(status.get().with(bytes, status.get().cancelled()))
}

pub fn test_cancelled(Status(status): Status, flag: Out<c_int>) -> Result {
    flag.give(status.get().cancelled().into())
}

pub fn status_set_cancelled(Status(status): Status, flag: c_int) -> Result {
    status.give(status.get().with(status.get().bytes(), flag != 0))
}

macro_rules! accessors {
    ($($field:ident: $get:ident, $set:ident;)*) => {$(
        pub fn $get(Status(status): Status, value: Out<c_int>) -> Result {
            value.give(status.get().$field)
        }

        pub fn $set(Status(status): Status, value: c_int) -> Result {
            let mut changed = status.get();
            changed.$field = value;
            status.give(changed)
        }
    )*};
}

accessors! {
    source: status_get_source, status_set_source;
    tag: status_get_tag, status_set_tag;
    error: status_get_error, status_set_error;
}

pub fn convert(Status(from): Status, Status(to): Status) -> Result {
    to.give(from.get())
}
