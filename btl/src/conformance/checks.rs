//! The checks of frames, sleep and closing.

use std::slice;
use std::thread;
use std::time::{Duration, Instant};

use super::actor::Actor;
use super::driver::{close, finish, plan, run_until, try_until};
use super::ensure::ensure;
use super::one_sided::{gets_fill_exactly_their_targets, puts_fill_exactly_their_ranges};
use super::setup::Setup;
use crate::{Fault, Limits, Rank};

type Check = fn(&mut Setup<'_>) -> Result<(), Fault>;

macro_rules! named {
    ($($check:ident),+ $(,)?) => { &[$((stringify!($check), $check)),+] };
}

pub const ALL: &[(&str, Check)] = named![
    limits_are_sound_and_shared,
    frames_of_every_size_arrive_whole,
    crossed_first_contacts_lose_nothing,
    a_sleeper_is_woken_for_each_frame,
    flushed_frames_arrive_without_their_sender,
    a_receiver_that_does_not_poll_loses_nothing,
    many_senders_keep_their_own_order,
    a_flood_does_not_starve_another_sender,
    peeks_and_polls_take_each_frame_once,
    a_crowd_keeps_its_order_as_senders_turn_busy_and_idle,
    puts_fill_exactly_their_ranges,
    gets_fill_exactly_their_targets,
    closing_delivers_all_that_was_taken,
    others_carry_on_while_one_leaves,
    ranks_on_their_own_threads_lose_no_wake_up,
];

/// How long to wait for something that need not happen.
const MOMENT: Duration = Duration::from_millis(50);

fn pairs(ranks: u32) -> impl Iterator<Item = (Rank, Rank)> + Clone {
    (0..ranks).flat_map(move |from| (0..ranks).map(move |to| (from, to))).filter(|(a, b)| a != b)
}

fn max_frame(actors: &mut [Actor]) -> usize {
    actors[0].transport().limits().max_frame
}

/// Up to `frames` lengths, mostly short, that pass `bytes` in all by less than one frame.
fn mixed(frames: usize, bytes: usize, max_frame: usize) -> Vec<usize> {
    let len = |number: usize| {
        let scatter = number.wrapping_mul(0x9e37_79b9) >> 7;
        match number % 16 {
            5 => max_frame,
            11 => 1 + scatter % max_frame,
            _ => 1 + scatter % Limits::MIN_FRAME,
        }
    };
    let mut total = 0;
    let fits = |len: &usize| {
        total += len;
        total - len < bytes
    };
    (0..frames).map(len).take_while(fits).collect()
}

fn finish_and_close(setup: &Setup<'_>, actors: &mut [Actor]) -> Result<(), Fault> {
    finish(actors, setup.patience)?;
    close(actors, setup.patience)
}

fn limits_are_sound_and_shared(setup: &mut Setup<'_>) -> Result<(), Fault> {
    let mut actors = setup.start(2)?;
    let [first, second] = [0, 1].map(|rank| {
        let transport = actors[rank].transport();
        let Limits { max_frame, eager, put_from, .. } = transport.limits();
        (transport.name(), max_frame, eager, put_from)
    });
    ensure!(first == second, "ranks differ: {first:?} and {second:?}");
    ensure!(first.1 >= Limits::MIN_FRAME, "frames of {} bytes are too short", first.1);
    let transport = actors[0].transport();
    let own = [
        transport.in_memory().is_some(),
        transport.one_sided().is_some(),
        transport.registration().is_some(),
    ];
    let transport = &mut **transport;
    let offered = [
        transport.in_memory().is_some(),
        transport.one_sided().is_some(),
        transport.registration().is_some(),
    ];
    ensure!(own == offered, "it offers a capability of another object");
    ensure!(own[1] || first.3.is_none(), "it has `put_from`, but no one-sided access");
    close(&mut actors, setup.patience)
}

fn frames_of_every_size_arrive_whole(setup: &mut Setup<'_>) -> Result<(), Fault> {
    let mut actors = setup.start(2)?;
    let most = max_frame(&mut actors);
    let powers = (7..usize::BITS).map(|shift| 1 << shift).take_while(|&len| len <= setup.bytes / 8);
    let mut lens: Vec<usize> = (1..=setup.frames.min(300)).collect();
    lens.extend(powers.flat_map(|len| [len - 1, len, len + 1]));
    lens.extend([most - 1, most, most, most]);
    lens.retain(|&len| len <= most);
    plan(&mut actors, 0, 1, &lens);
    lens.reverse();
    plan(&mut actors, 1, 0, &lens);
    finish_and_close(setup, &mut actors)
}

fn crossed_first_contacts_lose_nothing(setup: &mut Setup<'_>) -> Result<(), Fault> {
    // Half of the ranks get a few turns more first, to meet the others at each stage of set-up.
    for head_start in 0..4 {
        let mut actors = setup.start(setup.ranks)?;
        for (from, to) in pairs(setup.ranks) {
            plan(&mut actors, from, to, &[1, 100, 24, 25, 8]);
        }
        for _ in 0..head_start {
            actors.iter_mut().step_by(2).try_for_each(|actor| actor.step().map(drop))?;
        }
        finish_and_close(setup, &mut actors)?;
    }
    Ok(())
}

fn a_sleeper_is_woken_for_each_frame(setup: &mut Setup<'_>) -> Result<(), Fault> {
    let mut actors = setup.start(3)?;
    for (from, to) in pairs(3).cycle().take(setup.frames / 5) {
        run_until(&mut actors, setup.patience, |actors| Ok(actors.iter().all(Actor::is_asleep)))
            .map_err(|_| Fault::new("idle ranks were never allowed to sleep"))?;
        plan(&mut actors, from, to, &[32]);
        finish(&mut actors, setup.patience)?;
    }
    close(&mut actors, setup.patience)
}

fn flushed_frames_arrive_without_their_sender(setup: &mut Setup<'_>) -> Result<(), Fault> {
    let mut actors = setup.start(2)?;
    let most = max_frame(&mut actors);
    for lens in [&[8][..], &[most], &[1, 2, 3], &mixed(setup.frames, setup.bytes / 4, most)] {
        plan(&mut actors, 0, 1, lens);
        // The receiver helps only if it must, so that as much as possible is left for later.
        let flushed = |actors: &mut [Actor]| Ok(actors[0].is_done());
        if !try_until(&mut actors[..1], MOMENT, flushed)? {
            run_until(&mut actors, setup.patience, flushed)?;
        }
        finish(&mut actors[1..], setup.patience)?;
    }
    close(&mut actors, setup.patience)
}

fn a_receiver_that_does_not_poll_loses_nothing(setup: &mut Setup<'_>) -> Result<(), Fault> {
    let mut actors = setup.start(3)?;
    let most = max_frame(&mut actors);
    plan(&mut actors, 0, 2, &[8]);
    finish(&mut actors, setup.patience)?;
    for len in [40, most] {
        plan(&mut actors, 0, 2, &vec![len; setup.frames.min(setup.bytes.div_ceil(len))]);
        try_until(&mut actors[..2], MOMENT, |actors| Ok(actors[0].is_done()))?;
        // Nor does it hold up frames that come to the blocked sender from elsewhere.
        plan(&mut actors, 1, 0, &[8]);
        run_until(&mut actors[..2], setup.patience, |actors| Ok(actors[0].inbox.missing() == 0))?;
        finish(&mut actors, setup.patience)?;
    }
    close(&mut actors, setup.patience)
}

fn many_senders_keep_their_own_order(setup: &mut Setup<'_>) -> Result<(), Fault> {
    let mut actors = setup.start(setup.ranks)?;
    let lens = mixed(setup.frames, setup.bytes / setup.ranks as usize, max_frame(&mut actors));
    for from in 1..setup.ranks {
        plan(&mut actors, from, 0, &lens);
        plan(&mut actors, from, 0, &vec![32; setup.frames / 2]);
    }
    finish_and_close(setup, &mut actors)
}

fn a_flood_does_not_starve_another_sender(setup: &mut Setup<'_>) -> Result<(), Fault> {
    let mut actors = setup.start(3)?;
    for (loud, quiet) in [(1, 2), (2, 1)] {
        plan(&mut actors, quiet, 0, &[8]);
        plan(&mut actors, loud, 0, &[8]);
        finish(&mut actors, setup.patience)?;
        actors[0].inbox.always_pauses = true;
        let deadline = Instant::now() + setup.patience;
        for round in 0.. {
            // Each poll finds more of the flood than it takes.
            if actors[loud as usize].unsent() == 0 {
                plan(&mut actors, loud, 0, &[32; 8]);
            }
            if round == 20 {
                plan(&mut actors, quiet, 0, &[32]);
            } else if round > 20 && !actors[0].inbox.senders().contains(&quiet) {
                break;
            }
            actors.iter_mut().rev().try_for_each(|actor| actor.step().map(drop))?;
            ensure!(Instant::now() < deadline, "rank {loud} starves rank {quiet}");
        }
        finish(&mut actors, setup.patience)?;
    }
    close(&mut actors, setup.patience)
}

fn peeks_and_polls_take_each_frame_once(setup: &mut Setup<'_>) -> Result<(), Fault> {
    let mut actors = setup.start(3)?;
    let lens = mixed(setup.frames, setup.bytes / 6, max_frame(&mut actors));
    actors.iter_mut().for_each(|actor| actor.peeks = true);
    pairs(3).for_each(|(from, to)| plan(&mut actors, from, to, &lens));
    finish_and_close(setup, &mut actors)
}

/// A transport may have a few fast channels, such as the rings of shared memory, which it hands from
/// idle senders to busy ones.
fn a_crowd_keeps_its_order_as_senders_turn_busy_and_idle(
    setup: &mut Setup<'_>,
) -> Result<(), Fault> {
    const RANKS: u32 = 12;
    let mut actors = setup.start(RANKS)?;
    let burst = Vec::from_iter((0..setup.frames / 4).map(|number| 1 + number * 7 % 100));
    actors[0].peeks = true;
    for (phase, busy) in [0, 1, 0, 1].into_iter().enumerate() {
        for from in 2..RANKS {
            // Another rank is first to be busy in each phase.
            let from = 2 + (from + 3 * phase as u32) % (RANKS - 2);
            plan(&mut actors, from, busy, &burst);
            plan(&mut actors, from, 1 - busy, &[40]);
        }
        finish(&mut actors, setup.patience)?;
    }
    close(&mut actors, setup.patience)
}

fn closing_delivers_all_that_was_taken(setup: &mut Setup<'_>) -> Result<(), Fault> {
    let mut actors = setup.start(2)?;
    let lens = mixed(setup.frames, setup.bytes / 2, max_frame(&mut actors));
    plan(&mut actors, 0, 1, &lens);
    actors[0].leaving = true;
    try_until(&mut actors[..1], MOMENT, |actors| Ok(actors[0].has_left()))?;
    close(&mut actors, setup.patience)
}

fn others_carry_on_while_one_leaves(setup: &mut Setup<'_>) -> Result<(), Fault> {
    let mut actors = setup.start(3)?;
    for (from, to) in pairs(3) {
        plan(&mut actors, from, to, &[8, 100]);
    }
    finish(&mut actors, setup.patience)?;
    actors[2].transport();
    actors[2].leaving = true;
    // Its close may complete at once, or only when the others close too.
    try_until(&mut actors, MOMENT, |actors| Ok(actors[2].has_left()))?;
    plan(&mut actors, 0, 1, &[64; 20]);
    plan(&mut actors, 1, 0, &[64; 20]);
    run_until(&mut actors, setup.patience, |actors| Ok(actors[..2].iter().all(Actor::is_done)))?;
    close(&mut actors, setup.patience)
}

fn ranks_on_their_own_threads_lose_no_wake_up(setup: &mut Setup<'_>) -> Result<(), Fault> {
    let mut actors = setup.start(setup.ranks)?;
    let (ranks, rounds, patience) = (setup.ranks, setup.frames / 10, setup.patience);
    let burst = mixed(setup.frames, setup.bytes / ranks as usize, max_frame(&mut actors));
    let run = |mut actor: Actor| {
        let (next, previous) = ((actor.rank + 1) % ranks, (actor.rank + ranks - 1) % ranks);
        // Each round needs the one before, so ranks keep falling asleep as their frame is sent.
        actor.inbox.expect(previous, &vec![32; rounds]);
        actor.inbox.expect(previous, &burst);
        for round in 1..=rounds {
            actor.queue(next, &[32]);
            let left = rounds - round + burst.len();
            alone(&mut actor, patience, |actor| actor.inbox.missing() <= left)?;
        }
        actor.queue(next, &burst);
        actor.leaving = true;
        alone(&mut actor, patience, Actor::has_left)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = actors.into_iter().map(|actor| scope.spawn(|| run(actor))).collect();
        let panicked = |_| Err(Fault::new("a rank panicked"));
        let outcomes: Vec<_> =
            threads.into_iter().map(|it| it.join().unwrap_or_else(panicked)).collect();
        outcomes.into_iter().collect()
    })
}

/// Runs one rank while other threads run the rest.
fn alone(
    actor: &mut Actor,
    patience: Duration,
    done: impl Fn(&Actor) -> bool,
) -> Result<(), Fault> {
    let actors = slice::from_mut(actor);
    let done = |actors: &mut [Actor]| Ok(done(&actors[0]));
    if actors[0].descriptor().is_none() {
        let deadline = Instant::now() + patience;
        while !try_until(actors, patience, done)? && Instant::now() < deadline {
            thread::sleep(Duration::from_micros(100));
        }
    }
    run_until(actors, patience, done)
}
