//! File names, which are bytes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use oxmpi_core::{ErrorKind, Result};

use crate::error::refuse;

/// The prefixes with which other libraries are told a file system's kind. Here the kernel is asked.
const PREFIXES: &[&str] =
    &["beegfs:", "gpfs:", "lustre:", "nfs:", "panfs:", "pvfs2:", "ufs:", "xfs:"];

/// The path that `name` stands for. Any other colon is part of it.
pub(crate) fn path_of(name: &Path) -> &Path {
    let bytes = name.as_os_str().as_bytes();
    let without = |prefix: &&str| {
        let (head, rest) = bytes.split_at_checked(prefix.len())?;
        head.eq_ignore_ascii_case(prefix.as_bytes()).then_some(rest)
    };
    Path::new(OsStr::from_bytes(PREFIXES.iter().find_map(without).unwrap_or(bytes)))
}

pub(crate) fn check(path: &Path) -> Result<()> {
    match path.as_os_str().as_bytes() {
        [] => refuse(ErrorKind::BadFileName, "the name is empty"),
        bytes if bytes.contains(&0) => refuse(ErrorKind::BadFileName, "the name has a zero byte"),
        _ => Ok(()),
    }
}
