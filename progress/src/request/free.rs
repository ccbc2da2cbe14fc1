//! Cancelling and freeing requests.

use oxmpi_base::Result;

use super::handle::{Request, Target, Watcher};
use super::table::{Kind, Origin};
use crate::blocked::Awaited;
use crate::host::forward;
use crate::progress::Progress;
use crate::status::stale;

impl Progress {
    /// `MPI_Cancel`. The request must still be completed, and its status says whether this worked.
    pub fn cancel(&self, request: Request) -> Result<()> {
        forward!(self.cancel(request));
        let mut state = self.lock_and_notify();
        match state.current_run(request).target() {
            Target::Sent | Target::NullReceive => Ok(()),
            Target::Operation(id) if !state.requests.has(id) => Err(stale()),
            Target::Operation(id) => {
                self.or_abort(state.engine.cancel(id));
                Ok(())
            }
            Target::Composite(key) => match state.requests.live(key).ok_or_else(stale)? {
                Kind::Generalized { callbacks, is_complete } => {
                    let (callbacks, is_complete) = (callbacks.clone(), *is_complete);
                    drop(state);
                    callbacks.cancel(is_complete)
                }
                _ => Ok(()),
            },
        }
    }

    /// `MPI_Request_free`: the work goes on, and nobody hears of its end.
    pub fn free(&self, request: Request) -> Result<()> {
        forward!(self.free(request));
        let mut state = self.lock();
        match request.target() {
            Target::Sent | Target::NullReceive => {}
            Target::Operation(id) if !state.requests.has(id) => return Err(stale()),
            Target::Operation(id) => {
                if state.take_operation(id).is_none() {
                    let origin = state.requests.notes[id.0 as usize].origin.take();
                    if let Some(Origin::Among(senders)) = origin {
                        state.requests.freed_wildcards.insert(id.0, senders);
                    }
                    state.engine.watch(id, Watcher::Freed(id).token());
                    state.requests.freed += 1;
                }
            }
            Target::Composite(key) => match state.requests.live(key).ok_or_else(stale)? {
                Kind::Task { .. }
                | Kind::Event(_)
                | Kind::Generalized { is_complete: false, .. } => {
                    state.requests.composites[key].is_freed = true;
                }
                _ => {
                    drop(state);
                    self.remove(key)?;
                    state = self.lock();
                }
            },
        }
        let waker = self.take_waker(&mut state, request);
        drop(state);
        drop(waker);
        Ok(())
    }

    /// Waits, in the MPI function `call`, until no send or receive whose request was freed uses its buffer.
    pub fn wait_for_freed(&self, call: &'static str) {
        let have_ended = || (self.lock().requests.freed == 0).then_some(());
        self.wait_until(call, Awaited::Requests(&Vec::new), have_ended);
    }

    pub(super) fn remove(&self, key: usize) -> Result<()> {
        let composite = self.lock().requests.composites.try_remove(key).ok_or_else(stale)?;
        match composite.kind {
            Kind::Persistent { active: Some(run), .. } => self.free(run),
            Kind::Generalized { callbacks, .. } => callbacks.free(),
            _ => Ok(()),
        }
    }
}
