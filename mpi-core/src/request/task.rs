//! Futures that advance whenever the rank makes progress: nonblocking collectives and the like.
//!
//! A task's waker only carries its key. A [`Transfer`](crate::Transfer) has the engine watch
//! its operation with that, so a task is polled only when something that it waits for has ended.

use std::pin::Pin;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use oxmpi_pml::Id;

use super::chore::Kind;
use super::{Completion, FIRST_CHORE, Note, Request};
use crate::Result;
use crate::Runtime;

/// Marks the token of a freed request's operation; the rest is its id. Other tokens are tasks' keys.
pub(crate) const FREED: u32 = 1 << 31;

type Work = Pin<Box<dyn Future<Output = Completion>>>;

pub(crate) struct Task {
    /// It is away while a thread polls it.
    future: Option<Work>,
    /// Whether it was woken while it was away.
    is_due: bool,
    /// MPI's name for the call that started it.
    pub(crate) call: &'static str,
}

static INERT: RawWakerVTable =
    RawWakerVTable::new(|key| RawWaker::new(key, &INERT), |_| {}, |_| {}, |_| {});

/// The key of the task that is being polled with `waker`.
#[inline]
pub(crate) fn task_of(waker: &Waker) -> Option<u32> {
    std::ptr::eq(waker.vtable(), &INERT).then(|| waker.data().addr() as u32)
}

impl Runtime {
    /// Starts a future over [`Transfer`](crate::Transfer)s, polling it once before returning.
    /// `call` and `context` say what it is, if it hangs or fails.
    ///
    /// # Safety
    /// Any thread that may call MPI may poll and drop the future.
    pub unsafe fn spawn(
        &self,
        call: &'static str,
        context: u64,
        future: impl Future<Output = Result<()>> + 'static,
    ) -> Request {
        let future = async move { Completion::from_result(context, future.await) };
        // SAFETY: the caller's promise.
        unsafe { self.spawn_with_status(call, future) }
    }

    /// # Safety
    /// As for [`spawn`](Self::spawn).
    pub(crate) unsafe fn spawn_with_status(
        &self,
        call: &'static str,
        future: impl Future<Output = Completion> + 'static,
    ) -> Request {
        let task = Task { future: None, is_due: false, call };
        let request = self.add_chore(Kind::Task(task));
        // This thread makes the first poll, so that what it starts later comes later.
        self.poll_task((request.0 - FIRST_CHORE) as usize, Box::pin(future));
        request
    }

    #[inline(never)]
    pub(crate) fn run_woken(&self) {
        loop {
            let mut core = self.look();
            let Some(token) = core.engine.pop_woken() else { return };
            if token & FREED == 0 {
                drop(core);
                self.run_task(token as usize);
            } else {
                let id = token & !FREED;
                core.engine.finish(Id(id));
                core.requests.notes[id as usize] = Note::default();
            }
        }
    }

    /// A key may be stale, which at worst polls another task once too often.
    fn run_task(&self, key: usize) {
        let mut core = self.look();
        let Some(Kind::Task(task)) = core.requests.chores.get_mut(key).map(|it| &mut it.kind)
        else {
            return;
        };
        let Some(future) = task.future.take() else { return task.is_due = true };
        drop(core);
        self.poll_task(key, future);
    }

    fn poll_task(&self, key: usize, mut future: Work) {
        // SAFETY: none of the table's functions does anything with the pointer.
        let waker = unsafe { Waker::new(std::ptr::without_provenance(key), &INERT) };
        let completion = loop {
            if let Poll::Ready(completion) = future.as_mut().poll(&mut Context::from_waker(&waker))
            {
                break completion;
            }
            let mut core = self.look();
            if let Kind::Task(task) = &mut core.requests.chores[key].kind
                && !std::mem::take(&mut task.is_due)
            {
                return task.future = Some(future);
            }
        };
        drop(future);
        let mut core = self.enter();
        if core.requests.chores[key].is_freed {
            core.requests.chores.remove(key);
        } else {
            core.requests.chores[key].kind = Kind::Ended(completion);
        }
    }
}
