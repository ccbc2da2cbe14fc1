//! The handle that C has for a communicator.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Communicator;
use crate::Result;
use crate::instance::Instance;
use crate::raw::Comm;
use crate::raw::host::Handle;

/// The handle that C has for a communicator and its clones.
pub(super) struct Slot {
    instance: &'static Instance,
    handle: Mutex<Option<(Handle, Owner)>>,
}

/// The side that frees a handle.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    #[cfg_attr(not(feature = "c"), expect(dead_code, reason = "only conversions lend one"))]
    Rust,
    C,
}

impl Slot {
    pub(super) fn vacant(instance: &'static Instance) -> Arc<Self> {
        Arc::new(Self { instance, handle: Mutex::new(None) })
    }

    pub(super) fn handle(&self) -> MutexGuard<'_, Option<(Handle, Owner)>> {
        self.handle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let runtime = &self.instance.runtime;
        if let (Some((handle, Owner::Rust)), Some(host)) = (*self.handle(), runtime.host())
            && !self.instance.is_finalized()
            // SAFETY: a communicator is only ever on a thread that may call MPI.
            && let Err(error) = unsafe { host.free(handle) }
        {
            runtime.warn(&format!("cannot free the handle that `as_c` lent: {error}"));
        }
    }
}

impl Communicator<'static> {
    pub(crate) fn import(instance: &'static Instance, handle: Handle) -> Result<Self> {
        let communicator = Self::new(instance, Comm::import(&instance.runtime, handle)?);
        communicator.c_handle.iter().for_each(|slot| *slot.handle() = Some((handle, Owner::C)));
        Ok(communicator)
    }
}
