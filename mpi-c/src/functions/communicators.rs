//! Communicators.

use std::ffi::c_int;

use oxmpi_core::{self as raw, Error, ErrorKind, SplitType};

use super::{groups, requests};
use crate::abi::*;
use crate::boundary::{Failure, Number, Out, OutText, Result, Text, fail};
use crate::objects::comm::{self, Comm};
use crate::objects::errhandler::Errhandler;
use crate::objects::group::{self, Group};
use crate::objects::{communicator, info, process};

type New = Out<MPI_Comm>;

#[inline]
pub fn comm_size(comm: Comm, size: Out<c_int>) -> Result {
    size.give(comm.size() as c_int)
}

#[inline]
pub fn comm_rank(comm: Comm, rank: Out<c_int>) -> Result {
    rank.give(comm.rank() as c_int)
}

pub fn comm_group(comm: Comm, new: Out<MPI_Group>) -> Result {
    new.give(group::insert(comm.group().clone())?)
}

pub fn comm_compare(first: Comm, second: Comm, result: Out<c_int>) -> Result {
    result.give(groups::comparison(first.compare(&second)))
}

pub fn comm_dup(handle: MPI_Comm, new: New) -> Result {
    comm_dup_with_info(handle, raw::Info::new(), new)
}

pub fn comm_dup_with_info(handle: MPI_Comm, hints: raw::Info, new: New) -> Result {
    let comm = comm::get(handle)?;
    let copy = comm.dup(handle.word())?;
    copy.set_info(&hints);
    new.give(comm.insert_child(copy)?)
}

pub fn comm_idup(handle: MPI_Comm, new: New, request: Out<MPI_Request>) -> Result {
    comm_idup_with_info(handle, raw::Info::new(), new, request)
}

pub fn comm_idup_with_info(
    handle: MPI_Comm,
    hints: raw::Info,
    new: New,
    request: Out<MPI_Request>,
) -> Result {
    let comm = comm::get(handle)?;
    let (copy, started) = comm.idup(handle.word())?;
    copy.set_info(&hints);
    request.set(requests::handle(started));
    new.give(comm.insert_child(copy)?)
}

pub fn comm_create(comm: Comm, group: Group, new: New) -> Result {
    new.give(comm.insert_child(comm.create(&group)?)?)
}

pub fn comm_create_group(comm: Comm, group: Group, tag: c_int, new: New) -> Result {
    new.give(comm.insert_child(comm.create_group(&group, tag)?)?)
}

pub fn comm_create_from_group(
    group: Group,
    tag: Text,
    hints: raw::Info,
    errhandler: MPI_Errhandler,
    new: New,
) -> Result {
    let errhandler = Errhandler::unless_null(errhandler)?;
    let made = raw::Comm::create_from_group(
        &process::running()?.runtime,
        &group,
        &tag.escape_ascii().to_string(),
    )?;
    new.give(communicator::insert(made.inspect(|made| made.set_info(&hints)), errhandler)?)
}

pub fn comm_split(comm: Comm, color: c_int, key: c_int, new: New) -> Result {
    let color = (color != MPI_UNDEFINED).then_some(color);
    if color.is_some_and(c_int::is_negative) {
        comm.runtime().tolerate("negative color", || {
            let text = "MPI_Comm_split: MPI allows no negative color but MPI_UNDEFINED";
            Error::new(ErrorKind::Argument, text)
        })?;
    }
    new.give(comm.insert_child(comm.split(color.map(c_int::cast_unsigned), key)?)?)
}

pub fn comm_split_type(comm: Comm, kind: c_int, key: c_int, hints: raw::Info, new: New) -> Result {
    let kind = match kind {
        MPI_UNDEFINED => None,
        MPI_COMM_TYPE_SHARED => Some(SplitType::Shared),
        MPI_COMM_TYPE_HW_UNGUIDED => Some(SplitType::Unguided),
        MPI_COMM_TYPE_HW_GUIDED | MPI_COMM_TYPE_RESOURCE_GUIDED => SplitType::guided(&hints),
        _ => match OTHER_SPLITS.iter().find(|other| other.0 == kind) {
            Some(&(_, None)) => return comm_split(comm, 0, key, new),
            Some(&(_, kind)) => kind,
            None => fail!(MPI_ERR_ARG, "{kind} is not a type of split"),
        },
    };
    let made = comm.split_type(kind, key)?;
    new.give(comm.insert_child(made.inspect(|made| made.set_info(&hints)))?)
}

pub fn comm_free(place: Out<MPI_Comm>) -> Result {
    let handle = place.get();
    if handle == MPI_COMM_WORLD || handle == MPI_COMM_SELF {
        let failure = Failure::new(MPI_ERR_COMM, "a predefined communicator cannot be freed");
        return Err(failure.on(comm::get(handle)?.context()));
    }
    let comm = comm::share(handle)?;
    comm.release(handle).map_err(|error| Failure::from(error).on(comm.context()))?;
    comm::remove(handle)?;
    place.give(MPI_COMM_NULL)
}

pub fn comm_disconnect(place: Out<MPI_Comm>) -> Result {
    comm::get(place.get())?.disconnect();
    comm_free(place)
}

pub fn comm_get_parent(parent: New) -> Result {
    parent.give(comm::parent().unwrap_or(MPI_COMM_NULL))
}

pub fn comm_get_info(comm: Comm, new: Out<MPI_Info>) -> Result {
    new.give(info::insert(comm.info())?)
}

pub fn comm_set_info(comm: Comm, hints: raw::Info) -> Result {
    comm.set_info(&hints);
    Ok(())
}

pub fn comm_get_name(handle: MPI_Comm, name: OutText, length: Out<c_int>) -> Result {
    let text = match handle {
        _ if handle == MPI_COMM_NULL => b"MPI_COMM_NULL".into(),
        _ => comm::get(handle)?.name(),
    };
    length.give(name.write(&text, MPI_MAX_OBJECT_NAME)?)
}

pub fn comm_set_name(comm: Comm, name: Text) -> Result {
    comm.set_name(name);
    Ok(())
}

pub fn comm_test_inter(comm: Comm, flag: Out<c_int>) -> Result {
    flag.give(comm.is_inter().into())
}

pub fn comm_remote_size(comm: Comm, size: Out<c_int>) -> Result {
    size.give(remote(&comm)?.size() as c_int)
}

pub fn comm_remote_group(comm: Comm, new: Out<MPI_Group>) -> Result {
    new.give(group::insert(remote(&comm)?.clone())?)
}

fn remote(comm: &raw::Comm) -> Result<&raw::Group> {
    comm.remote_group().ok_or_else(|| Failure::new(MPI_ERR_COMM, "it needs an intercommunicator"))
}

pub fn intercomm_create(
    local: Comm,
    leader: c_int,
    bridge: MPI_Comm,
    remote_leader: c_int,
    tag: c_int,
    new: New,
) -> Result {
    let leader = leader.non_negative(MPI_ERR_RANK, "local_leader")?;
    let made = if local.rank() == leader {
        let remote_leader = remote_leader.non_negative(MPI_ERR_RANK, "remote_leader")?;
        local.create_inter(leader, Some((&*comm::get(bridge)?, remote_leader)), tag)
    } else {
        local.create_inter(leader, None, tag)
    };
    new.give(local.insert_child(made?)?)
}

pub fn intercomm_create_from_groups(
    (local, local_leader): (Group, c_int),
    (remote, remote_leader): (Group, c_int),
    tag: Text,
    hints: raw::Info,
    errhandler: MPI_Errhandler,
    new: New,
) -> Result {
    let errhandler = Errhandler::unless_null(errhandler)?;
    if local.size() == 0 || remote.size() == 0 {
        return new.give(MPI_COMM_NULL);
    }
    let made = raw::Comm::create_inter_from_groups(
        &process::running()?.runtime,
        &local,
        local_leader.non_negative(MPI_ERR_RANK, "local_leader")?,
        &remote,
        remote_leader.non_negative(MPI_ERR_RANK, "remote_leader")?,
        &tag.escape_ascii().to_string(),
    )?;
    new.give(communicator::insert(made.inspect(|made| made.set_info(&hints)), errhandler)?)
}

pub fn intercomm_merge(comm: Comm, high: c_int, new: New) -> Result {
    new.give(comm.insert_child(comm.merge(high != 0)?)?)
}
