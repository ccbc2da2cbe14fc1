//! Running the watchers that are due: tasks, which are futures that advance whenever the rank makes
//! progress, and the wakers of other executors.

use std::task::{Context, Poll, Waker};

use smallvec::SmallVec;

use crate::outside_waker::OutsideWaker;
use crate::progress::Progress;
use crate::request::{Kind, Note, Request, Watcher, Work};
use crate::state::State;
use crate::status::{Completion, Status};
use crate::waker::{OwnWaker, task_of};

/// The watchers that are due at one moment. Each runs once before any runs again.
pub(crate) struct Due {
    watchers: SmallVec<[Watcher; 8]>,
    events: Vec<usize>,
}

impl Due {
    #[inline(never)]
    pub(crate) fn take(progress: &Progress, state: &mut State) -> Self {
        let mut watchers = SmallVec::new();
        while let Some(token) = state.engine.pop_woken() {
            watchers.push(Watcher::from_token(token));
        }
        if progress.sleep.wake_queue.notifier.is_notified() {
            watchers.extend(progress.sleep.wake_queue.take());
        }
        let mut events = Vec::new();
        if !state.requests.events.is_empty() {
            let happened = state.requests.events().filter(|(_, event)| event.has_happened());
            events.extend(happened.map(|(key, _)| key));
            state.requests.events.retain(|key| !events.contains(key));
        }
        Self { watchers, events }
    }

    #[inline(never)]
    pub(crate) fn run(self, progress: &Progress) {
        for key in self.events {
            end(progress, key, Kind::Succeeded, None);
        }
        for watcher in self.watchers {
            match watcher {
                Watcher::Task(key) => resume(progress, key),
                Watcher::Freed(id) => {
                    let mut state = progress.lock_and_notify();
                    state.requests.freed -= 1;
                    state.requests.freed_wildcards.remove(&id.0);
                    state.engine.finish(id);
                    state.requests.notes[id.0 as usize] = Note::default();
                }
                Watcher::Waker(request) => {
                    let waker = progress.take_waker(&mut progress.lock(), request);
                    waker.into_iter().for_each(OutsideWaker::wake);
                }
                Watcher::WaitAny(serial) => {
                    progress.lock_and_notify().requests.waiting_for_any.retain(|&it| it != serial);
                }
            }
        }
    }
}

/// Has `waker` woken by a watcher, which `watch` sets unless the request is complete. Says whether it did.
#[inline(never)]
pub(crate) fn register(
    progress: &Progress,
    request: Request,
    waker: &Waker,
    watch: impl FnOnce(&mut State, Watcher) -> bool,
) -> bool {
    if let Some(task) = task_of(waker, &progress.sleep.wake_queue) {
        return watch(&mut progress.lock(), task);
    }
    let mut spare = Some(OutsideWaker::new(waker));
    let mut state = progress.lock();
    let is_watched = watch(&mut state, Watcher::Waker(request));
    if let Some(waker) = spare.take_if(|_| is_watched) {
        spare = state.requests.wakers.insert(request, waker);
    }
    drop(state);
    drop(spare);
    is_watched
}

fn resume(progress: &Progress, key: usize) {
    let mut state = progress.lock();
    let kind = state.requests.composites.get_mut(key).map(|it| &mut it.kind);
    let Some(Kind::Task { work, is_woken, runs_in_background, .. }) = kind else { return };
    if !*runs_in_background && progress.background.is_this_thread() {
        drop(state);
        progress.lock_and_notify().left_to_program.push(key);
        return progress.wake_executors();
    }
    let Some(work) = work.take() else { return *is_woken = true };
    drop(state);
    poll(progress, key, work);
}

/// Polls the task `key`, whose work this thread has taken.
pub(crate) fn poll(progress: &Progress, key: usize, mut work: Work) {
    let polled = work.future.as_mut().poll(&mut Context::from_waker(work.waker.get()));
    if let Poll::Ready(completion) = polled {
        drop(work.future);
        return match completion {
            Completion { status: Status::EMPTY, error: None, .. } => {
                end(progress, key, Kind::Succeeded, Some(work.waker));
            }
            _ => end(progress, key, Kind::Ended(completion), Some(work.waker)),
        };
    }
    let mut state = progress.lock();
    if let Kind::Task { work: place, is_woken, .. } = &mut state.requests.composites[key].kind {
        *place = Some(work);
        progress.background.want();
        if std::mem::take(is_woken) {
            progress.sleep.wake_queue.wake(Some(Watcher::Task(key)));
        }
    }
}

/// Completes a task or an event.
#[inline(always)]
fn end(progress: &Progress, key: usize, outcome: Kind, waker: Option<OwnWaker>) {
    let mut state = progress.lock_and_notify();
    if let Some(spare) = state.requests.spare_wakers.get_mut(key) {
        *spare = waker;
    }
    let composite = &mut state.requests.composites[key];
    let ended = std::mem::replace(&mut composite.kind, outcome);
    if composite.is_freed {
        state.requests.composites.remove(key);
    } else if let Some(watcher) = composite.watcher.take() {
        progress.sleep.wake_queue.wake(Some(watcher));
    }
    drop(state);
    drop(ended);
}
