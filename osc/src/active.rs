//! Active-target epochs: fences, and post, start, complete and wait (MPI 4.1, 12.5.1 and 12.5.2).

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use oxmpi_core::{ErrorKind, Group, Result};

use crate::channel::{Channel, Tag};
use crate::origin::Completion;
use crate::state::access::ACTIVE;
use crate::window::{Window, until};
use crate::wire::Flags;
use crate::{lock, refuse};

impl Window {
    /// `MPI_Win_fence`. Unless `opens`, the program asserts that no operation follows. Collective.
    pub async fn fence(&self, opens: bool) -> Result<()> {
        let (state, comm) = (&*self.state, self.comm());
        self.check_only_fenced("have a fence")?;
        self.check_no_exposure("have a fence")?;
        state.access.store(0, Relaxed);
        state.is_fenced.store(opens, Relaxed);
        if !state.exchanges_fences {
            let flushed = self.complete_all(Completion::Remote).await;
            return self.barrier().await.and(flushed);
        }
        let count = {
            let mut active = lock(&state.active);
            active.fences += 1;
            active.fences
        };
        let others =
            Vec::from_iter((1..comm.size()).map(|step| (comm.rank() + step) % comm.size()));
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

    /// `MPI_Win_post`. Unless `is_checked`, the program asserts that no origin has called start yet.
    pub fn post(&self, origins: &Group, is_checked: bool) -> Result<()> {
        let (state, origins) = (&*self.state, self.ranks_of(origins)?);
        self.check_no_exposure("be exposed")?;
        {
            let mut exposure = lock(&state.exposure);
            exposure.is_posted = true;
            exposure.unstarted.extend(&origins);
            exposure.incomplete.extend(&origins);
        }
        fence(SeqCst);
        // A far origin does not wait: its batches do, at the server.
        let is_near = |origin: &usize| state.targets[*origin].near.is_some();
        for &origin in origins.iter().filter(|it| is_checked && is_near(it)) {
            Channel(self.comm(), Tag::Post).signal(origin);
        }
        if !origins.iter().all(is_near) {
            state.wake_task();
        }
        Ok(())
    }

    /// `MPI_Win_start`. Unless `is_checked`, the program asserts that all targets have called post.
    pub async fn start(&self, targets: &Group, is_checked: bool) -> Result<()> {
        let (state, targets) = (&*self.state, self.ranks_of(targets)?);
        self.check_no_access("start an epoch")?;
        state.is_fenced.store(false, Relaxed);
        for &rank in &targets {
            if is_checked && state.targets[rank].near.is_some() {
                lock(&state.active).awaited = Some(rank);
                Channel(self.comm(), Tag::Post).await_signal(Some(rank)).await?;
            }
            state.targets[rank].access.store(ACTIVE, Relaxed);
            lock(&state.origin).link(rank).flags |= Flags::START;
        }
        let mut active = lock(&state.active);
        (active.started, active.awaited) = (targets, None);
        state.is_started.store(true, Relaxed);
        Ok(())
    }

    /// `MPI_Win_complete`.
    pub async fn complete(&self) -> Result<()> {
        let state = &*self.state;
        if !state.is_started.load(Relaxed) {
            return self.out_of_turn("complete an epoch", "has not called MPI_Win_start");
        }
        let targets = std::mem::take(&mut lock(&state.active).started);
        fence(SeqCst);
        let flushed = self.end_epoch_at(&targets, Flags::COMPLETE).await;
        targets.iter().for_each(|&rank| state.targets[rank].access.store(0, Relaxed));
        state.is_started.store(false, Relaxed);
        flushed
    }

    /// `MPI_Win_wait`.
    pub async fn wait(&self) -> Result<()> {
        self.check_posted()?;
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
        exposure.is_posted = !exposure.incomplete.is_empty();
        !exposure.is_posted
    }

    /// The ranks in the window of a group's members.
    pub fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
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
