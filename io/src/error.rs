//! Errors that name the file, the rank and the system's cause.

use std::fmt::Display;
use std::io;
use std::path::Path;

use oxmpi_core::{Error, ErrorKind};

/// The kinds that keep their meaning when one rank tells another. Any other becomes the first.
const SHARED_KINDS: &[ErrorKind] = {
    use ErrorKind::*;
    &[
        Io,
        AccessMode,
        BadFileName,
        NoSuchFile,
        FileExists,
        FileInUse,
        Access,
        ReadOnly,
        NoSpace,
        Quota,
        UnknownRepresentation,
        Argument,
        Type,
        Mismatch,
        NoMemory,
        Encoding,
        Unsupported,
    ]
};

pub(crate) fn encode_kind(kind: ErrorKind) -> u64 {
    SHARED_KINDS.iter().position(|&known| known == kind).unwrap_or(0) as u64
}

pub(crate) fn decode_kind(code: u64) -> ErrorKind {
    *SHARED_KINDS.get(code as usize).unwrap_or(&ErrorKind::Io)
}

/// The system's error, in its class (MPI 4.1, 14.8).
#[cold]
pub(crate) fn system(cause: io::Error) -> Error {
    use io::ErrorKind::*;
    let kind = match cause.kind() {
        NotFound => ErrorKind::NoSuchFile,
        AlreadyExists => ErrorKind::FileExists,
        PermissionDenied => ErrorKind::Access,
        ReadOnlyFilesystem => ErrorKind::ReadOnly,
        StorageFull => ErrorKind::NoSpace,
        QuotaExceeded => ErrorKind::Quota,
        ResourceBusy | ExecutableFileBusy => ErrorKind::FileInUse,
        InvalidFilename | IsADirectory | NotADirectory => ErrorKind::BadFileName,
        OutOfMemory => ErrorKind::NoMemory,
        _ => ErrorKind::Io,
    };
    Error::new(kind, cause.to_string())
}

/// As in `rank 3 cannot write "out.h5": No space left on device (os error 28)`.
#[cold]
pub(crate) fn in_file(world_rank: u32, action: impl Display, path: &Path, cause: Error) -> Error {
    Error::new(cause.kind(), format!("rank {world_rank} cannot {action} {path:?}: {cause}"))
}

#[cold]
pub(crate) fn refuse<T>(kind: ErrorKind, cause: impl Into<String>) -> Result<T, Error> {
    Err(Error::new(kind, cause))
}
