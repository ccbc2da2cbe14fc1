//! What all files of one rank share.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use oxmpi_core::{ErrorKind, Result, Runtime};
use oxmpi_tuning::io::Io;

use crate::error::{in_file, refuse, system};
use crate::pointer::Counters;
use crate::representation::{Conversion, Representation};
use crate::scratch::Pool;
use crate::storage::{FileSystem, Posix};
use crate::worker::Worker;
use crate::{lock, name};

/// What all files of one rank share. It takes no resource until a file needs one.
pub struct Workspace {
    world_rank: u32,
    pub(crate) file_system: Box<dyn FileSystem>,
    pub(crate) tuning: Io,
    pub(crate) pool: Pool,
    pub(crate) worker: Worker,
    pub(crate) counters: Counters,
    conversions: Mutex<HashMap<Vec<u8>, Arc<dyn Conversion>>>,
}

impl Workspace {
    /// For the operating system's files.
    pub fn new(runtime: &Runtime) -> Arc<Self> {
        Self::over(runtime, Box::new(Posix), runtime.tuning().io)
    }

    /// For any files.
    pub fn over(runtime: &Runtime, file_system: Box<dyn FileSystem>, tuning: Io) -> Arc<Self> {
        let (pool, worker, counters, conversions) = Default::default();
        let world_rank = runtime.rank();
        Arc::new(Self { world_rank, file_system, tuning, pool, worker, counters, conversions })
    }

    /// `MPI_File_delete`.
    pub fn delete(&self, name: &Path) -> Result<()> {
        let path = name::path_of(name);
        let deleted =
            name::check(path).and_then(|()| self.file_system.delete(path).map_err(system));
        deleted.map_err(|cause| in_file(self.world_rank, "delete", path, cause))
    }

    /// `MPI_Register_datarep`.
    pub fn register(&self, name: &[u8], conversion: Arc<dyn Conversion>) -> Result<()> {
        let mut conversions = lock(&self.conversions);
        if Representation::predefined(name).is_some() || conversions.contains_key(name) {
            let cause =
                format!("there is a data representation \"{}\" already", name.escape_ascii());
            return refuse(ErrorKind::DuplicateRepresentation, cause);
        }
        conversions.insert(name.into(), conversion);
        Ok(())
    }

    pub(crate) fn representation(&self, name: &[u8]) -> Result<Representation> {
        let custom = || lock(&self.conversions).get(name).cloned().map(Representation::Custom);
        Representation::predefined(name).or_else(custom).map_or_else(
            || {
                let cause = format!(
                    "there is no data representation \"{}\": give native, internal, external32 or \
                     one that is registered",
                    name.escape_ascii()
                );
                refuse(ErrorKind::UnknownRepresentation, cause)
            },
            Ok,
        )
    }
}
