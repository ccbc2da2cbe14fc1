//! A program: a sequence of steps, each of which makes a communicator, frees one, or runs a round
//! of calls on one.
//!
//! The ranks of a communicator draw the same numbers, so each works out the whole step and takes
//! its own part. All take the steps in the same order, and a step ends without help from a later
//! one. So no program can deadlock.

mod collectives;
mod messages;
mod round;
mod transcript;

use fastrand::Rng;
pub use transcript::Transcript;

use crate::backend::{Communicator, Started};
use crate::call::{Call, Completion, Creation, Form, Movement, Route};
use crate::layout::Data;
use round::Action;

/// A communicator and its duplicate, whose messages must never be taken for each other's.
type CommPair<C> = [C; 2];

pub fn run<C: Communicator>(world: &C, seed: u64, transcript: &mut Transcript) {
    let pair = |comm: C| [comm.create(&Creation::Dup).expect("a duplicate"), comm];
    let mut steps = Rng::with_seed(seed);
    // Every rank has every slot, which is empty where it is no member.
    let mut slots: Vec<Option<CommPair<C>>> = vec![world.create(&Creation::Dup).map(pair)];
    for step in 0..steps.usize(3..9) {
        transcript.begin(seed, step);
        let (slot, choice, rng) = (steps.usize(..slots.len()), steps.u8(..8), &mut steps.fork());
        match (choice, &slots[slot]) {
            (0 | 1, parent) => {
                let child = parent.as_ref().and_then(|parent| create(&parent[0], rng, transcript));
                let place = child.as_ref().map(|child| (child.rank(), child.size()));
                transcript.note(format_args!("rank and size {place:?}"));
                slots.push(child.map(pair));
            }
            (2, _) if slot > 0 => drop(slots.remove(slot)),
            (_, Some(comms)) => {
                let actions = round::plan(rng, comms[0].rank(), comms[0].size());
                perform(comms, &actions, rng, transcript);
            }
            (_, None) => {}
        }
    }
}

fn create<C: Communicator>(parent: &C, rng: &mut Rng, transcript: &mut Transcript) -> Option<C> {
    let (me, size) = (parent.rank(), parent.size());
    let mut ranks: Vec<_> = (0..size).collect();
    rng.shuffle(&mut ranks);
    let chosen = ranks[..rng.usize(size.div_ceil(2)..=size)].to_vec();
    let colors = rng.u32(1..3);
    let split = |_| Creation::Split {
        color: (rng.u8(..8) > 0).then(|| rng.u32(..colors)),
        key: rng.i32(-2..3),
    };
    let splits: Vec<_> = (0..size).map(split).collect();
    match rng.u8(..8) {
        0 => parent.create(&Creation::NonblockingDup),
        1 => parent.create(&Creation::Create(chosen)),
        2 if chosen.contains(&me) => parent.create(&Creation::CreateGroup(chosen)),
        2 => None,
        3 | 4 if size > 1 => bridge(parent, ranks.split_at(rng.usize(1..size)), rng, transcript),
        _ => parent.create(&splits[me]),
    }
}

/// Joins two groups by an intercommunicator, exchanges blocks across it, and merges it.
fn bridge<C: Communicator>(
    parent: &C,
    (low, high): (&[usize], &[usize]),
    rng: &mut Rng,
    transcript: &mut Transcript,
) -> Option<C> {
    let me = parent.rank();
    let is_high = high.contains(&me);
    let (near, far) = if is_high { (high, low) } else { (low, high) };
    let key = near.iter().position(|&rank| rank == me)? as i32;
    let local = parent.create(&Creation::Split { color: Some(is_high.into()), key })?;
    let inter = [local.create_inter(parent, far[0])];

    let (len, seed) = (rng.usize(1..50), rng.u64(..) ^ me as u64);
    let exchange = |(kind, blocks)| {
        let send = Some(Data::plain(len * blocks, seed));
        let recv = Some(Data::plain(len * far.len(), !seed));
        Action::new(0, Call::Movement(Movement { kind, send, recv }), Form::Blocking)
    };
    let exchanges = [(Route::Allgather, 1), (Route::Alltoall, far.len())].map(exchange);
    perform(&inter, &exchanges, rng, transcript);
    inter[0].create(&Creation::Merge { high: is_high })
}

fn perform<C: Communicator>(
    comms: &[C],
    actions: &[Action],
    rng: &mut Rng,
    transcript: &mut Transcript,
) {
    use Completion::*;
    let mut requests = Vec::new();
    let mut start = |action: &Action| match comms[action.comm].start(&action.call, action.form) {
        Started::Done(outcome) => Some(outcome),
        Started::Pending(request) => {
            requests.push(request);
            None
        }
    };
    let early: Vec<_> = actions.iter().map(&mut start).collect();
    let how = rng.choice([LastFirst, WaitAny, WaitSome, TestAny]).unwrap();
    let mut late = C::complete(requests, how).into_iter();
    let outcomes = early.into_iter().map(|outcome| outcome.or_else(|| late.next()).unwrap());
    transcript.record(actions.iter().zip(outcomes));
    // Keeps the next round's messages from this round's wildcards.
    comms[0].start(&Call::Barrier, Form::Blocking);
}
