//! Windows, with their error handlers.

use std::ffi::c_int;
use std::ops::Deref;
use std::sync::Mutex;

use oxmpi_osc::Flavor;

use super::errhandler::Errhandler;
use super::{ObjectRef, Table, lock, process};
use crate::abi::*;
use crate::boundary::{Argument, Result};

pub static WINDOWS: Table<MPI_Win, WindowObject> = Table::new();

pub type Window = ObjectRef<WindowObject>;

pub struct WindowObject {
    window: oxmpi_osc::Window,
    errhandler: Mutex<Errhandler>,
    /// What its predefined attributes point at.
    pub size: MPI_Aint,
    pub unit: c_int,
    pub flavor: c_int,
}

impl WindowObject {
    pub fn new(window: oxmpi_osc::Window) -> Result<Self> {
        let own = window.segment(window.comm().rank())?;
        let flavor = match window.flavor() {
            Flavor::Create => MPI_WIN_FLAVOR_CREATE,
            Flavor::Allocate => MPI_WIN_FLAVOR_ALLOCATE,
            Flavor::Shared => MPI_WIN_FLAVOR_SHARED,
            Flavor::Dynamic => MPI_WIN_FLAVOR_DYNAMIC,
        };
        let errhandler = Mutex::new(Errhandler::Predefined(MPI_ERRORS_ARE_FATAL));
        let unit = own.unit.try_into().unwrap_or(MPI_UNDEFINED);
        Ok(Self { window, errhandler, size: own.size as MPI_Aint, unit, flavor })
    }

    /// This rank's first byte.
    pub fn base(&self) -> *mut u8 {
        let own = self.segment(self.comm().rank()).ok().and_then(|it| it.start);
        own.map_or(std::ptr::null_mut(), |start| start.as_ptr())
    }

    pub fn errhandler(&self) -> Errhandler {
        lock(&self.errhandler).clone()
    }

    pub fn set_errhandler(&self, errhandler: Errhandler) {
        *lock(&self.errhandler) = errhandler;
    }
}

impl Deref for WindowObject {
    type Target = oxmpi_osc::Window;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.window
    }
}

impl Argument<MPI_Win> for Window {
    #[inline(always)]
    fn accept(raw: MPI_Win, _: &'static str) -> Result<Self> {
        process::running()?;
        WINDOWS.get(raw)
    }
}

/// The live window whose traffic carries `context`.
pub fn with_context(context: u64) -> Option<MPI_Win> {
    WINDOWS.select(|window| window.comm().context() == context).pop()
}
