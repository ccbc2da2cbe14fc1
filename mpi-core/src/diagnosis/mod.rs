//! A rank's part in explaining a job that is stuck, slow or wrong.
//!
//! Nearly all of it runs on the way to sleep, or in finalize. A call that does not wait meets none
//! of it, except that a collective leaves two words in the [`History`].

mod attendant;
mod history;
mod leftovers;
mod process;
mod sleepers;
mod state;
mod timing;

use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use oxmpi_btl::Fault;
use oxmpi_btl::settings::{Setting, Settings};
use oxmpi_pmi::control::FromRank;
use oxmpi_pmi::report::Report;

use attendant::Attendant;
pub(super) use attendant::polled_in_vain;
use history::History;
pub(super) use leftovers::{at_finalize, mismatch};
pub(super) use sleepers::Blocked;
use sleepers::Sleepers;
use timing::Timing;

use super::Runtime;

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

pub(super) const SETTINGS: &[Setting] = &[REPORT_AFTER, STRICT];

/// What diagnosis keeps for one runtime.
#[derive(Default)]
pub(super) struct Diagnosis {
    /// Present if `mpirun` wants statistics or a trace.
    pub(super) timing: Option<Box<Timing>>,
    pub(super) history: History,
    report_after: Option<Duration>,
    pub(super) is_strict: bool,
    pub(super) tolerated: Mutex<Vec<&'static str>>,
    vain_polls: AtomicU32,
    sleepers: Sleepers,
    attendant: Mutex<Attendant>,
}

impl Diagnosis {
    pub(super) fn from_settings(settings: &Settings) -> Result<Self, Fault> {
        let seconds = settings.number(&REPORT_AFTER, 0, u32::MAX.into())?;
        let report_after = (seconds > 0).then(|| Duration::from_secs(seconds));
        Ok(Self {
            timing: Timing::from_settings(settings),
            report_after,
            is_strict: settings.switch(&STRICT)?,
            ..Self::default()
        })
    }
}

/// Sends `report` if there is an `mpirun`, and says whether that worked. Its loss shows elsewhere.
fn tell(runtime: &Runtime, report: &Report) -> bool {
    let channel = runtime.launcher().and_then(|launcher| launcher.channel());
    channel.is_some_and(|channel| channel.send(&FromRank::Report(report.encode())).is_ok())
}
