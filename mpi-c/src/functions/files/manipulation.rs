//! Opening files, and their sizes, hints, views and pointers.

use std::ffi::{OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use oxmpi_core::Info;
use oxmpi_datatype::Datatype;
use oxmpi_io::{AccessMode, Displacement, Whence};

use crate::abi::*;
use crate::boundary::{Failure, Out, OutText, Result, Text, accept, fail};
use crate::objects::comm::Comm;
use crate::objects::datatype::{self, Type};
use crate::objects::file::{self, FILES, File};
use crate::objects::{group, info, lock, process};

const MODES: [(c_int, AccessMode); 9] = [
    (MPI_MODE_RDONLY, AccessMode::READ_ONLY),
    (MPI_MODE_WRONLY, AccessMode::WRITE_ONLY),
    (MPI_MODE_RDWR, AccessMode::READ_WRITE),
    (MPI_MODE_CREATE, AccessMode::CREATE),
    (MPI_MODE_EXCL, AccessMode::EXCLUSIVE),
    (MPI_MODE_DELETE_ON_CLOSE, AccessMode::DELETE_ON_CLOSE),
    (MPI_MODE_UNIQUE_OPEN, AccessMode::UNIQUE_OPEN),
    (MPI_MODE_APPEND, AccessMode::APPEND),
    (MPI_MODE_SEQUENTIAL, AccessMode::SEQUENTIAL),
];

fn path(name: Text<'_>) -> &Path {
    Path::new(OsStr::from_bytes(name))
}

pub fn file_open(comm: Comm, name: Text, amode: c_int, info: Info, new: Out<MPI_File>) -> Result {
    let mode = MODES.iter().filter(|(bit, _)| amode & bit != 0).map(|&(_, mode)| mode).collect();
    let opening = oxmpi_io::File::open(&process::running()?.files, &comm, path(name), mode, &info);
    new.give(file::insert(comm.block_on("MPI_File_open", opening)?)?)
}

pub fn file_close(place: Out<MPI_File>) -> Result {
    let handle = place.get();
    let file: File = accept(handle, "fh")?;
    if let Some((_, request)) = lock(&file.split).take() {
        file.comm().progress().free(request)?;
    }
    let closed = file.block_on("MPI_File_close", file.close());
    let closed = closed.map_err(|error| Failure::from(error).answered_by(file::reaction(handle)));
    FILES.remove(handle)?;
    place.set(MPI_FILE_NULL);
    closed
}

pub fn file_delete(name: Text, _hints: Info) -> Result {
    Ok(process::running()?.files.delete(path(name))?)
}

pub fn file_set_size(file: File, size: MPI_Offset) -> Result {
    Ok(file.block_on("MPI_File_set_size", file.set_size(size))?)
}

pub fn file_preallocate(file: File, size: MPI_Offset) -> Result {
    Ok(file.block_on("MPI_File_preallocate", file.preallocate(size))?)
}

pub fn file_get_size(file: File, size: Out<MPI_Offset>) -> Result {
    size.give(file.size()? as MPI_Offset)
}

pub fn file_get_group(file: File, new: Out<MPI_Group>) -> Result {
    new.give(group::insert(file.comm().group().clone())?)
}

pub fn file_get_amode(file: File, amode: Out<c_int>) -> Result {
    amode.give(MODES.iter().filter(|(_, mode)| file.mode().contains(*mode)).map(|it| it.0).sum())
}

pub fn file_set_info(file: File, info: Info) -> Result {
    Ok(file.block_on("MPI_File_set_info", file.set_info(&info))?)
}

pub fn file_get_info(file: File, new: Out<MPI_Info>) -> Result {
    new.give(info::insert(file.info())?)
}

pub fn file_set_view(
    file: File,
    displacement: MPI_Offset,
    etype: MPI_Datatype,
    filetype: MPI_Datatype,
    representation: Text,
    info: Info,
) -> Result {
    let displacement = match displacement {
        _ if displacement == MPI_DISPLACEMENT_CURRENT as MPI_Offset => Displacement::Current,
        bytes => Displacement::Bytes(bytes),
    };
    let (etype, filetype) = (datatype::committed(etype)?, datatype::committed(filetype)?);
    let setting = file.set_view(displacement, (&etype, &filetype), representation, &info);
    Ok(file.block_on("MPI_File_set_view", setting)?)
}

pub fn file_get_view(
    file: File,
    displacement: Out<MPI_Offset>,
    etype: Out<MPI_Datatype>,
    filetype: Out<MPI_Datatype>,
    representation: OutText,
) -> Result {
    let view = file.view();
    representation.write(&view.representation_name, MPI_MAX_DATAREP_STRING)?;
    displacement.set(view.displacement as MPI_Offset);
    etype.set(datatype::handle_for(&view.etype)?);
    filetype.give(datatype::handle_for(&view.filetype)?)
}

pub fn file_get_type_extent<N: TryFrom<isize> + Copy>(
    file: File,
    datatype: Type,
    extent: Out<N>,
) -> Result {
    let datatype: &Datatype = &datatype;
    let bytes = file.type_extent(datatype)?;
    let Ok(narrow) = N::try_from(bytes) else {
        fail!(MPI_ERR_VALUE_TOO_LARGE, "{bytes} is too large: use the `_c` form")
    };
    extent.give(narrow)
}

fn origin(whence: c_int) -> Result<Whence> {
    let all = [
        (MPI_SEEK_SET, Whence::Start),
        (MPI_SEEK_CUR, Whence::Current),
        (MPI_SEEK_END, Whence::End),
    ];
    match all.into_iter().find(|it| it.0 == whence) {
        Some((_, origin)) => Ok(origin),
        None => fail!(MPI_ERR_ARG, "{whence} is not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END"),
    }
}

pub fn file_seek(file: File, offset: MPI_Offset, whence: c_int) -> Result {
    Ok(file.seek(offset, origin(whence)?)?)
}

pub fn file_seek_shared(file: File, offset: MPI_Offset, whence: c_int) -> Result {
    Ok(file.block_on("MPI_File_seek_shared", file.seek_shared(offset, origin(whence)?))?)
}

pub fn file_get_position(file: File, offset: Out<MPI_Offset>) -> Result {
    offset.give(file.position()? as MPI_Offset)
}

pub fn file_get_position_shared(file: File, offset: Out<MPI_Offset>) -> Result {
    let position = file.block_on("MPI_File_get_position_shared", file.shared_position())?;
    offset.give(position as MPI_Offset)
}

pub fn file_get_byte_offset(file: File, offset: MPI_Offset, bytes: Out<MPI_Offset>) -> Result {
    let found = file.view().byte_offset(offset as u64);
    bytes.give(found.map_err(|cause| file.failure("find an offset in", cause))? as MPI_Offset)
}

pub fn file_set_atomicity(file: File, flag: c_int) -> Result {
    Ok(file.block_on("MPI_File_set_atomicity", file.set_atomic(flag != 0))?)
}

pub fn file_get_atomicity(file: File, flag: Out<c_int>) -> Result {
    flag.give(file.is_atomic().into())
}

pub fn file_sync(file: File) -> Result {
    Ok(file.block_on("MPI_File_sync", file.sync())?)
}
