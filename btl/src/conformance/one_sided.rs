//! The checks of one-sided access.

use super::actor::Actor;
use super::driver::{close, finish, plan, run_until};
use super::ensure::ensure;
use super::pattern::{NOTICE, contents};
use super::setup::Setup;
use crate::{Access, Fault, Get, GetStatus, OneSided, Put, Rank, Refusal, RemoteKey};

/// How far into the exposed memory each transfer starts. As much follows its end.
const OFFSET: usize = 5;

fn one_sided(actor: &mut Actor) -> &mut dyn OneSided {
    actor.transport().one_sided().expect("a transport that has `put_from` is one-sided")
}

/// Each transfer's number, length, origin and target.
type Transfers = Vec<(u8, usize, Rank, Rank)>;

/// Two ranks that have met, as they have once a key has travelled, and the transfers to try.
fn start(setup: &mut Setup<'_>) -> Result<(Vec<Actor>, Transfers), Fault> {
    let mut actors = setup.start(2)?;
    let Some(least) = actors[0].transport().limits().put_from else {
        return Ok((actors, Vec::new()));
    };
    ensure!(least > 0, "a transfer is never empty");
    plan(&mut actors, 0, 1, &[8]);
    plan(&mut actors, 1, 0, &[8]);
    finish(&mut actors, setup.patience)?;
    let lens = [least, least + 1, least + 4095, least.max(setup.bytes / 4) + 3];
    let both_ways = lens.into_iter().flat_map(|len| [(len, 0, 1), (len, 1, 0)]);
    Ok((actors, (0..).zip(both_ways).map(|(number, it)| (number, it.0, it.1, it.2)).collect()))
}

fn revoke_and_close(
    setup: &Setup<'_>,
    actors: &mut [Actor],
    keys: Vec<(Rank, RemoteKey)>,
) -> Result<(), Fault> {
    finish(actors, setup.patience)?;
    for (owner, key) in keys {
        one_sided(&mut actors[owner as usize]).revoke(key);
    }
    close(actors, setup.patience)
}

pub fn puts_fill_exactly_their_ranges(setup: &mut Setup<'_>) -> Result<(), Fault> {
    let (mut actors, transfers) = start(setup)?;
    let mut keys = Vec::new();
    for (number, len, from, to) in transfers {
        let target = &mut actors[to as usize];
        let start = target.inbox.expect_put(from, number, len).wrapping_sub(OFFSET);
        // SAFETY: the inbox keeps the memory, with wider margins, until the transport has ended.
        let key = unsafe { one_sided(target).expose(from, start, len + 2 * OFFSET, Access::Write) };
        let mut is_started = key.is_none().then_some(false);
        run_until(&mut actors, setup.patience, |actors| {
            if let (None, Some(key)) = (is_started, key) {
                is_started = try_put(&mut actors[from as usize], to, key, number, len)?;
            }
            Ok(is_started.is_some())
        })?;
        keys.extend(key.map(|key| (to, key)));
        if is_started == Some(false) {
            actors[to as usize].inbox.forget_put(number);
        }
        plan(&mut actors, from, to, &[50, 60]);
    }
    revoke_and_close(setup, &mut actors, keys)
}

/// Whether the put was started or declined, or `None` if the transport is busy.
fn try_put(
    actor: &mut Actor,
    to: Rank,
    key: RemoteKey,
    number: u8,
    len: usize,
) -> Result<Option<bool>, Fault> {
    let source = contents(actor.rank, to, number.into(), len);
    let mut notice = [number; 32];
    notice[0] = NOTICE;
    let token = u64::MAX - u64::from(number);
    let put = Put { key, offset: OFFSET, source: source.as_ptr(), len, notice: &notice, token };
    // SAFETY: the range is exposed, and the inbox keeps the source until the put is done.
    match unsafe { one_sided(actor).put(to, put) } {
        Ok(is_started) => {
            actor.inbox.sources.extend(is_started.then_some((token, source)));
            Ok(Some(is_started))
        }
        Err(Refusal::Busy(_)) => Ok(None),
        Err(Refusal::Fault(fault)) => Err(fault),
    }
}

pub fn gets_fill_exactly_their_targets(setup: &mut Setup<'_>) -> Result<(), Fault> {
    let (mut actors, transfers) = start(setup)?;
    let mut keys = Vec::new();
    for (number, len, reader, owner) in transfers {
        let source = contents(owner, reader, number.into(), len + 2 * OFFSET);
        let (token, wanted) = (u64::MAX - u64::from(number), source[OFFSET..][..len].to_vec());
        let exposer = &mut actors[owner as usize];
        if !one_sided(exposer).has_get() {
            break;
        }
        let start = exposer.inbox.keep(source);
        // SAFETY: the inbox keeps the memory until the transport has ended.
        let key =
            unsafe { one_sided(exposer).expose(reader, start, len + 2 * OFFSET, Access::Read) };
        let Some(key) = key else { continue };
        keys.push((owner, key));

        let actor = &mut actors[reader as usize];
        let target = actor.inbox.expect_get(token, wanted);
        // SAFETY: the range is exposed, and the inbox keeps the target until the transport has ended.
        match unsafe {
            one_sided(actor).get(owner, Get { key, offset: OFFSET, target, len, token })
        }? {
            GetStatus::Done => actor.inbox.check_get(token)?,
            GetStatus::Started => {}
            GetStatus::Declined => actor.inbox.forget_get(token),
        }
        plan(&mut actors, owner, reader, &[50, 60]);
    }
    revoke_and_close(setup, &mut actors, keys)
}
