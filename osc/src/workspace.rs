//! What all windows of one rank share.

use std::sync::{Arc, Mutex, OnceLock, Weak};

use oxmpi_core::{ReportSource, Runtime};
use oxmpi_tuning::osc::OneSided;
use slab::Slab;

use crate::counters::Counters;
use crate::state::State;
use crate::{lock, remarks};

/// What all windows of one rank share.
pub struct Workspace {
    pub(crate) shares_memory: bool,
    pub(crate) tuning: OneSided,
    /// From the first window on, if `mpirun` wants them.
    pub(crate) counters: OnceLock<Arc<Counters>>,
    pub(crate) windows: Mutex<Slab<Weak<State>>>,
}

impl Workspace {
    /// Its windows use shared memory if the rank's messages do.
    pub fn new(runtime: &Runtime) -> Arc<Self> {
        Self::with(runtime, runtime.shares_memory(), runtime.tuning().osc)
    }

    /// Its windows use shared memory within a node if `shares_memory`.
    pub fn with(runtime: &Runtime, shares_memory: bool, tuning: OneSided) -> Arc<Self> {
        let (counters, windows) = Default::default();
        let workspace = Arc::new(Self { shares_memory, tuning, counters, windows });
        runtime.add_report_source(workspace.clone());
        workspace
    }
}

impl ReportSource for Workspace {
    fn remarks(&self) -> Vec<String> {
        let windows: Vec<_> = lock(&self.windows).iter().filter_map(|it| it.1.upgrade()).collect();
        windows.iter().flat_map(|window| remarks::of(window)).collect()
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        self.counters.get().map(|it| it.list()).unwrap_or_default()
    }
}
