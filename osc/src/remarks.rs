//! What a deadlock report says of a window.

use std::sync::atomic::Ordering::Relaxed;

use crate::control::{Claim, LockType};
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
    let unposted = ranks(&mut active.awaited.into_iter());
    remarks.extend(unposted.map(|it| format!("had no MPI_Win_post on {window} from {it}")));
    let exposure = lock(&state.exposure);
    let incomplete = ranks(&mut exposure.incomplete.iter().copied());
    remarks.extend(incomplete.map(|it| format!("had no MPI_Win_complete on {window} from {it}")));
    if state.exchanges_fences && exposure.fences < active.fences && !state.is_stopping.load(Relaxed)
    {
        let is_late = |rank: &usize| *rank != comm.rank() && !exposure.fenced.contains(rank);
        let late = ranks(&mut (0..comm.size()).filter(is_late));
        remarks.extend(late.map(|it| format!("had no MPI_Win_fence on {window} from {it}")));
    }
    remarks
}
