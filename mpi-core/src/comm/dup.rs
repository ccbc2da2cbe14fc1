//! Duplicating a communicator.

use std::sync::Arc;

use super::registry::UNSETTLED;
use super::split::Turns;
use super::{Comm, Shape};
use crate::Request;
use crate::Result;

impl Comm {
    /// `MPI_Comm_dup`: the same groups and topology, and the attributes that their callbacks copy.
    /// Those are passed `owner`.
    pub fn dup(&self, owner: usize) -> Result<Arc<Self>> {
        self.block_on("MPI_Comm_dup", self.dup_async(owner))
    }

    /// [`dup`](Self::dup), for the caller to poll.
    pub async fn dup_async(&self, owner: usize) -> Result<Arc<Self>> {
        let context = self.duplicate_context(self.next_turns()).await?;
        self.duplicate(context, owner)
    }

    /// `MPI_Comm_idup`. The attributes are copied now, but the duplicate may communicate only once
    /// the request has ended.
    pub fn idup(self: &Arc<Self>, owner: usize) -> Result<(Arc<Self>, Request)> {
        let (parent, turns) = (self.clone(), self.next_turns());
        let duplicate = self.duplicate(UNSETTLED, owner);
        let unsettled = duplicate.as_ref().ok().cloned();
        let agreement = async move {
            let context = parent.duplicate_context(turns).await?;
            unsettled.iter().for_each(|duplicate| duplicate.settle(context));
            Ok(())
        };
        // SAFETY: the future holds nothing that is tied to this thread.
        let request = unsafe { self.runtime.spawn("MPI_Comm_idup", self.context() | 1, agreement) };
        // A callback's failure is this rank's alone: the others still need it to take part.
        let duplicate = duplicate.inspect_err(|_| drop(self.runtime.free(request)))?;
        Ok((duplicate, request))
    }

    async fn duplicate_context(&self, turns: Turns) -> Result<u64> {
        if self.is_inter() {
            return Ok(self.poll_both_sides(turns, Some(0), 0).await?.leaders_context());
        }
        self.meeting(turns.whole, &self.peers, self.rank).agree(0).await
    }

    fn duplicate(&self, context: u64, owner: usize) -> Result<Arc<Self>> {
        let (remote, topology) = (self.remote_group().cloned(), self.topology.clone());
        let shape =
            Shape { remote, topology, ..Shape::intra("dup", self.group().clone(), self.rank) };
        let duplicate = Self::new(&self.runtime, context, shape);
        if let Err(error) = self.attributes.copy_to(owner, &duplicate.attributes) {
            // The first failure is the one to report.
            let _ = duplicate.free(owner);
            return Err(error);
        }
        Ok(duplicate)
    }
}
