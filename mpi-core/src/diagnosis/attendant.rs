//! When a blocked rank speaks: in answer to `mpirun`, or because it has waited long.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use oxmpi_btl::Fault;
use oxmpi_pmi::control::ToRank;
use oxmpi_pmi::report::{Query, Report, State};

use super::{process, state, tell};
use crate::Runtime;

/// How long nothing must move before a rank says that it has stalled, and how often it looks again.
const STALL: Duration = Duration::from_secs(1);
/// The same for a rank that has a doubt, none of whose threads may compute meanwhile.
const DOUBTFUL_STALL: Duration = Duration::from_secs(10);
/// A process computes if it uses more than this in one [`STALL`].
const IDLE_CPU: Duration = Duration::from_millis(50);
/// How soon a thread comes back if another is attending.
const RETRY: Duration = Duration::from_millis(10);

/// What has been said during one spell. One thread has it at a time, which keeps reports in order.
#[derive(Default)]
pub(super) struct Attendant {
    spell: u64,
    since: Option<Instant>,
    /// The age of the spell at which to look at it again.
    next_look: Duration,
    said: Said,
    has_printed: bool,
    /// The processor time at the last look, and the age of the spell when it last grew.
    cpu: Duration,
    idle_from: Duration,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Said {
    #[default]
    Nothing,
    StalledWithDoubt,
    Stalled,
}

/// Does what is due, and says when more will be.
pub(super) fn before_sleep(runtime: &Runtime) -> Option<Duration> {
    runtime.launcher()?;
    let diagnosis = runtime.diagnosis();
    let Ok(mut attendant) = diagnosis.attendant.try_lock() else { return Some(RETRY) };
    let (spell, now) = (diagnosis.sleepers.spell(), Instant::now());
    if spell != attendant.spell {
        *attendant =
            Attendant { spell, since: Some(now), next_look: STALL, ..Attendant::default() };
    }
    let age = now - attendant.since?;
    if age >= attendant.next_look {
        attendant.look(runtime, age);
    }
    attendant.answer(runtime);
    (attendant.next_look != Duration::MAX).then(|| attendant.next_look - age)
}

/// Lets a rank that tests in a loop, and so never sleeps, answer `mpirun` now and then.
#[inline]
pub(crate) fn polled_in_vain(runtime: &Runtime, has_yielded: bool) {
    // Reading the channel costs as much as some tens of polls, or one yield.
    const INTERVAL: u32 = 4096;
    let diagnosis = runtime.diagnosis();
    let count = diagnosis.vain_polls.load(Relaxed) + if has_yielded { INTERVAL / 32 } else { 1 };
    diagnosis.vain_polls.store(count % INTERVAL, Relaxed);
    if count >= INTERVAL
        && let Ok(attendant) = diagnosis.attendant.try_lock()
    {
        attendant.answer(runtime);
    }
}

impl Attendant {
    /// Answers the last query that has come.
    #[inline(never)]
    fn answer(&self, runtime: &Runtime) {
        let Some(channel) = runtime.launcher().and_then(|launcher| launcher.channel()) else {
            return;
        };
        let lost = |cause: oxmpi_pmi::Error| Fault::new(cause.to_string());
        let messages = std::iter::from_fn(|| runtime.survive(channel.try_receive().map_err(lost)));
        let queries = messages.filter_map(|ToRank::Query(bytes)| Query::decode(&bytes));
        if let Some(Query { round }) = queries.last() {
            // The job may be about to be ended.
            runtime.diagnosis().timing.iter().for_each(|timing| timing.send_spans(runtime));
            let state = state::current(runtime);
            let is_stalled = self.said != Said::Nothing && state.spell == self.spell;
            tell(runtime, &Report::State { round, state: State { is_stalled, ..state } });
        }
    }

    #[cold]
    fn look(&mut self, runtime: &Runtime, age: Duration) {
        let diagnosis = runtime.diagnosis();
        if self.said != Said::Stalled {
            self.announce(runtime, age);
        }
        let print_at = diagnosis.report_after.filter(|_| !self.has_printed);
        if print_at.is_some_and(|due| age >= due) {
            self.has_printed = true;
            let words = state::current(runtime).describe_alone();
            runtime.warn(&format!("blocked for {} s: it {words}", age.as_secs()));
        }
        let again = if self.said == Said::Stalled { Duration::MAX } else { age + STALL };
        self.next_look = print_at.filter(|&due| age < due).map_or(again, |due| due.min(again));
    }

    fn announce(&mut self, runtime: &Runtime, age: Duration) {
        let (_, blocked) = runtime.diagnosis().sleepers.undisturbed(runtime);
        let cpu = process::cpu_time();
        if cpu.saturating_sub(std::mem::replace(&mut self.cpu, cpu)) > IDLE_CPU {
            self.idle_from = age;
        }
        let said = match process::doubt(runtime, blocked.len()) {
            None => Said::Stalled,
            Some(_) if age - self.idle_from >= DOUBTFUL_STALL => Said::StalledWithDoubt,
            Some(_) => return,
        };
        if std::mem::replace(&mut self.said, said) != said && !tell(runtime, &Report::Stalled) {
            self.judge_alone(runtime);
        }
    }

    /// The only rank of a job needs no `mpirun` to know that nothing will come.
    fn judge_alone(&self, runtime: &Runtime) {
        if runtime.size() > 1 {
            return;
        }
        let state = state::current(runtime);
        if state.spell == self.spell && state.is_blocked() && state.doubt.is_none() {
            runtime.abort(1, &format!("deadlock: the only rank {}", state.describe_alone()));
        }
    }
}
