//! Fences, posts and completions between ranks that map each other's memory. They need no message unless
//! the receiver has waited long.

use std::sync::atomic::Ordering::Relaxed;

use oxmpi_core::Result;

use crate::channel::{Channel, Tag};
use crate::control::Event;
use crate::state::{Flavor, Near, State};

impl State {
    /// Whether active epochs with `rank` use events. Both ranks give the same answer.
    #[inline]
    pub fn has_events_with(&self, rank: usize) -> bool {
        let is_library_memory = matches!(self.flavor, Flavor::Allocate | Flavor::Shared);
        rank == self.comm.rank() || (is_library_memory && self.targets[rank].near.is_some())
    }

    #[inline]
    fn near(&self, rank: usize) -> &Near {
        self.targets[rank].near.as_ref().expect("events pass between near ranks")
    }

    #[inline]
    pub fn announce(&self, event: Event, to: usize) {
        if self.near(to).control().tally(event, self.comm.rank()).add() {
            Channel(&self.comm, Tag::Event(event)).signal(to);
        }
    }

    /// Takes the next such event, if it has happened.
    #[inline]
    pub fn try_take(&self, event: Event, from: usize) -> bool {
        let taken = &self.near(from).taken[event as usize];
        let has_happened = self.own_control().tally(event, from).exceeds(taken.load(Relaxed));
        if has_happened {
            taken.store(taken.load(Relaxed).wrapping_add(1), Relaxed);
        }
        has_happened
    }

    #[inline]
    pub async fn take(&self, event: Event, from: usize) -> Result<()> {
        for _ in 0..self.spins {
            if self.try_take(event, from) {
                return Ok(());
            }
            std::hint::spin_loop();
        }
        let near = self.near(from);
        if self.own_control().tally(event, from).ask(near.taken[event as usize].load(Relaxed)) {
            near.is_awaited[event as usize].store(true, Relaxed);
            let signalled = Channel(&self.comm, Tag::Event(event)).await_signal(Some(from)).await;
            near.is_awaited[event as usize].store(false, Relaxed);
            signalled?;
        }
        assert!(self.try_take(event, from), "an event is signalled once it is counted");
        Ok(())
    }

    /// The ranks whose `event` this one is blocked on.
    pub fn awaited(&self, event: Event) -> impl Iterator<Item = usize> {
        let is_awaited =
            move |&rank: &usize| self.near(rank).is_awaited[event as usize].load(Relaxed);
        self.near_ranks.iter().copied().filter(is_awaited)
    }
}
