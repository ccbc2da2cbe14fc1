use super::*;
use crate::protocol::Seat;

/// Rank 0 on `a` and ranks 1 and 2 on `b`, all past `MPI_Init`.
fn running() -> Roster {
    let node = |name: &str, ranks: &[u32]| Node {
        name: name.into(),
        seats: ranks.iter().map(|&rank| Seat { rank, program: 0 }).collect(),
    };
    let mut roster = Roster::new(&[node("a", &[0]), node("b", &[1, 2])]);
    (0..3).for_each(|rank| roster.initialized(rank));
    roster
}

fn verdict(roster: &Roster) -> (u8, &str) {
    let verdict = roster.verdict().expect("the job has failed");
    (verdict.status, verdict.message.as_deref().unwrap())
}

#[test]
fn a_death_is_reported_in_place_of_the_peer_that_noticed_it() {
    let mut roster = running();
    roster.gave_up(0, 1, "lost rank 1", true);
    roster.exited(0, Exit::Status(1));
    roster.exited(1, Exit::Signal(libc::SIGSEGV));
    roster.exited(2, Exit::Status(3));
    assert_eq!(verdict(&roster), (139, "rank 1 on b was killed by SIGSEGV"));
}

#[test]
fn our_own_signals_are_not_mistaken_for_the_cause() {
    let mut roster = running();
    roster.gave_up(0, 1, "lost rank 1", true);
    roster.advance(Instant::now() + LONG_RESPITE);
    roster.exited(1, Exit::Signal(libc::SIGTERM));
    assert_eq!(verdict(&roster), (1, "rank 0 on a: lost rank 1"));
}

#[test]
fn any_failure_orders_every_rank_killed_within_a_second() {
    let failures: [fn(&mut Roster); _] = [
        |roster| roster.exited(1, Exit::Status(0)),
        |roster| roster.gave_up(1, 256, "lost rank 2", true),
        |roster| {
            roster.finalized(1);
            roster.exited(1, Exit::Status(4));
        },
    ];
    for fail in failures {
        let mut roster = running();
        fail(&mut roster);
        let (now, respite) = (Instant::now(), roster.deadline().unwrap());
        roster.advance(respite);
        let [Down::All(Order::End { signal: Some(_), grace })] = roster.orders[..] else {
            panic!("{:?}", roster.orders);
        };
        assert!(respite + grace < now + Duration::from_secs(1));
        assert_ne!(verdict(&roster).0, 0);
    }
}

#[test]
fn a_rank_that_skips_the_second_of_two_programs_is_named() {
    let mut roster = running();
    (0..3).for_each(|rank| roster.finalized(rank));
    roster.exited(2, Exit::Status(0));
    assert_eq!(roster.verdict(), None);
    roster.initialized(0);
    assert!(verdict(&roster).1.starts_with("rank 2 on b exited without calling MPI_Init"));
}

#[test]
fn the_same_warning_is_printed_once() {
    let mut roster = running();
    (0..3).for_each(|rank| roster.warned(rank, "no CMA".into()));
    assert_eq!(roster.messages, ["warning from rank 0 on a: no CMA"]);
}
