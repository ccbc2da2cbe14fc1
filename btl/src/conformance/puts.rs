//! The check of direct transfers.

use super::actor::Actor;
use super::checks::plan;
use super::driver::{close, finish, run_until};
use super::pattern::{NOTICE, contents};
use super::{Suite, ensure};
use crate::{Fault, Put, Rank, Refusal, WindowKey};

pub fn puts_fill_exactly_their_windows(suite: &mut Suite<'_>) -> Result<(), Fault> {
    let mut actors = suite.start(2)?;
    let Some(least) = actors[0].transport().limits().put_from else {
        return close(&mut actors, suite.patience);
    };
    ensure!(least > 0, "a put is never empty");
    // A window's key travels in a frame, so the ranks have always met before.
    plan(&mut actors, 0, 1, &[8]);
    plan(&mut actors, 1, 0, &[8]);
    finish(&mut actors, suite.patience)?;

    let lens = [least, least + 1, least + 4095, least.max(suite.bytes / 4) + 3];
    let mut windows = Vec::new();
    for (number, len) in (0..).zip(lens.into_iter().flat_map(|len| [len, len])) {
        let (from, to) = if number % 2 == 0 { (0, 1) } else { (1, 0) };
        let target = &mut actors[to as usize];
        let start = target.inbox.expect_put(from, number, len);
        // SAFETY: the inbox keeps the memory until the window is withdrawn or the transport ends.
        let Some(window) = (unsafe { target.transport().expose(from, start, len) }) else {
            target.inbox.forget_put(number);
            continue;
        };
        let mut started = None;
        run_until(&mut actors, suite.patience, |actors| {
            if started.is_none() {
                started = try_put(&mut actors[from as usize], to, window, number, len)?;
            }
            Ok(started.is_some())
        })?;
        if started == Some(true) {
            windows.push((to, window));
        } else {
            actors[to as usize].transport().withdraw(window);
            actors[to as usize].inbox.forget_put(number);
        }
        plan(&mut actors, from, to, &[50, 60]);
    }
    finish(&mut actors, suite.patience)?;
    for (owner, window) in windows {
        actors[owner as usize].transport().withdraw(window);
    }
    close(&mut actors, suite.patience)
}

/// Whether the put was started or declined, or `None` if the transport is busy.
fn try_put(
    actor: &mut Actor,
    to: Rank,
    window: WindowKey,
    number: u8,
    len: usize,
) -> Result<Option<bool>, Fault> {
    let source = contents(actor.rank, to, number.into(), len);
    let mut notice = [number; 32];
    notice[0] = NOTICE;
    let token = u64::MAX - u64::from(number);
    let put = Put { window, source: source.as_ptr(), len, notice: &notice, token };
    // SAFETY: the window is open, and the inbox keeps the source until the put is done.
    match unsafe { actor.transport().put(to, put) } {
        Ok(started) => {
            actor.inbox.sources.extend(started.then_some((token, source)));
            Ok(Some(started))
        }
        Err(Refusal::Busy(_)) => Ok(None),
        Err(Refusal::Fault(fault)) => Err(fault),
    }
}
