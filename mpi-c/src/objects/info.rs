//! Info objects.

use std::sync::{LazyLock, Mutex};

use oxmpi::raw;

use super::{Held, Table, lock};
use crate::abi::{MPI_INFO_ENV, MPI_INFO_NULL, MPI_Info};
use crate::boundary::{Argument, Result};

static INFOS: Table<MPI_Info, Mutex<raw::Info>> = Table::new();

/// `MPI_INFO_ENV`, which initialisation adds to.
pub static ENVIRONMENT: LazyLock<Mutex<raw::Info>> = LazyLock::new(|| {
    let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let command = words.next().unwrap_or_default();
    let folder = std::env::current_dir().unwrap_or_default();
    let mut info = raw::Info::new();
    for (key, value) in [
        ("command", command),
        ("argv", words.collect::<Vec<_>>().join(" ")),
        ("host", super::process::host_name()),
        ("arch", std::env::consts::ARCH.into()),
        ("wdir", folder.to_string_lossy().into_owned()),
    ] {
        // Every key is optional, so one whose value is too long is left out.
        drop(info.set(key, &value));
    }
    Mutex::new(info)
});

pub type Info = Held<Mutex<raw::Info>>;

impl Argument<MPI_Info> for Info {
    fn accept(raw: MPI_Info, _: &'static str) -> Result<Self> {
        if raw == MPI_INFO_ENV { Ok(Held::predefined(&ENVIRONMENT)) } else { INFOS.get(raw) }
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
