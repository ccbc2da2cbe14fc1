//! Numbers the predefined datatypes by the bits of their handles.

use crate::abi::{DATATYPE_NAMES, MPI_Datatype, MPI_LONG_DOUBLE_INT};

pub const DATATYPE_SLOTS: usize = datatype_slot(MPI_LONG_DOUBLE_INT) + 1;

/// Five pairs have the top bit set, and number their low byte afresh.
#[inline(always)]
pub const fn datatype_slot(handle: MPI_Datatype) -> usize {
    (handle.0 & 0x7f | handle.0 >> 24 & 0x80) as usize
}

pub const fn slot_of_named(index: usize) -> usize {
    datatype_slot(DATATYPE_NAMES[index].1)
}
