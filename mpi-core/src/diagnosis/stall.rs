//! When a blocked rank speaks: in answer to `mpirun`, or because it has waited long.

use std::time::{Duration, Instant};

use oxmpi_base::{Error, ErrorKind};
use oxmpi_diagnosis::{Command, Report, State};
use oxmpi_pmi::control::ToRank;
use oxmpi_progress::{Blocked, Progress};

use super::reporter::Reporter;
use super::timing::Timing;
use super::{process, state};

/// How long nothing must move before a rank says that it has stalled, and how often it checks again.
const STALL: Duration = Duration::from_secs(1);
/// The same for a rank that has a doubt, none of whose threads may compute meanwhile.
const DOUBTFUL_STALL: Duration = Duration::from_secs(10);
/// A process computes if it uses more than this in one [`STALL`].
const IDLE_CPU: Duration = Duration::from_millis(50);

/// The rank that is being watched.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) progress: &'a Progress,
    pub(super) reporter: &'a Reporter,
    pub(super) timing: Option<&'a Timing>,
}

pub(super) struct StallDetector {
    report_after: Option<Duration>,
    wait: Option<Wait>,
}

/// A time for which the same threads have slept.
struct Wait {
    epoch: u64,
    since: Instant,
    /// Its age at the next check.
    next_check: Duration,
    reported: Reported,
    has_printed: bool,
    /// The processor time at the last check, and the wait's age when that last grew.
    cpu: Duration,
    idle_from: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reported {
    Nothing,
    StalledWithDoubt,
    Stalled,
}

impl StallDetector {
    pub(super) fn new(report_after: Option<Duration>) -> Self {
        Self { report_after, wait: None }
    }

    /// Does what is due, and says when more will be.
    pub(super) fn before_sleep(&mut self, rank: Subject<'_>) -> Option<Duration> {
        let (epoch, now) = (Blocked::epoch(rank.progress), Instant::now());
        self.wait.take_if(|wait| wait.epoch != epoch);
        let wait = self.wait.get_or_insert(Wait {
            epoch,
            since: now,
            next_check: STALL,
            reported: Reported::Nothing,
            has_printed: false,
            cpu: Duration::ZERO,
            idle_from: Duration::ZERO,
        });
        let age = now - wait.since;
        if age >= wait.next_check {
            wait.check(rank, age, self.report_after);
        }
        let timeout = (wait.next_check != Duration::MAX).then(|| wait.next_check - age);
        self.answer(rank);
        timeout
    }

    /// Carries out `mpirun`'s commands. Of several queries, it answers the last.
    pub(super) fn answer(&self, Subject { progress, reporter, timing }: Subject<'_>) {
        let Some(channel) = reporter.channel() else { return };
        let (mut query, mut has_lent) = (None, false);
        let lost = |cause: oxmpi_pmi::Error| progress.abort(1, &cause.to_string());
        while let Some(ToRank::Command(bytes)) = channel.try_receive().unwrap_or_else(lost) {
            match Command::decode(&bytes) {
                Some(Command::Query { round }) => query = Some(round),
                Some(Command::LendCredit) => has_lent |= progress.lend_credit(),
                None => {}
            }
        }
        let Some(round) = query else { return };
        // The job may be about to be ended.
        timing.inspect(|timing| timing.send_spans(reporter));
        let state = state::current(reporter, progress);
        let is_stalled = !has_lent
            && (self.wait.as_ref()).is_some_and(|wait| {
                wait.reported != Reported::Nothing && wait.epoch == state.epoch
            });
        reporter.send(&Report::State { round, state: State { is_stalled, ..state } });
    }
}

impl Wait {
    #[cold]
    fn check(&mut self, rank: Subject<'_>, age: Duration, report_after: Option<Duration>) {
        if self.reported != Reported::Stalled {
            self.report_stall(rank, age);
        }
        let print_at = report_after.filter(|_| !self.has_printed);
        if print_at.is_some_and(|due| age >= due) {
            self.has_printed = true;
            let words = state::current(rank.reporter, rank.progress).describe_alone();
            rank.reporter.warn(&format!("blocked for {} s: it {words}", age.as_secs()));
        }
        let again = if self.reported == Reported::Stalled { Duration::MAX } else { age + STALL };
        self.next_check = print_at.filter(|&due| age < due).map_or(again, |due| due.min(again));
    }

    fn report_stall(&mut self, rank: Subject<'_>, age: Duration) {
        let cpu = process::cpu_time();
        if cpu.saturating_sub(std::mem::replace(&mut self.cpu, cpu)) > IDLE_CPU {
            self.idle_from = age;
        }
        let blocked = Blocked::of(rank.progress);
        let stalled = match process::doubt(rank.progress, rank.reporter, blocked) {
            None => Reported::Stalled,
            Some(_) if age - self.idle_from >= DOUBTFUL_STALL => Reported::StalledWithDoubt,
            Some(_) => return,
        };
        let is_news = std::mem::replace(&mut self.reported, stalled) != stalled;
        if is_news && !rank.reporter.send(&Report::Stalled) {
            self.judge_alone(rank);
        }
    }

    /// Without `mpirun`, a rank cannot know whether the job has stalled too, so it lends credit as if
    /// it had. The only rank of a job does know.
    fn judge_alone(&self, Subject { progress, reporter, .. }: Subject<'_>) {
        if progress.is_withholding_credit() {
            let mistake = || {
                let text = "this rank has stalled while it has no room for more messages without \
                            receives, so it gives them more memory: post receives sooner, or raise \
                            OXMPI_UNEXPECTED_BUDGET";
                Error::new(ErrorKind::NoMemory, text)
            };
            match progress.tolerate("sends that need buffering", mistake) {
                Ok(()) => _ = progress.lend_credit(),
                Err(error) => progress.abort(1, &error.to_string()),
            }
            return;
        }
        if reporter.size > 1 {
            return;
        }
        let state = state::current(reporter, progress);
        if state.epoch == self.epoch && state.is_blocked() && state.doubt.is_none() {
            progress.abort(1, &format!("deadlock: the only rank {}", state.describe_alone()));
        }
    }
}
