//! Makes ranks load our `libmpi`, whatever paths they were linked with.
//!
//! `LD_LIBRARY_PATH` loses to a `DT_RPATH`. `LD_PRELOAD` would load the library into every shell
//! and script, come before a linked profiler, and stop AddressSanitizer. An audit module changes
//! only where a request for that library leads.

#[path = "../../redirect/slot.rs"]
mod slot;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::{MemfdFlags, memfd_create};

use crate::protocol::Variables;
use crate::{Result, sys};

const FILE_NAME: &str = "oxmpi-redirect";
pub const VARIABLE: &str = "LD_AUDIT";
const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/redirect.so"));

/// Where `make install` puts the library, seen from this program.
pub fn own_library() -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.parent()?.parent()?.join("lib/libmpi.so.12"))
}

/// This process's environment, less the module of an `mpirun` that it may be running under.
pub fn environment_without_module() -> Variables {
    let is_ours = |module: &&[u8]| {
        let target = std::fs::read_link(OsStr::from_bytes(module));
        target.is_ok_and(|target| target == *format!("/memfd:{FILE_NAME} (deleted)"))
    };
    let cleaned = std::env::vars_os().filter_map(|(name, value)| {
        if name != VARIABLE {
            return Some((name, value));
        }
        let modules = value.as_bytes().split(|&byte| byte == b':');
        let others = modules.filter(|module| !is_ours(module)).collect::<Vec<_>>().join(&b':');
        (!others.is_empty()).then(|| (name, OsStr::from_bytes(&others).into()))
    });
    cleaned.collect()
}

/// The module, in a file that lasts as long as this process.
pub struct Redirect(File);

impl Redirect {
    pub fn new() -> Result<Self> {
        let failed = |why: String| format!("cannot select libmpi: {why}; see --keep-libmpi");
        let library = own_library().ok_or_else(|| failed("/proc is not mounted".into()))?;
        let path = [library.as_os_str().as_bytes(), b"\0"].concat();
        let mut image = IMAGE.to_vec();
        let start = IMAGE.windows(slot::MARK.len()).position(|bytes| bytes == slot::MARK);
        let room = &mut image[start.expect("the module has its mark")..][..slot::ROOM];
        let room =
            room.get_mut(..path.len()).ok_or_else(|| failed("its path is too long".into()))?;
        room.copy_from_slice(&path);

        let file = memfd_create(FILE_NAME, MemfdFlags::CLOEXEC);
        let mut file = File::from(file.map_err(|error| failed(sys::cause(error)))?);
        file.write_all(&image).map_err(|error| failed(sys::cause(error)))?;
        Ok(Self(file))
    }

    /// `LD_AUDIT`, with the module after those in `given`.
    pub fn audit_list(&self, given: Option<&OsString>) -> OsString {
        let mut list = given.cloned().unwrap_or_default();
        if !list.is_empty() {
            list.push(":");
        }
        // The daemon's descriptor, since a wrapper may close those that a rank inherits.
        list.push(format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd()));
        list
    }
}
