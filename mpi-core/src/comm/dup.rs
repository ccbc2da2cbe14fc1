//! Duplicating a communicator.

use std::sync::Arc;

use oxmpi_base::Result;
use oxmpi_base::context::UNASSIGNED;
use oxmpi_progress::Request;

use super::split::Sequences;
use super::{Comm, Definition};

impl Comm {
    /// `MPI_Comm_dup`: the same groups and topology, and the attributes that their callbacks copy.
    /// Those are passed `owner`.
    pub fn dup(&self, owner: usize) -> Result<Arc<Self>> {
        self.block_on("MPI_Comm_dup", self.dup_async(owner))
    }

    /// [`dup`](Self::dup), for the caller to poll.
    pub async fn dup_async(&self, owner: usize) -> Result<Arc<Self>> {
        let context = self.duplicate_context(self.next_sequences()).await?;
        self.duplicate(context, owner)
    }

    /// `MPI_Comm_idup`. The attributes are copied now, but the duplicate may communicate only once
    /// the request has ended.
    pub fn idup(self: &Arc<Self>, owner: usize) -> Result<(Arc<Self>, Request)> {
        let (parent, sequences) = (self.clone(), self.next_sequences());
        let duplicate = self.duplicate(UNASSIGNED, owner);
        let unassigned = duplicate.as_ref().ok().cloned();
        let agreement = async move {
            let context = parent.duplicate_context(sequences).await?;
            unassigned.iter().for_each(|duplicate| duplicate.assign_context(context));
            Ok(())
        };
        // SAFETY: the future holds nothing that is tied to this thread.
        let request =
            unsafe { self.runtime.spawn("MPI_Comm_idup", self.collective_context(), agreement) };
        // A callback's failure is this rank's alone: the others still need it to take part.
        let duplicate = duplicate.inspect_err(|_| drop(self.runtime.free(request)))?;
        Ok((duplicate, request))
    }

    async fn duplicate_context(&self, sequences: Sequences) -> Result<u64> {
        if self.is_inter() {
            return Ok(self.allgather_both_sides(sequences, Some(0), 0).await?.leaders_context());
        }
        self.agreement(sequences.whole, self.peers(), self.rank()).run(0).await
    }

    fn duplicate(&self, context: u64, owner: usize) -> Result<Arc<Self>> {
        let (remote, topology) = (self.remote_group().cloned(), self.topology.clone());
        let definition = Definition {
            remote,
            topology,
            ..Definition::intra("dup", self.group().clone(), self.rank())
        };
        let duplicate = Self::new(&self.runtime, context, definition);
        if let Err(error) = self.attributes.copy_to(owner, &duplicate.attributes) {
            // The first failure is the one to report.
            let _ = duplicate.free(owner);
            return Err(error);
        }
        Ok(duplicate)
    }
}
