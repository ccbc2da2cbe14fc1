//! Timing waits, for `mpirun --stats` and `--trace`.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use oxmpi_btl::Busy;
use oxmpi_diagnosis::{Counter, Report, Span, Stats};

use super::reporter::Reporter;

/// The most waits that a rank keeps before it sends them on.
const BATCH: usize = 2048;

pub(super) struct Timing {
    is_tracing: bool,
    start: Instant,
    /// The start, since 1970.
    date: Duration,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    totals: Vec<(&'static str, Duration)>,
    waits: Vec<Timed>,
}

struct Timed {
    call: &'static str,
    thread: u32,
    from: Instant,
    to: Instant,
}

impl Timing {
    pub(super) fn new(is_tracing: bool) -> Self {
        let date = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { is_tracing, start: Instant::now(), date, log: Mutex::default() }
    }

    /// Notes a wait that has just ended, and that may be the continuation of this thread's last.
    #[cold]
    pub(super) fn record(
        &self,
        reporter: &Reporter,
        call: &'static str,
        from: Instant,
        continues: bool,
    ) {
        let (to, thread) = (Instant::now(), thread_number());
        let mut log = self.log();
        match log.totals.iter_mut().find(|(known, _)| *known == call) {
            Some((_, total)) => *total += to - from,
            None => log.totals.push((call, to - from)),
        }
        if !self.is_tracing {
            return;
        }
        let last = log.waits.iter_mut().rev().find(|wait| wait.thread == thread);
        match last.filter(|last| continues && last.call == call) {
            Some(last) => last.to = to,
            None => log.waits.push(Timed { call, thread, from, to }),
        }
        let is_full = log.waits.len() >= BATCH;
        drop(log);
        if is_full {
            self.send_spans(reporter);
        }
    }

    pub(super) fn send_spans(&self, reporter: &Reporter) {
        let waits = std::mem::take(&mut self.log().waits);
        let spans = waits.iter().map(|wait| Span {
            call: wait.call.into(),
            thread: wait.thread,
            start: nanoseconds(self.date + (wait.from - self.start)),
            duration: nanoseconds(wait.to - wait.from),
        });
        if !waits.is_empty() {
            reporter.send(&Report::Trace(spans.collect()));
        }
    }

    pub(super) fn finish(&self, reporter: &Reporter, engine: &oxmpi_pml::Stats) {
        self.send_spans(reporter);
        let counter = |name: &str, value| Counter { name: name.into(), value };
        let mut totals = Vec::new();
        for traffic in &engine.traffic {
            let own = [
                ("messages sent", traffic.messages),
                ("eager bytes", traffic.eager_bytes),
                ("rendezvous bytes, copied", traffic.rendezvous_bytes),
                ("rendezvous bytes, direct", traffic.direct_bytes),
            ];
            let named =
                |&(name, n): &(&str, _)| counter(&format!("{}: {name}", traffic.transport), n);
            totals.extend(own.iter().chain(&traffic.counters).map(named));
        }
        let above = reporter.registry.sources().into_iter().flat_map(|source| source.counters());
        totals.extend(above.map(|(name, value)| counter(name, value)));
        totals.push(counter("back-pressure: no credit", engine.held_for_credit));
        totals.extend(Busy::ALL.iter().zip(engine.stalls).map(|(reason, count)| {
            let name = match reason {
                Busy::Connecting => "back-pressure: connecting",
                Busy::QueueFull => "back-pressure: queue full",
                Busy::NoBuffers => "back-pressure: no buffers",
            };
            counter(name, count)
        }));
        let peaks = [
            ("unexpected messages", engine.most_unexpected),
            ("unexpected bytes", engine.most_unexpected_bytes),
            ("sends and receives in progress", engine.most_operations),
        ];
        let waiting =
            self.log().totals.iter().map(|&(call, it)| counter(call, nanoseconds(it))).collect();
        let peaks = peaks.map(|(name, most)| counter(name, most as u64)).into();
        let elapsed = nanoseconds(self.start.elapsed());
        reporter.send(&Report::Stats(Stats { elapsed, waiting, totals, peaks }));
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos() as u64
}

/// Numbers threads from 0, in the order of their first waits.
fn thread_number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    thread_local!(static NUMBER: u32 = NEXT.fetch_add(1, Relaxed));
    NUMBER.with(|number| *number)
}
