//! What keeps a rank in its job, and how it leaves.

use std::sync::{Arc, MutexGuard, PoisonError};

use oxmpi_base::{Result, context};

use super::Runtime;
use crate::finalize;
use crate::host::Question;
use crate::send_buffer::AttachedBuffer;

pub(super) type Hook = Box<dyn FnOnce() -> Result<()> + Send>;

/// What keeps a rank in its job: `MPI_Init`, and [sessions](crate::Session).
#[derive(Default)]
pub(crate) struct Users {
    has_world: bool,
    pub(crate) sessions: usize,
    pub(crate) send_buffers: Vec<Arc<AttachedBuffer>>,
    pub(crate) leaves_at_exit: bool,
    /// Whether that exit has begun. Other exit handlers may still have to finalize.
    pub(crate) is_exiting: bool,
    pub(crate) has_left: bool,
}

impl Users {
    fn are_gone(&self) -> bool {
        !self.has_world && self.sessions == 0
    }
}

impl Runtime {
    /// Has `hook` run as the first step of finalizing, whichever language asks for that. A runtime
    /// that has one is then [sealed](oxmpi_progress::Progress::seal).
    pub fn at_finalize(&self, hook: impl FnOnce() -> Result<()> + Send + 'static) {
        self.finalize_hooks.lock().unwrap_or_else(PoisonError::into_inner).push(Box::new(hook));
    }

    /// Gives the first error, or `None` if there are no hooks.
    pub(crate) fn run_finalize_hooks(&self) -> Option<Result<()>> {
        let hooks = std::mem::take(
            &mut *self.finalize_hooks.lock().unwrap_or_else(PoisonError::into_inner),
        );
        hooks.into_iter().map(|hook| hook()).reduce(Result::and)
    }

    /// Notes the call of `MPI_Init`, which keeps it in its job until [`finalize`](Self::finalize).
    pub fn open_world(&self) {
        self.users().has_world = true;
    }

    /// `MPI_Finalize`. It leaves the job, unless the process has had a session and so leaves at its exit.
    pub fn finalize(&self) -> Result<()> {
        if let Some(host) = self.host() {
            return host.ask(Question::Finalize);
        }
        self.users().has_world = false;
        self.leave_if_due()
    }

    /// Leaves the job, unless something keeps it there.
    pub(crate) fn leave_if_due(&self) -> Result<()> {
        let mut users = self.users();
        if users.has_left || !users.are_gone() || (users.leaves_at_exit && !users.is_exiting) {
            return Ok(());
        }
        users.has_left = true;
        let is_exiting = users.is_exiting;
        drop(users);
        if is_exiting {
            // Any thread may be the one that exits, whatever the thread level.
            self.seal();
        }
        self.leave()
    }

    /// If it has no users but stays in its job, waits until the program may free the buffers of requests
    /// that it has freed. `call` has ended the last use.
    pub fn release_buffers(&self, call: &'static str) {
        let is_idle = |users: MutexGuard<'_, Users>| users.are_gone() && !users.has_left;
        if is_idle(self.users()) {
            self.wait_for_freed(call);
        }
    }

    /// Whether it has begun to leave its job. Afterwards, only memory may be allocated and freed.
    pub fn has_left(&self) -> bool {
        self.users().has_left
    }

    pub(crate) fn users(&self) -> MutexGuard<'_, Users> {
        self.users.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until every rank has called this and every message has arrived, and leaves the job.
    fn leave(&self) -> Result<()> {
        const CALL: &str = "MPI_Finalize";
        let hooked = self.run_finalize_hooks().inspect(|_| self.seal());
        if self.jobs().has_met_others() {
            self.wait_for_other_jobs(CALL);
        }
        self.drain(CALL);
        self.block_on(CALL, context::FINALIZE, self.quiesce())?;
        let verdict = (self.monitor.at_finalize(self))
            .and_then(|()| oxmpi_coll::judge_unread_posts(self.workspace(), self));
        self.close(CALL);
        self.ports.close_all();
        if let Some(launcher) = self.launcher() {
            launcher.leave()?;
        }
        hooked.unwrap_or(Ok(())).and(verdict)
    }

    /// The step of finalizing that ends once no message is in flight in the whole job.
    pub async fn quiesce(&self) -> Result<()> {
        finalize::quiesce(self, self.rank(), self.size()).await
    }
}
