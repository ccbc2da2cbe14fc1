//! Turning the engine's snapshot into what a report says.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use oxmpi_pmi::report::{Action, Listing, Operation, State, Wait};
use oxmpi_pml::{ANY_SOURCE, Envelope, Pending, PendingKind};

use super::process;
use super::sleepers::{Sleeper, Want};
use crate::request::Work;
use crate::runtime::Core;
use crate::{Comm, Purpose, Runtime, coll};

/// The most operations of one list that are reported. It bounds what `mpirun` holds for each rank.
const SHOWN: usize = 8;

/// An operation, before it is put into words.
#[derive(Clone, Copy)]
pub(super) struct Item {
    action: Action,
    envelope: Envelope,
    started_by: Option<&'static str>,
}

impl Item {
    pub(super) fn message(envelope: Envelope) -> Self {
        Self { action: Action::Message, envelope, started_by: None }
    }

    pub(super) fn of(core: &Core, pending: &Pending) -> Self {
        let action = match pending.kind {
            PendingKind::Receive => Action::Receive,
            PendingKind::Send => Action::Send,
            PendingKind::SendWithoutCredit => Action::SendWithoutCredit,
            PendingKind::InTransit | PendingKind::Ended => Action::Matched,
        };
        let started_by = pending.watcher.and_then(|task| core.requests.call_of(task));
        Self { action, envelope: pending.envelope, started_by }
    }

    /// What the steps of one collective share.
    pub(super) fn collective(&self) -> Option<(u64, i32)> {
        let label = self.envelope.label;
        (Purpose::of(label.context) == Purpose::Collective).then_some((label.context, label.tag))
    }

    /// Whether it is the program's, and not a step of finalizing.
    pub(super) fn is_visible(&self) -> bool {
        self.envelope.label.context != Runtime::FINALIZE_CONTEXT
    }
}

/// This rank's state now. It is for the caller to say whether it is stalled.
pub(super) fn current(runtime: &Runtime) -> State {
    let sleepers = &runtime.diagnosis().sleepers;
    let (spell, blocked) = sleepers.undisturbed(runtime);
    let doubt = process::doubt(runtime, blocked.len()).filter(|_| !blocked.is_empty());

    let core = runtime.look();
    let snapshot = core.engine.snapshot();
    let mut open: Vec<_> =
        snapshot.pending.iter().filter(|it| it.kind != PendingKind::Ended).collect();
    let starved = open.iter().filter(|it| it.kind == PendingKind::SendWithoutCredit);
    let short_of_credit: BTreeSet<_> = starved.map(|it| it.envelope.peer).collect();
    // Transports end a departure on their own, however slow the network is.
    let is_departing = blocked.iter().any(|it| matches!(it.want, Want::Departure));
    let is_busy = snapshot.has_backlog || open.iter().any(|it| it.kind == PendingKind::InTransit);
    let awaited: Vec<_> =
        blocked.iter().map(|it| take_awaited(&core, &it.want, &mut open)).collect();
    let pending: Vec<_> = open.into_iter().map(|pending| Item::of(&core, pending)).collect();
    drop(core);

    // If a thread has stirred meanwhile, those parts may not be of one moment.
    let (spell_after, still_blocked) = sleepers.undisturbed(runtime);
    let has_stirred = spell_after != spell || still_blocked.len() != blocked.len();

    let mut words = Words::new(runtime);
    let waits = blocked.iter().zip(awaited).map(|(Sleeper { call, want, .. }, awaited)| Wait {
        call: (*call).into(),
        is_finalize: matches!(want, Want::Departure | Want::Context(Runtime::FINALIZE_CONTEXT)),
        awaited: words.listing(awaited),
    });
    let mut state = State {
        waits: waits.collect(),
        is_stalled: false,
        spell,
        frames_sent: snapshot.frames_sent,
        frames_received: snapshot.frames_received,
        is_busy: is_busy || is_departing || has_stirred,
        doubt: doubt.map(Into::into),
        is_traced: doubt == Some(process::DEBUGGER),
        short_of_credit: short_of_credit.into_iter().collect(),
        pending: words.listing(one_step_each(pending)),
        unreceived: Listing::default(),
    };
    state.unreceived = words.listing(likeliest_first(snapshot.unexpected, &state));
    state
}

/// Takes out of `open` what a thread waits for.
fn take_awaited(core: &Core, want: &Want, open: &mut Vec<&Pending>) -> Vec<Item> {
    let mut take = |is_wanted: &dyn Fn(&Pending) -> bool| -> Vec<_> {
        open.extract_if(.., |it| is_wanted(it)).map(|it| Item::of(core, it)).collect()
    };
    match want {
        Want::Operations(ids) => take(&|it| ids.contains(&it.id)),
        Want::Requests(requests) => {
            let work: HashSet<_> =
                requests.iter().filter_map(|&it| core.requests.work_of(it)).collect();
            take(&|it| work.contains(&it.watcher.map_or(Work::Operation(it.id.0), Work::Task)))
        }
        &Want::Context(context) => {
            let is_unclaimed = |it: &Pending| it.watcher.is_none() && !core.requests.has(it.id);
            let own = take(&|it| is_unclaimed(it) && it.envelope.label.context == context);
            if !own.is_empty() {
                return own;
            }
            // Creating a communicator has steps on others.
            take(&|it| {
                is_unclaimed(it) && Purpose::of(it.envelope.label.context) != Purpose::PointToPoint
            })
        }
        &Want::Probe(peer, label) => {
            vec![Item {
                action: Action::Receive,
                ..Item::message(Envelope { peer, label, len: 0 })
            }]
        }
        Want::Departure => Vec::new(),
    }
}

/// Leaves one step of each collective.
pub(super) fn one_step_each(mut items: Vec<Item>) -> Vec<Item> {
    let mut seen = HashSet::new();
    items.retain(|item| item.collective().is_none_or(|call| seen.insert(call)));
    items
}

/// Orders messages so that those most like a receive of this rank's are the ones shown. Steps of
/// collectives are left out if there are any of the program's own.
fn likeliest_first(mut messages: Vec<Envelope>, state: &State) -> Vec<Item> {
    let is_plain = |message: &Envelope| Purpose::of(message.label.context) == Purpose::PointToPoint;
    if messages.iter().any(is_plain) {
        messages.retain(is_plain);
    }
    let receives = state.awaited().chain(&state.pending.shown);
    let receives: Vec<_> = receives.filter(|it| it.action == Action::Receive).collect();
    messages.sort_by_cached_key(|&Envelope { peer, label, .. }| {
        let distance =
            |it: &&Operation| it.differences(Some(peer), label.context, Some(label.tag as u32));
        (receives.iter().map(distance).min(), peer, label.tag)
    });
    messages.into_iter().map(Item::message).collect()
}

/// Names communicators and collectives. No lock of the runtime's may be held.
pub(super) struct Words<'a> {
    runtime: &'a Runtime,
    /// Finding a communicator takes linear time.
    known: HashMap<u64, Option<Arc<Comm>>>,
}

impl<'a> Words<'a> {
    pub(super) fn new(runtime: &'a Runtime) -> Self {
        Self { runtime, known: HashMap::new() }
    }

    /// Further steps of a collective that is shown do not count as omitted.
    pub(super) fn listing(&mut self, mut items: Vec<Item>) -> Listing {
        items.retain(Item::is_visible);
        let (shown, rest) = items.split_at(items.len().min(SHOWN));
        let is_new = |item: &&Item| {
            item.collective().is_none()
                || shown.iter().all(|it| it.collective() != item.collective())
        };
        Listing {
            shown: shown.iter().map(|&item| self.operation(item)).collect(),
            omitted: rest.iter().filter(is_new).count() as u64,
        }
    }

    pub(super) fn operation(&mut self, item: Item) -> Operation {
        let Item { action, envelope: Envelope { peer, label, len }, started_by } = item;
        let runtime = self.runtime;
        let find = || runtime.communicators().find(label.context);
        let comm = self.known.entry(label.context).or_insert_with(find).as_ref();
        let purpose = Purpose::of(label.context);
        let name =
            comm.map_or_else(|| "a freed or unknown communicator".into(), |it| it.describe());
        // A step may say its own size, which other ranks of the same call need not share.
        let own = runtime.diagnosis().history.recall(label).filter(|_| action != Action::Message);
        let is_collective = purpose == Purpose::Collective;
        let tag = if is_collective { coll::call_number(label.tag) } else { label.tag };
        Operation {
            action,
            peer: Some(peer).filter(|&peer| peer != ANY_SOURCE),
            peer_in_communicator: (comm.and_then(|comm| comm.peers().rank_of(peer)))
                .map(|rank| rank as u32)
                .filter(|&rank| rank != peer),
            tag: tag.try_into().ok(),
            bytes: len as u64,
            context: label.context,
            communicator: match (purpose, comm) {
                (Purpose::Creation, Some(_)) => format!("{name}, to create a communicator"),
                (Purpose::Creation, None) => "no communicator, to create one".into(),
                _ => name,
            },
            collective: is_collective.then(|| coll::describe(own.unwrap_or(label.signature))),
            started_by: started_by.map(Into::into),
        }
    }
}
