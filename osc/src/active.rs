//! Active-target epochs: fences, and post, start, complete and wait (MPI 4.1, 12.5.1 and 12.5.2).

use std::sync::atomic::Ordering::Relaxed;

use oxmpi_core::{ErrorKind, Group, Result};
use smallvec::SmallVec;

use crate::control::Event;
use crate::origin::Completion;
use crate::state::Fence;
use crate::state::access::ACTIVE;
use crate::window::{Window, until};
use crate::wire::Flags;
use crate::{lock, refuse};

type Ranks = SmallVec<[usize; 8]>;

impl Window {
    /// `MPI_Win_fence`. Unless `opens`, the program asserts that no operation follows. Collective.
    pub async fn fence(&self, opens: bool) -> Result<()> {
        let (state, comm) = (&*self.state, self.comm());
        self.check_only_fenced("have a fence")?;
        self.check_no_exposure("have a fence")?;
        state.access.store(0, Relaxed);
        state.is_fenced.store(opens, Relaxed);
        match state.fence {
            Fence::Events => {
                let (rank, size) = (comm.rank(), comm.size());
                for distance in (0..usize::BITS).map(|it| 1 << it).take_while(|&it| it < size) {
                    state.announce(Event::Fence, (rank + distance) % size);
                    state.take(Event::Fence, (rank + size - distance) % size).await?;
                }
                self.serve_others();
                Ok(())
            }
            Fence::Exchange => self.exchange_fences().await,
            Fence::Barrier => {
                let flushed = self.complete_all(Completion::Remote).await;
                self.barrier().await.and(flushed)
            }
        }
    }

    async fn exchange_fences(&self) -> Result<()> {
        let (state, comm) = (&*self.state, self.comm());
        let count = {
            let mut active = lock(&state.active);
            active.fences += 1;
            active.fences
        };
        let others =
            Ranks::from_iter((1..comm.size()).map(|step| (comm.rank() + step) % comm.size()));
        let flushed = self.end_epoch_at(&others, Flags::FENCE).await;
        until(|| lock(&state.exposure).fences >= count).await;
        flushed
    }

    /// The targets keep this rank's later accesses behind the epoch, so it awaits no acknowledgement.
    async fn end_epoch_at(&self, targets: &[usize], flags: Flags) -> Result<()> {
        let flushed = self.complete_at(targets, flags, Completion::Local).await;
        let mut origin = lock(&self.state.origin);
        for target in targets {
            origin.links.get_mut(target).into_iter().for_each(|link| link.is_dirty = false);
        }
        flushed
    }

    /// `MPI_Win_post`.
    pub fn post(&self, origins: &Group) -> Result<()> {
        let (state, origins) = (&*self.state, self.ranks_of(origins)?);
        let mut exposure = lock(&state.exposure);
        if std::mem::replace(&mut exposure.is_posted, true) {
            drop(exposure);
            return self.check_no_exposure("be exposed");
        }
        for &origin in &origins {
            if state.has_events_with(origin) {
                exposure.announcing.push(origin);
            } else {
                // It does not wait: its batches do, at the server.
                exposure.unstarted.insert(origin);
                exposure.incomplete.insert(origin);
            }
        }
        let has_batches = !exposure.incomplete.is_empty();
        drop(exposure);
        for origin in origins.into_iter().filter(|&it| state.has_events_with(it)) {
            state.announce(Event::Post, origin);
        }
        if has_batches {
            state.wake_task();
        }
        Ok(())
    }

    /// `MPI_Win_start`.
    pub async fn start(&self, targets: &Group) -> Result<()> {
        let (state, targets) = (&*self.state, self.ranks_of(targets)?);
        self.check_no_access("start an epoch")?;
        state.is_fenced.store(false, Relaxed);
        for &rank in &targets {
            if state.has_events_with(rank) {
                state.take(Event::Post, rank).await?;
            } else {
                lock(&state.origin).link(rank).flags |= Flags::START;
            }
            state.targets[rank].access.store(ACTIVE, Relaxed);
        }
        lock(&state.active).started.extend(targets);
        state.is_started.store(true, Relaxed);
        Ok(())
    }

    /// `MPI_Win_complete`.
    pub async fn complete(&self) -> Result<()> {
        let state = &*self.state;
        if !state.is_started.load(Relaxed) {
            return self.out_of_turn("complete an epoch", "has not called MPI_Win_start");
        }
        let mut targets = Ranks::from_iter(lock(&state.active).started.drain(..));
        targets.retain(|&mut rank| {
            state.targets[rank].access.store(0, Relaxed);
            state.has_events_with(rank).then(|| state.announce(Event::Complete, rank)).is_none()
        });
        state.is_started.store(false, Relaxed);
        if targets.is_empty() {
            self.serve_others();
            return Ok(());
        }
        self.end_epoch_at(&targets, Flags::COMPLETE).await
    }

    /// `MPI_Win_wait`.
    pub async fn wait(&self) -> Result<()> {
        self.check_posted()?;
        let origins = Ranks::from_iter(lock(&self.state.exposure).announcing.drain(..));
        for origin in origins {
            self.state.take(Event::Complete, origin).await?;
        }
        until(|| self.end_exposure()).await;
        Ok(())
    }

    /// `MPI_Win_test`.
    pub fn test(&self) -> Result<bool> {
        self.check_posted()?;
        Ok(self.end_exposure() || (self.comm().progress().poll() && self.end_exposure()))
    }

    fn check_posted(&self) -> Result<()> {
        match lock(&self.state.exposure).is_posted {
            true => Ok(()),
            false => self.out_of_turn("end an exposure", "has not called MPI_Win_post"),
        }
    }

    /// Ends it if every origin has completed, and says whether they have.
    fn end_exposure(&self) -> bool {
        let mut exposure = lock(&self.state.exposure);
        exposure.announcing.retain(|&origin| !self.state.try_take(Event::Complete, origin));
        exposure.is_posted = !exposure.incomplete.is_empty() || !exposure.announcing.is_empty();
        !exposure.is_posted
    }

    /// The ranks in the window of a group's members.
    pub fn ranks_of(&self, group: &Group) -> Result<Ranks> {
        let rank = |member| match self.comm().group().rank_of(member) {
            Some(rank) => Ok(rank),
            None => {
                let window = self.comm().describe();
                refuse(
                    ErrorKind::Group,
                    format!("the group has world rank {member}, which {window} lacks"),
                )
            }
        };
        group.iter().map(rank).collect()
    }
}
