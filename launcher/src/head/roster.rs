//! The state of every rank, and the decision on how the job ends.
//!
//! One failure sets off others, so only the first cause is kept. A failure is followed by a short
//! respite, in which other ranks can print what they were about to, and then by `SIGTERM` and
//! `SIGKILL`. All of that takes less than a second.

use std::collections::HashSet;
use std::ffi::c_int;
use std::time::{Duration, Instant};

use crate::placement::node_of_each_rank;
use crate::protocol::{Down, Node, Order};
use crate::sys::children::Exit;
use crate::sys::signals;

const RESPITE: Duration = Duration::from_millis(150);
/// After `MPI_Finalize` no rank is stuck, and after the loss of a peer the cause is on its way.
const LONG_RESPITE: Duration = Duration::from_millis(500);
/// Between `SIGTERM` and `SIGKILL`.
const GRACE: Duration = Duration::from_millis(250);
/// How long the descendants of ranks may go on writing after a job has ended well.
const LINGER: Duration = Duration::from_secs(2);
/// How many different warnings are remembered, so as not to be repeated.
const MOST_WARNINGS: usize = 10_000;

/// How far a rank has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// It has not called `MPI_Init`, and may not be running yet.
    #[default]
    Started,
    Initialized,
    Finalized,
    Exited,
}

#[derive(Clone, Copy, Default)]
struct Member {
    phase: Phase,
    /// A script may run several MPI programs, one after another.
    initializations: u32,
    has_said_why: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub status: u8,
    pub message: Option<String>,
    /// It reports the loss of a peer, so the peer's own end would be a better one.
    is_hearsay: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Running,
    Respite(Instant),
    /// The daemons have been told to end.
    Ending,
}

pub struct Roster {
    hosts: Vec<String>,
    node_of: Vec<u32>,
    members: Vec<Member>,
    living: usize,
    most_initializations: u32,
    /// Of the ranks that have exited, the one that initialized least often.
    least_initialized: Option<(u32, u32)>,
    warnings: HashSet<String>,
    stage: Stage,
    verdict: Option<Verdict>,
    /// For the daemons.
    pub(super) orders: Vec<Down>,
    /// For the user.
    pub(super) messages: Vec<String>,
}

impl Roster {
    pub fn new(nodes: &[Node]) -> Self {
        let node_of = node_of_each_rank(nodes);
        Self {
            hosts: nodes.iter().map(|node| node.name.clone()).collect(),
            members: vec![Member::default(); node_of.len()],
            living: node_of.len(),
            node_of,
            most_initializations: 0,
            least_initialized: None,
            warnings: HashSet::new(),
            stage: Stage::Running,
            verdict: None,
            orders: Vec::new(),
            messages: Vec::new(),
        }
    }

    pub fn size(&self) -> u32 {
        self.members.len() as u32
    }

    pub fn host_of(&self, rank: u32) -> &str {
        self.host(self.node_of(rank))
    }

    pub fn phase(&self, rank: u32) -> Phase {
        self.members[rank as usize].phase
    }

    /// Whether the job has failed, or all its ranks have exited.
    pub fn is_ending(&self) -> bool {
        self.stage != Stage::Running
    }

    /// Sends `bytes` to every rank. One that is not reading gets them late, or not at all.
    pub fn query_all(&mut self, bytes: Vec<u8>) {
        self.orders.push(Down::All(Order::Query(bytes.into())));
    }

    /// Prints `text`, which may have several lines, on standard error.
    pub fn say(&mut self, text: impl Into<String>) {
        self.messages.push(text.into());
    }

    /// Ends the job now. Unless it had already failed, `message` is the last thing printed.
    pub fn end(&mut self, status: u8, message: impl Into<String>) {
        self.stop(status, Some(message.into()));
    }

    pub(super) fn stop(&mut self, status: u8, message: Option<String>) {
        // Our signals cannot have caused this, so it replaces hearsay at any stage.
        self.verdict.take_if(|verdict| verdict.is_hearsay);
        self.verdict.get_or_insert(Verdict { status, message, is_hearsay: false });
        if self.stage != Stage::Ending {
            self.order_end(Some(libc::SIGTERM), GRACE);
        }
    }

    /// Passes on a `signal` that `whom` got, and kills the ranks after `grace`.
    pub(super) fn interrupt(&mut self, signal: c_int, whom: &str, grace: Duration) {
        let message = Some(format!("ended the job because {whom} got {}", signals::name(signal)));
        let status = signals::status(signal);
        self.verdict.get_or_insert(Verdict { status, message, is_hearsay: false });
        if self.stage != Stage::Ending || grace.is_zero() {
            self.order_end(Some(signal), grace);
        }
    }

    pub(super) fn node_of(&self, rank: u32) -> u32 {
        self.node_of[rank as usize]
    }

    pub(super) fn host(&self, node: u32) -> &str {
        self.hosts.get(node as usize).map_or("an unknown host", |host| host)
    }

    pub(super) fn verdict(&self) -> Option<&Verdict> {
        self.verdict.as_ref()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        if let Stage::Respite(until) = self.stage { Some(until) } else { None }
    }

    pub(super) fn advance(&mut self, now: Instant) {
        match self.stage {
            Stage::Running if self.living == 0 => self.order_end(None, LINGER),
            Stage::Respite(until) if self.living == 0 || now >= until => {
                self.order_end(Some(libc::SIGTERM), GRACE);
            }
            _ => {}
        }
    }

    pub(super) fn initialized(&mut self, rank: u32) {
        let member = &mut self.members[rank as usize];
        if member.phase == Phase::Exited {
            return;
        }
        if std::mem::replace(&mut member.phase, Phase::Initialized) == Phase::Initialized {
            return self.blame(rank, " started an MPI program before its last had finalized", 1);
        }
        member.initializations += 1;
        self.most_initializations = self.most_initializations.max(member.initializations);
        self.check_attendance();
    }

    pub(super) fn finalized(&mut self, rank: u32) {
        if self.phase(rank) == Phase::Initialized {
            self.members[rank as usize].phase = Phase::Finalized;
        }
    }

    pub(super) fn warned(&mut self, rank: u32, message: String) {
        if !self.warnings.contains(&message) {
            self.say(format!("warning from rank {rank} on {}: {message}", self.host_of(rank)));
            if self.warnings.len() < MOST_WARNINGS {
                self.warnings.insert(message);
            }
        }
    }

    pub(super) fn gave_up(&mut self, rank: u32, status: i32, message: &str, lost_peer: bool) {
        if std::mem::replace(&mut self.members[rank as usize].has_said_why, true) {
            return;
        }
        // A status of 256 must not become success.
        let status = if status == 0 { 0 } else { (status as u8).max(1) };
        let verdict = self.against(rank, &format!(": {message}"), status);
        let respite = if lost_peer { LONG_RESPITE } else { RESPITE };
        self.fail(Verdict { is_hearsay: lost_peer, ..verdict }, respite);
    }

    pub(super) fn exited(&mut self, rank: u32, exit: Exit) {
        let member = self.members[rank as usize];
        if member.phase == Phase::Exited {
            return;
        }
        self.members[rank as usize].phase = Phase::Exited;
        self.living -= 1;
        match (member.phase, exit) {
            _ if member.has_said_why => {}
            (Phase::Initialized, Exit::Status(status)) => {
                self.blame(rank, &format!(" {exit} without calling MPI_Finalize"), status.max(1));
            }
            (_, Exit::Status(0)) => {
                let this = (member.initializations, rank);
                self.least_initialized = Some(self.least_initialized.map_or(this, |l| l.min(this)));
                self.check_attendance();
            }
            (Phase::Finalized, _) => {
                self.fail(self.against(rank, &format!(" {exit}"), exit.status()), LONG_RESPITE);
            }
            _ => self.blame(rank, &format!(" {exit}"), exit.status()),
        }
    }

    /// `MPI_Init` waits for every rank, so it would hang if one has left.
    fn check_attendance(&mut self) {
        if let Some((initializations, rank)) = self.least_initialized
            && initializations < self.most_initializations
        {
            self.blame(rank, " exited without calling MPI_Init, in which others wait for it", 1);
        }
    }

    fn against(&self, rank: u32, deed: &str, status: u8) -> Verdict {
        let message = Some(format!("rank {rank} on {}{deed}", self.host_of(rank)));
        Verdict { status, message, is_hearsay: false }
    }

    fn blame(&mut self, rank: u32, deed: &str, status: u8) {
        self.fail(self.against(rank, deed, status), RESPITE);
    }

    fn fail(&mut self, verdict: Verdict, respite: Duration) {
        let until = Instant::now() + respite;
        match (self.stage, &self.verdict) {
            (Stage::Running, _) => self.stage = Stage::Respite(until),
            (Stage::Respite(before), Some(old)) if old.is_hearsay && !verdict.is_hearsay => {
                self.stage = Stage::Respite(before.min(until));
            }
            _ => return,
        }
        self.verdict = Some(verdict);
    }

    fn order_end(&mut self, signal: Option<c_int>, grace: Duration) {
        self.stage = Stage::Ending;
        self.orders.push(Down::All(Order::End { signal, grace }));
    }
}

#[cfg(test)]
mod tests;
