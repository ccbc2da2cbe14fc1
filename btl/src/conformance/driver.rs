//! Gives ranks their turns, and notices when they are stuck.

use std::time::{Duration, Instant};

use super::actor::{Actor, any_readable};
use super::ensure::ensure;
use crate::{Fault, Rank};

/// Has one rank send frames of these lengths to another.
pub fn plan(actors: &mut [Actor], from: Rank, to: Rank, lens: &[usize]) {
    actors[from as usize].queue(to, lens);
    actors[to as usize].inbox.expect(from, lens);
}

/// Runs `actors` on this thread until `done`. Others make no call meanwhile.
pub fn run_until(
    actors: &mut [Actor],
    patience: Duration,
    mut done: impl FnMut(&mut [Actor]) -> Result<bool, Fault>,
) -> Result<(), Fault> {
    ensure!(try_until(actors, patience, &mut done)?, "stalled: {}", describe(actors));
    Ok(())
}

/// As [`run_until`], but a stall is an answer, `false`, and not a failure.
pub fn try_until(
    actors: &mut [Actor],
    patience: Duration,
    mut done: impl FnMut(&mut [Actor]) -> Result<bool, Fault>,
) -> Result<bool, Fault> {
    let mut state = progress(actors);
    let mut deadline = Instant::now() + patience;
    let mut lively = true;
    while !done(actors)? {
        if !lively && actors.iter().all(|actor| actor.is_asleep() || actor.has_left()) {
            // With nothing to sleep on, and no one else to run, nothing more can happen.
            if actors.iter().all(|actor| actor.descriptor().is_none()) {
                return Ok(false);
            }
            let wake = actors.iter().filter_map(Actor::alarm).fold(deadline, Instant::min);
            let descriptors = actors.iter().filter_map(Actor::descriptor);
            any_readable(descriptors, wake.saturating_duration_since(Instant::now()));
        }
        lively = false;
        for actor in &mut *actors {
            lively |= actor.step()?;
        }
        let now = Instant::now();
        if std::mem::replace(&mut state, progress(actors)) != state {
            deadline = now + patience;
        } else if now > deadline {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Runs `actors` until each has done all that it was given.
pub fn finish(actors: &mut [Actor], patience: Duration) -> Result<(), Fault> {
    run_until(actors, patience, |actors| Ok(actors.iter().all(Actor::is_done)))
}

/// Closes every transport in good order.
pub fn close(actors: &mut [Actor], patience: Duration) -> Result<(), Fault> {
    for actor in actors.iter_mut().filter(|actor| !actor.has_left()) {
        actor.transport();
        actor.leaving = true;
    }
    finish(actors, patience)
}

/// Something that changes whenever work is really done, whatever polls say.
fn progress(actors: &[Actor]) -> [usize; 4] {
    let sum = |count: fn(&Actor) -> usize| actors.iter().map(count).sum();
    [
        sum(Actor::unsent),
        sum(Actor::unflushed),
        sum(|actor| actor.inbox.calls),
        sum(|actor| actor.has_left().into()),
    ]
}

fn describe(actors: &[Actor]) -> String {
    let lines = actors.iter().filter(|actor| !actor.is_done()).map(|actor| {
        format!(
            "rank {} is {}{}, with {} frames unsent, {} unflushed and {} to come",
            actor.rank,
            if actor.is_asleep() { "asleep" } else { "awake" },
            if actor.leaving { " and leaving" } else { "" },
            actor.unsent(),
            actor.unflushed(),
            actor.inbox.missing(),
        )
    });
    lines.collect::<Vec<_>>().join("; ")
}
