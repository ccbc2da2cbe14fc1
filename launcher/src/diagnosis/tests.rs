use oxmpi_diagnosis::{Action, Listing, Operation, Wait};

use super::*;
use crate::protocol::{Down, Node, Order, Proc};

/// A job of three ranks, of which 0 and 1 are blocked in sends to each other that lack credit.
struct Blocked {
    diagnosis: Diagnosis,
    roster: Roster,
    /// What each rank has sent and received.
    frames: u64,
    is_stalled: bool,
}

impl Blocked {
    fn new(is_strict: bool) -> Self {
        let procs = (0..3).map(|rank| Proc { rank, program: 0 }).collect();
        let roster = Roster::new(&[Node { name: "a".into(), procs, options: Default::default() }]);
        let diagnosis = Diagnosis::new(&Options::default(), 3, is_strict).unwrap();
        Self { diagnosis, roster, frames: 5, is_stalled: true }
    }

    fn state(&self, rank: u32) -> State {
        let peer = (rank < 2).then_some(rank ^ 1);
        let send = Operation { action: Action::SendWithoutCredit, peer, ..Operation::default() };
        let awaited = Listing { shown: vec![send], omitted: 0 };
        State {
            is_stalled: self.is_stalled,
            frames_sent: self.frames,
            frames_received: self.frames,
            short_of_credit: peer.into_iter().collect(),
            waits: vec![Wait { awaited, ..Wait::default() }],
            ..State::default()
        }
    }

    /// Stalls every rank, and gives those that are then told to lend.
    fn stall(&mut self, can_lend: bool) -> Vec<u32> {
        self.is_stalled = true;
        for rank in 0..3 {
            self.diagnosis.report(&mut self.roster, rank, Report::Stalled.encode());
        }
        self.obey(can_lend)
    }

    fn obey(&mut self, can_lend: bool) -> Vec<u32> {
        let mut lenders = Vec::new();
        while !self.roster.orders.is_empty() {
            let order = self.roster.orders.remove(0);
            let (Down::All(Order::Command(to, bytes)) | Down::To(_, Order::Command(to, bytes))) =
                order
            else {
                continue;
            };
            match Command::decode(&bytes).unwrap() {
                Command::LendCredit => {
                    lenders.push(to.unwrap());
                    self.frames += u64::from(can_lend);
                    self.is_stalled = !can_lend;
                }
                Command::Query { round } => (0..3).for_each(|rank| {
                    let answer = Report::State { round, state: self.state(rank) };
                    self.diagnosis.report(&mut self.roster, rank, answer.encode());
                }),
            }
        }
        lenders
    }

    fn verdict(&self) -> &str {
        self.roster.verdict().and_then(|verdict| verdict.message.as_deref()).unwrap_or_default()
    }
}

#[test]
fn credit_is_lent_with_one_warning_until_the_receivers_reach_their_limit() {
    let mut job = Blocked::new(false);
    for _ in 0..3 {
        assert_eq!((job.stall(true), job.verdict()), (vec![0, 1], ""));
    }
    assert_eq!(job.stall(false), [0, 1]);
    assert!(job.verdict().starts_with("deadlock"));
    assert!(matches!(&job.roster.messages[..], [warning] if warning.contains("on ranks 0-1")));
}

#[test]
fn a_strict_job_is_lent_no_credit() {
    let mut job = Blocked::new(true);
    assert_eq!(job.stall(true), []);
    assert!(job.verdict().contains("stalled for credit"));
}

#[test]
fn a_cycle_is_claimed_only_of_a_job_that_has_stopped() {
    for is_stalled in [false, true] {
        let mut job = Blocked { is_stalled, ..Blocked::new(true) };
        job.diagnosis.describe(&mut job.roster);
        job.obey(false);
        let report = &job.roster.messages[0];
        assert_eq!(report.contains("in a cycle"), is_stalled, "{report}");
    }
}
