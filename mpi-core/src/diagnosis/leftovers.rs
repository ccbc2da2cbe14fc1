//! Ranks that disagree about a collective, and what else is left when a rank finalizes.

use oxmpi_pmi::report::{Report, Sentence, State};
use oxmpi_pml::Envelope;

use super::state::{Item, Words, one_step_each};
use super::tell;
use crate::{Error, ErrorKind, Result};
use crate::{Runtime, coll};

/// The error of a collective's receive, with signature `ours`, that refused `message`.
pub(crate) fn mismatch(runtime: &Runtime, ours: u64, message: &Envelope) -> Error {
    runtime.diagnosis().history.note_failure(message.label);
    disagreement(runtime, &format!("called {}", coll::describe(ours)), message)
}

fn disagreement(runtime: &Runtime, ours: &str, message: &Envelope) -> Error {
    let step = Words::new(runtime).operation(Item::message(*message));
    let call = Sentence::default().collective_call(&step).render(false);
    let (rank, peer, theirs) =
        (runtime.rank(), message.peer, coll::describe(message.label.signature));
    let text =
        format!("world rank {rank} {ours}, but world rank {peer} called {theirs}, as {call}");
    Error::new(ErrorKind::Mismatch, text)
}

/// Judges what is left once every message of the job has arrived.
pub(crate) fn at_finalize(runtime: &Runtime) -> Result<()> {
    runtime.diagnosis().timing.iter().for_each(|timing| timing.finish(runtime));

    let core = runtime.look();
    let snapshot = core.engine.snapshot();
    let requests = snapshot.pending.iter().filter(|it| core.requests.is_held(it.id, it.watcher));
    let requests = one_step_each(requests.map(|pending| Item::of(&core, pending)).collect());
    let without_steps = core.requests.count_without_steps();
    drop(core);

    let mut messages = snapshot.unexpected;
    messages.retain(|&message| Item::message(message).is_visible());
    messages.sort_by_key(|message| (message.label.tag, message.peer));
    let (steps, messages): (Vec<_>, Vec<_>) =
        messages.into_iter().partition(|&message| Item::message(message).collective().is_some());

    let mut words = Words::new(runtime);
    let mut state = State {
        pending: words.listing(requests),
        unreceived: words.listing(messages.into_iter().map(Item::message).collect()),
        ..State::default()
    };
    state.pending.omitted += without_steps as u64;
    if state != State::default() && !tell(runtime, &Report::Leftovers(state.clone())) {
        runtime.warn(&format!("at finalize, it {}", state.describe_alone()));
    }
    judge_steps(runtime, &steps)
}

/// A collective's message that nothing took shows that this rank made another call, or none.
fn judge_steps(runtime: &Runtime, steps: &[Envelope]) -> Result<()> {
    let history = &runtime.diagnosis().history;
    let mut unreported = steps.iter().filter(|step| !history.has_failed(step.label));
    let recalled = unreported.clone().find_map(|step| Some((step, history.recall(step.label)?)));
    let (step, ours) = match (recalled, unreported.next()) {
        (_, None) => return Ok(()),
        // Its call is still open, which has had its warning, or it failed for another reason.
        (Some((step, ours)), _) if ours == step.label.signature => {
            (step, format!("did not complete its {}", coll::describe(ours)))
        }
        (Some((step, ours)), _) => (step, format!("called {}", coll::describe(ours))),
        (None, Some(step)) => {
            let comm = runtime.communicators().find(step.label.context);
            let has_called = |number| comm.as_ref().map(|comm| comm.collectives_started() > number);
            let ours = match has_called(coll::call_number(step.label.tag)) {
                Some(false) => "made no call",
                Some(true) => "made another call, too long ago to say which",
                None => "made another call or none",
            };
            (step, ours.into())
        }
    };
    Err(disagreement(runtime, &ours, step))
}
