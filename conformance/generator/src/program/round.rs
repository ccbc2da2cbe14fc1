//! A round: messages, collectives and mistakes, mixed on a communicator and its duplicate.
//!
//! The calls of all ranks are put in one order. A send or receive may block only if its partner
//! was started earlier in that order, so the order itself is a schedule that ends.

use fastrand::Rng;

use super::collectives;
use super::messages::{Message, Receive, Traffic};
use crate::call::{Call, Form, Mode, Pattern, Source};
use crate::layout::{Data, Layout, length};

/// No message has this tag.
const UNUSED_TAG: i32 = 99;

#[derive(Debug)]
pub struct Action {
    /// Which of the two communicators.
    pub comm: usize,
    pub call: Call,
    pub form: Form,
    /// Whether several senders race for this receive.
    pub races: bool,
}

impl Action {
    pub fn new(comm: usize, call: Call, form: Form) -> Self {
        Self { comm, call, form, races: false }
    }
}

fn form(rng: &mut Rng, may_block: bool) -> Form {
    match rng.u8(..6) {
        0 | 1 if may_block => Form::Blocking,
        2 if may_block => Form::Persistent,
        _ => Form::Nonblocking,
    }
}

/// The part of rank `me`. No draw depends on `me`.
pub fn plan(rng: &mut Rng, me: usize, size: usize) -> Vec<Action> {
    let Traffic { messages, receives } = Traffic::random(rng, size);
    let mut actions = vec![shift(rng, me, size)];
    let (mut sent, mut posted) = (0, 0);
    // All sends first makes for deep queues of unexpected messages, and all last, of receives.
    let sends_in_four = rng.u8(0..=4);
    let mut separate = sends_in_four.is_multiple_of(4);
    let mut others = rng.usize(..5);
    while sent + posted < 2 * messages.len() || others > 0 {
        let left = 2 * messages.len() - sent - posted;
        if rng.usize(..left + others) < others {
            others -= 1;
            actions.push(other(rng, me, size));
        } else if separate && left == messages.len() {
            separate = false;
            actions.push(Action::new(0, Call::Barrier, Form::Blocking));
        } else if posted == receives.len() || sent < messages.len() && rng.u8(..4) < sends_in_four {
            let is_awaited = receives[..posted].iter().any(|receive| receive.message == Some(sent));
            let action = send(rng, &messages[sent], is_awaited);
            actions.extend((messages[sent].from == me).then_some(action));
            sent += 1;
        } else {
            let receive = &receives[posted];
            let calls = recv(rng, receive, receive.message.is_some_and(|message| message < sent));
            actions.extend(calls.into_iter().filter(|_| receive.rank == me));
            posted += 1;
        }
    }
    actions
}

/// Comes first in a round, before any wildcard could take its message.
fn shift(rng: &mut Rng, me: usize, size: usize) -> Action {
    let (by, layout, seed) = (rng.usize(..size), Layout::random(rng), rng.u64(..) ^ me as u64);
    let send = Data { count: length(rng) / layout.size(), layout, seed };
    let recv = rng.bool().then(|| Data::plain(send.elements() + 1, !seed));
    let call = Call::Sendrecv { send, to: (me + by) % size, recv, from: (me + size - by) % size };
    Action::new(0, call, Form::Blocking)
}

fn send(rng: &mut Rng, message: &Message, may_block: bool) -> Action {
    let modes = [Mode::Standard, Mode::Standard, Mode::Synchronous, Mode::Buffered];
    let mode = rng.choice(modes).unwrap();
    let Message { comm, to, tag, ref data, .. } = *message;
    let may_block = may_block || matches!(mode, Mode::Buffered);
    let call = Call::Send { data: data.clone(), to: Some(to), tag, mode };
    Action::new(comm, call, form(rng, may_block))
}

fn recv(rng: &mut Rng, receive: &Receive, may_block: bool) -> Vec<Action> {
    let Receive { comm, pattern, ref data, message, .. } = *receive;
    let call = Call::Recv(data.clone(), pattern);
    let action = Action { comm, call, form: form(rng, may_block), races: message.is_none() };
    let blocking = |call| Action::new(comm, call, Form::Blocking);
    match rng.u8(..6) {
        0 if may_block => vec![blocking(Call::Probe(pattern)), action],
        1 if may_block => vec![blocking(Call::MatchedRecv(data.clone(), pattern))],
        _ => vec![action],
    }
}

/// A collective, a call that has no partner, or a mistake.
fn other(rng: &mut Rng, me: usize, size: usize) -> Action {
    // On a communicator of one, MPICH 4.0 lets a wildcard take a collective's message. So there,
    // messages keep to the first of the pair and collectives to the second.
    let comm = usize::from(rng.bool() || size == 1);
    let (data, nobody) = (Data::plain(3, 0), size + rng.usize(..2));
    let from = |source| Pattern { source, tag: Some(UNUSED_TAG) };
    let send = |to, tag| Call::Send { data: data.clone(), to, tag, mode: Mode::Standard };
    let call = match rng.u8(..32) {
        0 => send(None, 0),
        1 => Call::Recv(data, from(Source::Null)),
        2 => Call::Cancel(data, from(Source::Any)),
        3 => send(Some(nobody), 0),
        4 => send(Some(me), -7),
        5 => Call::Recv(data, from(Source::Rank(nobody))),
        6 => Call::Broadcast(data, nobody),
        _ => return Action::new(comm, collectives::random(rng, me, size), form(rng, true)),
    };
    Action::new(comm, call, Form::Blocking)
}
