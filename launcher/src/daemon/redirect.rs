//! Makes ranks load our `libmpi`, whatever paths they were linked with.
//!
//! `LD_LIBRARY_PATH` loses to a `DT_RPATH`. `LD_PRELOAD` would load the library into every shell
//! and script, come before a linked profiler, and stop AddressSanitizer. An audit module changes
//! only where a request for that library leads. Having one has two side effects in glibc, which
//! are made good here.

#[path = "../../redirect/slot.rs"]
mod slot;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, memfd_create};

use super::elf;
use super::environment::Environment;
use crate::protocol::{Program, Variables};
use crate::{Result, sys};

const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/redirect.so"));
const FILE_NAME: &str = "oxmpi-redirect";

/// A variable that holds a list, and how our item in it starts.
struct List {
    name: &'static str,
    separator: u8,
    prefix: &'static str,
}

const MODULES: List = List { name: "LD_AUDIT", separator: b':', prefix: "" };
const VALGRIND: List = List { name: "VALGRIND_OPTS", separator: b' ', prefix: "--suppressions=" };
const TUNABLES: List =
    List { name: "GLIBC_TUNABLES", separator: b':', prefix: "glibc.rtld.optional_static_tls=" };

/// When valgrind has glibc free its memory at exit, glibc frees an audit module's wrongly.
const SUPPRESSION: &str = "{\nglibc-audit\nMemcheck:Free\nfun:free\n...\nfun:__libc_freeres\n}\n";

/// With an audit module, glibc sizes static thread-local storage before it has seen the program's
/// libraries. This much to spare is enough for jemalloc, and still fits in the smallest stack.
const SPARE_TLS: usize = 4 << 10;
/// These two need far more, and enlarge every stack to make up for it.
const SANITIZERS: [&str; 2] = ["libtsan.so", "liblsan.so"];
const SANITIZER_TLS: usize = 1 << 20;
/// How many arguments are looked at, for the real program behind one such as `numactl`.
const WRAPPER_ARGUMENTS: usize = 16;

/// Where `make install` puts the library, seen from this program.
pub fn own_library() -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.parent()?.parent()?.join("lib/libmpi.so.12"))
}

/// This process's environment, less the files of an `mpirun` that it may be running under.
pub fn environment_without_module() -> Variables {
    let cleaned = std::env::vars_os().filter_map(|(name, value)| {
        match [MODULES, VALGRIND].iter().find(|list| name == list.name) {
            Some(list) => list.without_ours(&value).map(|value| (name, value)),
            None => Some((name, value)),
        }
    });
    cleaned.collect()
}

impl List {
    /// The user's own items follow, and so win.
    fn prepend(&self, item: impl std::fmt::Display, variables: &mut Environment) {
        let mut list = OsString::from(format!("{}{item}", self.prefix));
        if let Some(given) = variables.get(OsStr::new(self.name)).filter(|given| !given.is_empty())
        {
            list.extend([OsStr::from_bytes(&[self.separator]), given]);
        }
        variables.insert(self.name.into(), list);
    }

    fn without_ours(&self, list: &OsStr) -> Option<OsString> {
        let is_ours = |item: &[u8]| {
            let path = item.strip_prefix(self.prefix.as_bytes()).map(OsStr::from_bytes);
            let target = path.and_then(|path| std::fs::read_link(path).ok());
            target.is_some_and(|target| target == *format!("/memfd:{FILE_NAME} (deleted)"))
        };
        let items = list.as_bytes().split(|&byte| byte == self.separator);
        let others: Vec<_> = items.filter(|item| !is_ours(item)).collect();
        (!others.is_empty()).then(|| OsStr::from_bytes(&others.join(&self.separator)).into())
    }
}

/// Files that last as long as this process.
pub struct Redirect {
    module: File,
    suppression: File,
}

impl Redirect {
    pub fn new() -> Result<Self> {
        let failed = |why: &str| format!("cannot select libmpi: {why}; see --keep-libmpi");
        let library = own_library().ok_or_else(|| failed("/proc is not mounted"))?;
        let path = [library.as_os_str().as_bytes(), b"\0"].concat();
        let mut image = IMAGE.to_vec();
        let start = IMAGE.windows(slot::MARK.len()).position(|bytes| bytes == slot::MARK);
        let room = &mut image[start.expect("the module has its mark")..][..slot::ROOM];
        room.get_mut(..path.len())
            .ok_or_else(|| failed("its path is too long"))?
            .copy_from_slice(&path);

        let file = |bytes| in_memory(bytes).map_err(|error| failed(&sys::cause(error)));
        Ok(Self { module: file(&image)?, suppression: file(SUPPRESSION.as_bytes())? })
    }

    /// Adds to the `variables` of `program`, which is in `file`.
    pub fn apply(&self, program: &Program, file: &Path, variables: &mut Environment) {
        // The daemon's descriptors, since a wrapper may close those that a rank inherits.
        let path = |file: &File| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        MODULES.prepend(path(&self.module), variables);
        VALGRIND.prepend(path(&self.suppression), variables);

        let arguments = program.arguments.iter().take(WRAPPER_ARGUMENTS);
        let files = arguments.map(|word| Path::new(&program.directory).join(word));
        let mut libraries = files.chain([file.into()]).flat_map(|file| elf::needed(&file));
        let is_sanitized = libraries.any(|name| SANITIZERS.iter().any(|s| name.starts_with(s)));
        TUNABLES.prepend(if is_sanitized { SANITIZER_TLS } else { SPARE_TLS }, variables);
    }
}

fn in_memory(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create(FILE_NAME, MemfdFlags::CLOEXEC)?);
    file.write_all(bytes).map(|()| file)
}
