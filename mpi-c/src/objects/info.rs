//! Info objects.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::sync::{LazyLock, Mutex};

use oxmpi_core as raw;

use super::{ObjectRef, Table, lock};
use crate::abi::{MPI_INFO_ENV, MPI_INFO_NULL, MPI_Info};
use crate::boundary::{Argument, Result};

static INFOS: Table<MPI_Info, Mutex<raw::Info>> = Table::new();

/// `MPI_INFO_ENV`, whose keys are the same before and after initialisation (MPI 4.1, section 11.2.1).
///
/// It has no `thread_level`, which is the level that was asked of the launcher.
pub static ENVIRONMENT: LazyLock<Mutex<raw::Info>> = LazyLock::new(|| {
    let mut words = env::args_os().map(OsString::into_vec);
    let command = words.next().unwrap_or_default();
    let mut info = raw::Info::new();
    for (key, value) in [
        ("command", command),
        ("argv", words.collect::<Vec<_>>().join(&b' ')),
        ("maxprocs", env::var_os("PMI_SIZE").map_or(b"1".into(), OsString::into_vec)),
        ("host", super::process::host_name()),
        ("arch", env::consts::ARCH.into()),
        ("wdir", env::current_dir().unwrap_or_default().into_os_string().into_vec()),
    ] {
        // Every key is optional, so one whose value is too long is left out.
        drop(info.set_bytes(key.as_bytes(), &value));
    }
    Mutex::new(info)
});

pub type Info = ObjectRef<Mutex<raw::Info>>;

impl Argument<MPI_Info> for Info {
    fn accept(raw: MPI_Info, _: &'static str) -> Result<Self> {
        if raw == MPI_INFO_ENV { Ok(ObjectRef::predefined(&ENVIRONMENT)) } else { INFOS.get(raw) }
    }
}

/// A copy of the hints that a call is given, where `MPI_INFO_NULL` means none.
impl Argument<MPI_Info> for raw::Info {
    fn accept(raw: MPI_Info, name: &'static str) -> Result<Self> {
        if raw == MPI_INFO_NULL {
            return Ok(Self::new());
        }
        Ok(lock(&*Info::accept(raw, name)?).clone())
    }
}

pub fn insert(info: raw::Info) -> Result<MPI_Info> {
    INFOS.insert(Mutex::new(info))
}

pub fn remove(handle: MPI_Info) -> Result {
    INFOS.remove(handle).map(drop)
}
