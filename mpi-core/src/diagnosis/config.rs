//! The settings of diagnosis.

use std::time::Duration;

use oxmpi_btl::Fault;
use oxmpi_pmi::env;
use oxmpi_tuning::{Setting, Settings};

const REPORT_AFTER: Setting = Setting {
    name: "OXMPI_REPORT_AFTER",
    default: "0",
    help: "The seconds after which a blocked rank prints what it waits for, or 0 for never.",
};

const STRICT: Setting = Setting {
    name: "OXMPI_STRICT",
    default: "off",
    help: "Whether mistakes that MPICH lets pass are errors, and not warnings. `mpirun --strict` \
           turns it on.",
};

pub(crate) const SETTINGS: &[Setting] = &[REPORT_AFTER, STRICT];

#[derive(Clone, Copy, Default)]
pub(crate) struct Config {
    pub(crate) is_strict: bool,
    pub(super) report_after: Option<Duration>,
    /// Whether `mpirun` wants statistics, and whether a trace as well.
    pub(super) is_timing: bool,
    pub(super) is_tracing: bool,
}

impl Config {
    /// With no reports or timing.
    pub(crate) fn quiet(is_strict: bool) -> Self {
        Self { is_strict, ..Self::default() }
    }

    pub(crate) fn from_settings(settings: &Settings) -> Result<Self, Fault> {
        let seconds = settings.number(&REPORT_AFTER, 0, u32::MAX.into())?;
        let record = settings.text(&Setting { name: env::RECORD, default: "", help: "" });
        Ok(Self {
            is_strict: settings.switch(&STRICT)?,
            report_after: (seconds > 0).then(|| Duration::from_secs(seconds)),
            is_timing: record == env::RECORD_STATS || record == env::RECORD_TRACE,
            is_tracing: record == env::RECORD_TRACE,
        })
    }
}
