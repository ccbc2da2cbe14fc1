//! Diagnosis, as the progress engine sees it.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use oxmpi_base::{Error, Result};
use oxmpi_btl::Fault;
use oxmpi_pml::Envelope;
use oxmpi_progress::{Progress, Supervisor};

use super::config::Config;
use super::leftovers;
use super::reporter::Reporter;
use super::stall::{StallDetector, Subject};
use super::timing::Timing;

/// How soon a thread comes back if another has the stall detector.
const RETRY: Duration = Duration::from_millis(10);

pub(crate) struct Monitor {
    pub(crate) reporter: Reporter,
    /// Present if `mpirun` wants statistics or a trace.
    timing: Option<Timing>,
    /// One thread has it at a time, which keeps reports in order.
    stalls: Mutex<StallDetector>,
}

impl Monitor {
    pub(crate) fn new(reporter: Reporter, config: Config) -> Self {
        let timing = config.is_timing.then(|| Timing::new(config.is_tracing));
        Self { reporter, timing, stalls: Mutex::new(StallDetector::new(config.report_after)) }
    }

    pub(crate) fn is_timing(&self) -> bool {
        self.timing.is_some()
    }

    /// Judges what is left once every message of the job has arrived.
    pub(crate) fn at_finalize(&self, progress: &Progress) -> Result<()> {
        self.timing.iter().for_each(|timing| timing.finish(&self.reporter, &progress.stats()));
        leftovers::report(&self.reporter, progress)
    }

    fn subject<'a>(&'a self, progress: &'a Progress) -> Subject<'a> {
        Subject { progress, reporter: &self.reporter, timing: self.timing.as_ref() }
    }
}

impl Supervisor for Monitor {
    fn abort(&self, status: i32, fault: &Fault) -> ! {
        self.reporter.abort(status, fault)
    }

    fn mismatch(&self, ours: u64, message: &Envelope) -> Error {
        leftovers::mismatch(&self.reporter, ours, message)
    }

    fn judge_length(&self, ours: u64, message: &Envelope, room: usize) -> Result<()> {
        leftovers::judge_length(&self.reporter, ours, message, room)
    }

    fn tolerate(&self, kind: &'static str, mistake: &dyn Fn() -> Error) -> Result<()> {
        self.reporter.tolerate(kind, mistake)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.reporter.channel().map(AsFd::as_fd)
    }

    fn before_sleep(&self, progress: &Progress) -> Option<Duration> {
        self.reporter.launcher()?;
        let Ok(mut stalls) = self.stalls.try_lock() else { return Some(RETRY) };
        stalls.before_sleep(self.subject(progress))
    }

    fn while_polling(&self, progress: &Progress) {
        if let Ok(stalls) = self.stalls.try_lock() {
            stalls.answer(self.subject(progress));
        }
    }

    fn waited(&self, call: &'static str, start: Instant, is_continuation: bool) {
        if let Some(timing) = &self.timing {
            timing.record(&self.reporter, call, start, is_continuation);
        }
    }
}
