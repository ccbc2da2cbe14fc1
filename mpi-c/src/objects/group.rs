//! Groups.

use oxmpi_core as raw;

use super::{ObjectRef, Table};
use crate::abi::{MPI_GROUP_EMPTY, MPI_Group};
use crate::boundary::{Argument, Result};

static GROUPS: Table<MPI_Group, raw::Group> = Table::new();
static EMPTY: raw::Group = raw::Group::EMPTY;

pub type Group = ObjectRef<raw::Group>;

impl Argument<MPI_Group> for Group {
    fn accept(raw: MPI_Group, _: &'static str) -> Result<Self> {
        if raw == MPI_GROUP_EMPTY { Ok(ObjectRef::predefined(&EMPTY)) } else { GROUPS.get(raw) }
    }
}

pub fn insert(group: raw::Group) -> Result<MPI_Group> {
    if group.size() == 0 { Ok(MPI_GROUP_EMPTY) } else { GROUPS.insert(group) }
}

/// A program cannot tell which of its groups will come out empty, so it may free that one too.
pub fn remove(handle: MPI_Group) -> Result {
    if handle == MPI_GROUP_EMPTY { Ok(()) } else { GROUPS.remove(handle).map(drop) }
}
