//! Running the watchers that are due: tasks, which are futures that advance whenever the rank makes
//! progress, and the wakers of other executors.

use std::task::{Context, Poll, Waker};

use smallvec::SmallVec;

use crate::lock::Guard;
use crate::outside_waker::OutsideWaker;
use crate::progress::Progress;
use crate::request::{Kind, Note, Request, Watcher, Work};
use crate::state::State;
use crate::status::{Completion, Status};
use crate::waker::task_of;

/// Runs the watchers that are due at this moment. Each runs once before any runs again.
#[inline(never)]
pub(crate) fn run_due(progress: &Progress, mut state: Guard<'_, State>) {
    let first = state.engine.pop_woken().map(Watcher::from_token);
    if let Some(only) = first
        && !progress.has_due_watchers(&state)
    {
        drop(state);
        return run(progress, only);
    }
    run_several(progress, state, first);
}

#[inline(never)]
fn run_several(progress: &Progress, mut state: Guard<'_, State>, first: Option<Watcher>) {
    let mut watchers = SmallVec::<[Watcher; 8]>::from_iter(first);
    while let Some(token) = state.engine.pop_woken() {
        watchers.push(Watcher::from_token(token));
    }
    if progress.sleep.wake_queue.notifier.is_notified() {
        watchers.extend(progress.sleep.wake_queue.take());
    }
    let happened = state.requests.events().filter(|(_, event)| event.has_happened());
    let events = Vec::from_iter(happened.map(|(key, _)| key));
    state.requests.events.retain(|key| !events.contains(key));
    drop(state);
    for key in events {
        let event = end(progress, &mut progress.lock_and_notify(), key, Kind::Succeeded);
        drop(event);
    }
    watchers.into_iter().for_each(|watcher| run(progress, watcher));
}

fn run(progress: &Progress, watcher: Watcher) {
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
#[inline(always)]
pub(crate) fn poll(progress: &Progress, key: usize, Work { mut future, waker }: Work) {
    match future.as_mut().poll(&mut Context::from_waker(waker.get())) {
        Poll::Pending => suspend(progress, key, Work { future, waker }),
        Poll::Ready(Completion { status: Status::EMPTY, error: None, .. }) => {
            finish(progress, key, Work { future, waker }, Kind::Succeeded);
        }
        Poll::Ready(completion) => {
            finish(progress, key, Work { future, waker }, Kind::Ended(completion));
        }
    }
}

#[inline(always)]
fn suspend(progress: &Progress, key: usize, work: Work) {
    let mut state = progress.lock();
    if let Kind::Task { work: place, is_woken, .. } = &mut state.requests.composites[key].kind {
        *place = Some(work);
        progress.background.want();
        if std::mem::take(is_woken) {
            progress.sleep.wake_queue.wake(Some(Watcher::Task(key)));
        }
    }
}

#[inline(always)]
fn finish(progress: &Progress, key: usize, Work { future, waker }: Work, outcome: Kind) {
    drop(future);
    let mut state = progress.lock_and_notify();
    if let Some(spare) = state.requests.spare_wakers.get_mut(key) {
        *spare = Some(waker);
    }
    // Without its work, it has nothing to drop.
    std::mem::forget(end(progress, &mut state, key, outcome));
}

/// Completes a task or an event, and gives what it was, to be dropped outside the lock.
#[inline(always)]
fn end(progress: &Progress, state: &mut State, key: usize, outcome: Kind) -> Kind {
    let composite = &mut state.requests.composites[key];
    let ended = std::mem::replace(&mut composite.kind, outcome);
    if composite.is_freed {
        state.requests.composites.remove(key);
    } else if let Some(watcher) = composite.watcher.take() {
        progress.sleep.wake_queue.wake(Some(watcher));
    }
    ended
}
