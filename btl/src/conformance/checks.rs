//! The checks of frames, sleep and closing.

use std::slice;
use std::thread;
use std::time::{Duration, Instant};

use super::actor::Actor;
use super::driver::{close, finish, run_until, try_until};
use super::puts::puts_fill_exactly_their_windows;
use super::{Suite, ensure};
use crate::{Fault, Limits, Rank};

type Check = fn(&mut Suite<'_>) -> Result<(), Fault>;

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
    puts_fill_exactly_their_windows,
    closing_delivers_all_that_was_taken,
    others_carry_on_while_one_leaves,
    ranks_on_their_own_threads_lose_no_wake_up,
];

/// How long to wait for something that need not happen.
const MOMENT: Duration = Duration::from_millis(50);

pub fn plan(actors: &mut [Actor], from: Rank, to: Rank, lens: &[usize]) {
    actors[from as usize].queue(to, lens);
    actors[to as usize].inbox.expect(from, lens);
}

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

fn finish_and_close(suite: &Suite<'_>, actors: &mut [Actor]) -> Result<(), Fault> {
    finish(actors, suite.patience)?;
    close(actors, suite.patience)
}

fn limits_are_sound_and_shared(suite: &mut Suite<'_>) -> Result<(), Fault> {
    let mut actors = suite.start(2)?;
    let [first, second] = [0, 1].map(|rank| {
        let transport = actors[rank].transport();
        let Limits { max_frame, eager, put_from, .. } = transport.limits();
        (transport.name(), max_frame, eager, put_from)
    });
    ensure!(first == second, "ranks differ: {first:?} and {second:?}");
    ensure!(first.1 >= Limits::MIN_FRAME, "frames of {} bytes are too short", first.1);
    close(&mut actors, suite.patience)
}

fn frames_of_every_size_arrive_whole(suite: &mut Suite<'_>) -> Result<(), Fault> {
    let mut actors = suite.start(2)?;
    let most = max_frame(&mut actors);
    let powers = (7..usize::BITS).map(|shift| 1 << shift).take_while(|&len| len <= suite.bytes / 8);
    let mut lens: Vec<usize> = (1..=suite.frames.min(300)).collect();
    lens.extend(powers.flat_map(|len| [len - 1, len, len + 1]));
    lens.extend([most - 1, most, most, most]);
    lens.retain(|&len| len <= most);
    plan(&mut actors, 0, 1, &lens);
    lens.reverse();
    plan(&mut actors, 1, 0, &lens);
    finish_and_close(suite, &mut actors)
}

fn crossed_first_contacts_lose_nothing(suite: &mut Suite<'_>) -> Result<(), Fault> {
    // Half of the ranks get a few turns more first, to meet the others at each stage of set-up.
    for head_start in 0..4 {
        let mut actors = suite.start(suite.ranks)?;
        for (from, to) in pairs(suite.ranks) {
            plan(&mut actors, from, to, &[1, 100, 24, 25, 8]);
        }
        for _ in 0..head_start {
            actors.iter_mut().step_by(2).try_for_each(|actor| actor.step().map(drop))?;
        }
        finish_and_close(suite, &mut actors)?;
    }
    Ok(())
}

fn a_sleeper_is_woken_for_each_frame(suite: &mut Suite<'_>) -> Result<(), Fault> {
    let mut actors = suite.start(3)?;
    for (from, to) in pairs(3).cycle().take(suite.frames / 5) {
        run_until(&mut actors, suite.patience, |actors| Ok(actors.iter().all(Actor::is_asleep)))
            .map_err(|_| Fault::new("idle ranks were never allowed to sleep"))?;
        plan(&mut actors, from, to, &[32]);
        finish(&mut actors, suite.patience)?;
    }
    close(&mut actors, suite.patience)
}

fn flushed_frames_arrive_without_their_sender(suite: &mut Suite<'_>) -> Result<(), Fault> {
    let mut actors = suite.start(2)?;
    let most = max_frame(&mut actors);
    for lens in [&[8][..], &[most], &[1, 2, 3], &mixed(suite.frames, suite.bytes / 4, most)] {
        plan(&mut actors, 0, 1, lens);
        // The receiver helps only if it must, so that as much as possible is left for later.
        let flushed = |actors: &mut [Actor]| Ok(actors[0].is_done());
        if !try_until(&mut actors[..1], MOMENT, flushed)? {
            run_until(&mut actors, suite.patience, flushed)?;
        }
        finish(&mut actors[1..], suite.patience)?;
    }
    close(&mut actors, suite.patience)
}

fn a_receiver_that_does_not_poll_loses_nothing(suite: &mut Suite<'_>) -> Result<(), Fault> {
    let mut actors = suite.start(3)?;
    let most = max_frame(&mut actors);
    plan(&mut actors, 0, 2, &[8]);
    finish(&mut actors, suite.patience)?;
    for len in [40, most] {
        plan(&mut actors, 0, 2, &vec![len; suite.frames.min(suite.bytes.div_ceil(len))]);
        try_until(&mut actors[..2], MOMENT, |actors| Ok(actors[0].is_done()))?;
        // Nor does it hold up frames that come to the blocked sender from elsewhere.
        plan(&mut actors, 1, 0, &[8]);
        run_until(&mut actors[..2], suite.patience, |actors| Ok(actors[0].inbox.missing() == 0))?;
        finish(&mut actors, suite.patience)?;
    }
    close(&mut actors, suite.patience)
}

fn many_senders_keep_their_own_order(suite: &mut Suite<'_>) -> Result<(), Fault> {
    let mut actors = suite.start(suite.ranks)?;
    let lens = mixed(suite.frames, suite.bytes / suite.ranks as usize, max_frame(&mut actors));
    for from in 1..suite.ranks {
        plan(&mut actors, from, 0, &lens);
        plan(&mut actors, from, 0, &vec![32; suite.frames / 2]);
    }
    finish_and_close(suite, &mut actors)
}

fn closing_delivers_all_that_was_taken(suite: &mut Suite<'_>) -> Result<(), Fault> {
    let mut actors = suite.start(2)?;
    let lens = mixed(suite.frames, suite.bytes / 2, max_frame(&mut actors));
    plan(&mut actors, 0, 1, &lens);
    actors[0].leaving = true;
    try_until(&mut actors[..1], MOMENT, |actors| Ok(actors[0].has_left()))?;
    close(&mut actors, suite.patience)
}

fn others_carry_on_while_one_leaves(suite: &mut Suite<'_>) -> Result<(), Fault> {
    let mut actors = suite.start(3)?;
    for (from, to) in pairs(3) {
        plan(&mut actors, from, to, &[8, 100]);
    }
    finish(&mut actors, suite.patience)?;
    actors[2].transport();
    actors[2].leaving = true;
    // Its close may complete at once, or only when the others close too.
    try_until(&mut actors, MOMENT, |actors| Ok(actors[2].has_left()))?;
    plan(&mut actors, 0, 1, &[64; 20]);
    plan(&mut actors, 1, 0, &[64; 20]);
    run_until(&mut actors, suite.patience, |actors| Ok(actors[..2].iter().all(Actor::is_done)))?;
    close(&mut actors, suite.patience)
}

fn ranks_on_their_own_threads_lose_no_wake_up(suite: &mut Suite<'_>) -> Result<(), Fault> {
    let mut actors = suite.start(suite.ranks)?;
    let (ranks, laps, patience) = (suite.ranks, suite.frames / 10, suite.patience);
    let burst = mixed(suite.frames, suite.bytes / ranks as usize, max_frame(&mut actors));
    let run = |mut actor: Actor| {
        let (next, previous) = ((actor.rank + 1) % ranks, (actor.rank + ranks - 1) % ranks);
        // Each lap needs the one before, so ranks keep falling asleep as their frame is sent.
        actor.inbox.expect(previous, &vec![32; laps]);
        actor.inbox.expect(previous, &burst);
        for lap in 1..=laps {
            actor.queue(next, &[32]);
            let left = laps - lap + burst.len();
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
