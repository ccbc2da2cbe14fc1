//! The thread that makes the system calls of nonblocking accesses.

use std::future::poll_fn;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Poll, Waker};

use oxmpi_core::{Progress, Result};

use crate::error::system;
use crate::lock;

type Work<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Starts with its first job, runs them in order, and ends when it is dropped.
#[derive(Default)]
pub(crate) struct Worker(Mutex<Option<Sender<(Work<'static>, Notice)>>>);

#[derive(Default)]
struct Job {
    /// Whether it has ended, and who waits for that.
    state: Mutex<(bool, Option<Waker>)>,
    ended: Condvar,
}

/// Says that a job has ended when it is dropped, as it also is by a panic.
struct Notice(Arc<Job>);

impl Drop for Notice {
    fn drop(&mut self) {
        let (_, waker) = std::mem::replace(&mut *lock(&self.0.state), (true, None));
        self.0.ended.notify_one();
        waker.into_iter().for_each(Waker::wake);
    }
}

/// Waits for a job when it is dropped, since the job borrows from its owner.
struct Running(Arc<Job>);

impl Drop for Running {
    fn drop(&mut self) {
        let ended = self.0.ended.wait_while(lock(&self.0.state), |state| !state.0);
        drop(ended.unwrap_or_else(PoisonError::into_inner));
    }
}

impl Worker {
    /// # Safety
    /// The future is not leaked once it has been polled.
    pub async unsafe fn run<T: Send>(
        &self,
        progress: &Progress,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        let mut result = None;
        let work: Work<'_> = Box::new(|| result = Some(work()));
        // SAFETY: what it borrows outlives `running`, whose drop waits until it has been dropped.
        let work = unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) };
        let running = self.submit(progress, work)?;
        poll_fn(|context| match &mut *lock(&running.0.state) {
            (true, _) => Poll::Ready(()),
            (false, waker) => {
                *waker = Some(context.waker().clone());
                Poll::Pending
            }
        })
        .await;
        drop(running);
        result.unwrap_or_else(|| Err(system(std::io::Error::other("the I/O thread has failed"))))
    }

    fn submit(&self, progress: &Progress, work: Work<'static>) -> Result<Running> {
        let mut queue = lock(&self.0);
        let queue = match &mut *queue {
            Some(queue) => queue,
            none => {
                let (sender, jobs) = channel::<(Work<'static>, Notice)>();
                let serve = move || jobs.into_iter().for_each(|(work, _notice)| work());
                progress.spawn_thread("oxmpi-io", serve).map_err(system)?;
                none.insert(sender)
            }
        };
        let job = Arc::<Job>::default();
        // If the thread has gone, the job is dropped here, and so ends without a result.
        let _ = queue.send((work, Notice(job.clone())));
        Ok(Running(job))
    }
}
