//! What a deadlock report says of a window.

use crate::control::{Claim, Event, LockType};
use crate::lock;
use crate::state::State;

/// The most ranks that a remark names.
const NAMED: usize = 4;

/// Each continues "rank 1 has".
pub(crate) fn of(state: &State) -> Vec<String> {
    let (comm, mut remarks) = (&state.comm, Vec::new());
    let ranks = |ranks: &mut dyn Iterator<Item = usize>| {
        let all = Vec::from_iter(ranks.map(|rank| comm.group().world_rank(rank).to_string()));
        match &all[..] {
            [] => None,
            [only] => Some(format!("rank {only}")),
            _ if all.len() <= NAMED => Some(format!("ranks {}", all.join(", "))),
            _ => Some(format!("ranks {} and {} more", all[..NAMED].join(", "), all.len() - NAMED)),
        }
    };
    let origins = |claims: &[Claim]| ranks(&mut claims.iter().map(|claim| claim.origin));
    let window = comm.describe();

    let (holders, waiters) = state.own_control().claims(comm.size());
    if let Some((holding, waiting)) = origins(&holders).zip(origins(&waiters)) {
        let how =
            if holders[0].lock_type == LockType::Exclusive { "an exclusive" } else { "a shared" };
        remarks.push(format!(
            "{how} lock on its part of {window} held by {holding}, with {waiting} waiting"
        ));
    }
    let origin = lock(&state.origin);
    let silent = ranks(&mut origin.links.iter().filter(|it| it.1.awaits(u64::MAX)).map(|it| *it.0));
    drop(origin);
    remarks
        .extend(silent.map(|it| format!("accesses to {window} that wait for their turn at {it}")));

    let active = lock(&state.active);
    let exposure = lock(&state.exposure);
    let is_late = |rank: &usize| {
        exposure.fences < active.fences && *rank != comm.rank() && !exposure.fenced.contains(rank)
    };
    let calls: [(_, &mut dyn Iterator<Item = usize>); _] = [
        ("post", &mut state.awaited(Event::Post)),
        (
            "complete",
            &mut state.awaited(Event::Complete).chain(exposure.incomplete.iter().copied()),
        ),
        ("fence", &mut state.awaited(Event::Fence).chain((0..comm.size()).filter(is_late))),
    ];
    for (call, late) in calls {
        remarks
            .extend(ranks(late).map(|it| format!("had no MPI_Win_{call} on {window} from {it}")));
    }
    remarks
}
