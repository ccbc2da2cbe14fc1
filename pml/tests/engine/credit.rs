//! Flow control, and lending.

use oxmpi_btl::{Rank, sim};
use oxmpi_pml::{Config, Effort, End, Id, Mode, PendingKind};

use crate::job::{Job, pattern, tagged};

#[test]
fn one_senders_flood_keeps_to_the_budget_and_leaves_another_its_minimum() {
    let config = Config { budget: 64 << 10, pair_minimum: 8 << 10, ..Config::default() };
    for seed in 0..20 {
        let mut job = Job::new(3, sim::Config::harsh(seed), config);
        let flood = Vec::from_iter(
            (0..500).map(|tag| job.send(1, 0, tagged(tag), pattern(64), Mode::Standard)),
        );
        let modest = Vec::from_iter(
            (0..30).map(|tag| job.send(2, 0, tagged(tag), pattern(64), Mode::Standard)),
        );
        for send in modest {
            assert_eq!(job.end_of_send(2, send), End::Sent);
        }
        let is_held = |it: &oxmpi_pml::Pending| it.kind == PendingKind::SendWithoutCredit;
        assert!(job.0[1].snapshot().pending.iter().any(is_held));

        // The last can be had out of order, and room goes to held messages with no receive.
        job.expect(0, 1, tagged(499), 64);
        (0..400).for_each(|tag| job.expect(0, 1, tagged(tag), 64));
        for send in flood {
            assert_eq!(job.end_of_send(1, send), End::Sent);
        }
        assert!(job.0[0].stats().most_unexpected_bytes <= config.bound(3));
    }
}

#[test]
fn a_sender_whose_receives_are_waiting_comes_to_have_the_credit_that_it_needs() {
    let config = Config { budget: 1 << 20, ..Config::default() };
    let mut job = Job::new(16, sim::Config::calm(), config);
    let mut held_in_burst = |messages| {
        let before = job.0[1].stats().held_for_credit;
        let receives =
            Vec::from_iter((0..messages).map(|tag| job.post(0, 1, tagged(tag), pattern(1000))));
        let sends = Vec::from_iter(
            (0..messages).map(|tag| job.send(1, 0, tagged(tag), pattern(1000), Mode::Standard)),
        );
        assert!(receives.into_iter().all(|receive| job.finish(0, receive).end == End::Received));
        assert!(sends.into_iter().all(|send| job.end_of_send(1, send) == End::Sent));
        job.0[1].stats().held_for_credit - before
    };
    let held = [50; 4].map(&mut held_in_burst);
    assert!(held[0] > 0 && held[3] == 0, "{held:?}");
    // A quarter of the budget is all that is ever granted.
    assert!([400; 4].map(&mut held_in_burst)[3] >= 150);
}

#[test]
fn sends_in_a_row_find_the_credit_that_has_come_back_meanwhile() {
    let config = Config { budget: 0, pair_minimum: 8 << 10, ..Config::default() };
    let mut job = Job::new(2, sim::Config::calm(), config);
    for tag in 0..200 {
        let receive = job.post(0, 1, tagged(tag), pattern(100));
        job.send(1, 0, tagged(tag), pattern(100), Mode::Nonblocking);
        while job.0[0].progress(Effort::Full).unwrap() {}
        assert_eq!(job.0[0].finish(receive).map(|it| it.end), Some(End::Received), "tag {tag}");
    }
    assert_eq!(job.0[1].stats().held_for_credit, 0);
    // Whoever waits must hear that those polls took frames.
    assert!(job.0[1].progress(Effort::Full).unwrap());
}

/// Makes blocking sends, with tags from `sent` on, up to `total` or the first that cannot end.
fn send_until_blocked(job: &mut Job, to: Rank, sent: &mut i32, total: i32) -> Option<Id> {
    while *sent < total {
        let send = job.send(0, to, tagged(*sent), pattern(8), Mode::Standard);
        *sent += 1;
        job.settle();
        if send.is_some_and(|send| job.0[0].finish(send).is_none()) {
            return send;
        }
    }
    None
}

/// Lends whenever the sender is blocked. Gives the number of loans, and of sends that started.
fn send_with_loans(job: &mut Job, to: Rank, total: i32) -> (u32, i32) {
    let (mut loans, mut sent) = (0, 0);
    while let Some(blocked) = send_until_blocked(job, to, &mut sent, total) {
        let receiver = &mut job.0[to as usize];
        let would_lend = receiver.is_withholding_credit();
        assert_eq!(receiver.lend_credit(), would_lend);
        if !would_lend {
            break;
        }
        loans += 1;
        assert_eq!(job.finish(0, blocked).end, End::Sent);
    }
    (loans, sent)
}

fn small() -> Config {
    Config { budget: 8 << 10, pair_minimum: 1 << 10, lending_limit: 32, ..Config::default() }
}

#[test]
fn a_few_loans_let_a_big_backlog_through_in_order() {
    for (seed, to) in (0..6).flat_map(|seed| [(seed, 1), (seed, 0)]) {
        let mut job = Job::new(2, sim::Config::harsh(seed), small());
        // Each costs 200 bytes, so these are 24 budgets.
        assert_eq!(send_with_loans(&mut job, to, 1000), (6, 1000));
        assert!(job.0[0].stats().held_for_credit < 300, "loans give the sender its credit back");
        for tag in 0..1000 {
            let receive = job.post(to, 0, tagged(oxmpi_pml::ANY_TAG), pattern(8));
            assert_eq!(job.finish(to, receive).message.label.tag, tag);
        }
    }
}

#[test]
fn a_runaway_sender_stops_at_the_ceiling() {
    for config in [small(), Config { lending_limit: 1, ..small() }] {
        let mut job = Job::new(2, sim::Config::calm(), config);
        assert!(send_with_loans(&mut job, 1, 100_000).1 < 1400);
        let stats = job.0[1].stats();
        assert_eq!(stats.credit_lent, config.lending_ceiling());
        assert!(stats.most_unexpected_bytes <= config.budget * config.lending_limit as usize);
    }
}

#[test]
fn nothing_is_lent_to_sends_that_wait_for_a_receive() {
    let mut job = Job::new(2, sim::Config::calm(), small());
    job.send(0, 1, tagged(0), pattern(8), Mode::Synchronous);
    job.send(0, 1, tagged(0), pattern(70_000), Mode::Standard);
    job.settle();
    assert!(!job.0[1].is_withholding_credit() && !job.0[1].lend_credit());
}

#[test]
fn room_in_the_pool_goes_to_waiting_senders_in_turn() {
    // These messages are too long for a sender's reserve, and the pool holds one.
    let config = Config { budget: 4 << 10, pair_minimum: 256, ..Config::default() };
    let mut job = Job::new(3, sim::Config::calm(), config);
    for tag in 0..5 {
        job.send(1, 0, tagged(tag), pattern(1500), Mode::Standard);
    }
    job.settle();
    let late = job.send(2, 0, tagged(0), pattern(1500), Mode::Standard);
    job.settle();
    (0..2).for_each(|tag| job.expect(0, 1, tagged(tag), 1500));
    assert_eq!(job.end_of_send(2, late), End::Sent);
}

#[test]
fn the_eager_limit_falls_with_each_senders_credit() {
    let limit = |ranks| {
        let mut network = sim::Config::calm();
        network.limits.eager = 1 << 20;
        Job::new(ranks, network, Config::default()).0[0].eager_limit()
    };
    assert_eq!([2, 64].map(limit), [1 << 20, (192 << 10) - 192]);
}
