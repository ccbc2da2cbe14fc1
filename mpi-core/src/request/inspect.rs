//! What diagnosis asks about requests.

use oxmpi_pml::Id;

use super::{Kind, Request, Requests, Target};

/// What does a request's work.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Work {
    /// The engine's operation with this id.
    Operation(u32),
    /// The operations that are watched with this token.
    Task(u32),
}

impl Requests {
    pub(crate) fn work_of(&self, request: Request) -> Option<Work> {
        match request.target() {
            Target::Sent | Target::NullReceive => None,
            Target::Operation(id) => Some(Work::Operation(id.0)),
            Target::Chore(key) => match self.live_chore(key)? {
                Kind::Task(_) => Some(Work::Task(key as u32)),
                &Kind::Persistent { active, .. } => self.work_of(active?),
                _ => None,
            },
        }
    }

    /// The call that started the task that watches with `token`.
    pub(crate) fn call_of(&self, token: u32) -> Option<&'static str> {
        match &self.chores.get(token as usize)?.kind {
            Kind::Task(task) => Some(task.call),
            _ => None,
        }
    }

    /// Whether the program has a handle to the request that an operation belongs to.
    pub(crate) fn is_held(&self, id: Id, watcher: Option<u32>) -> bool {
        watcher.map_or_else(|| self.has(id), |token| self.live_chore(token as usize).is_some())
    }

    /// The number of requests that the program has yet to complete, but that have no operation.
    pub(crate) fn count_without_steps(&self) -> usize {
        let kinds = self.chores.iter().filter_map(|(key, _)| self.live_chore(key));
        kinds.filter(|kind| !matches!(kind, Kind::Task(_) | Kind::Persistent { .. })).count()
    }
}
