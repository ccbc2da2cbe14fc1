use super::*;
use crate::protocol::Proc;

/// Rank 0 on `a` and ranks 1 and 2 on `b`, all past `MPI_Init`.
fn running() -> Roster {
    let node = |name: &str, ranks: &[u32]| Node {
        name: name.into(),
        procs: ranks.iter().map(|&rank| Proc { rank, program: 0 }).collect(),
        options: Default::default(),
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
    roster.aborted(0, 1, "lost rank 1", true);
    roster.exited(0, Exit::Status(1));
    roster.exited(1, Exit::Signal(libc::SIGSEGV));
    roster.exited(2, Exit::Status(3));
    assert_eq!(verdict(&roster), (139, "rank 1 on b was killed by SIGSEGV"));
}

#[test]
fn our_own_signals_are_not_mistaken_for_the_cause() {
    let mut roster = running();
    roster.aborted(0, 1, "lost rank 1", true);
    roster.advance(Instant::now() + SYMPTOM_DELAY);
    roster.exited(1, Exit::Signal(libc::SIGTERM));
    assert_eq!(verdict(&roster), (1, "rank 0 on a: lost rank 1"));
}

#[test]
fn any_failure_orders_every_rank_killed_within_a_second() {
    let failures: [fn(&mut Roster); _] = [
        |roster| roster.exited(1, Exit::Status(0)),
        |roster| roster.aborted(1, 256, "lost rank 2", true),
        |roster| roster.disconnected(1),
    ];
    for fail in failures {
        let mut roster = running();
        fail(&mut roster);
        let (now, due) = (Instant::now(), roster.deadline().unwrap());
        roster.advance(due);
        let [Down::All(Order::End { signal: Some(_), grace })] = roster.orders[..] else {
            panic!("{:?}", roster.orders);
        };
        assert!(due + grace < now + Duration::from_secs(1));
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
fn each_kind_of_warning_is_printed_once() {
    let mut roster = running();
    (0..3).for_each(|rank| roster.warn_once(rank, "CMA".into(), &format!("no CMA {rank}")));
    assert_eq!(roster.messages, ["warning from rank 0 on a: no CMA 0"]);
}

#[test]
fn a_wrapper_that_exits_soon_after_its_program_gives_the_status() {
    let mut roster = running();
    roster.aborted(0, 1, "lost rank 1", true);
    roster.disconnected(1);
    assert!(verdict(&roster).1.starts_with("rank 1 on b: its MPI process ended"));
    roster.exited(1, Exit::Status(139));
    assert_eq!(verdict(&roster).0, 139);
}

#[test]
fn a_failure_after_finalize_ends_the_others_only_if_they_initialize_again() {
    let mut roster = running();
    (0..2).for_each(|rank| roster.finalized(rank));
    roster.exited(1, Exit::Status(2));
    assert!(!roster.is_ending());
    roster.initialized(0);
    assert!(roster.is_ending());
    assert_eq!(verdict(&roster), (2, "rank 1 on b exited with status 2"));
}
