//! Collectives between the two groups of an intercommunicator.
//!
//! Most run within each group, with one message between the groups' leaders, which are their ranks 0.

use oxmpi_base::Result;

use super::{barrier, bcast, gather, reduce, scatter};
use crate::batch::Batch;
use crate::communicator::Communicator;
use crate::parts::{Cuts, Parts, Row};
use crate::reducer::Reducer;
use crate::scratch::Scratch;
use crate::table::{Case, Rooted};
use crate::team::Team;
use crate::tree::Tree;
use crate::view::View;

/// The rank through which a group talks to the other.
pub const LEADER: usize = 0;

/// Both groups, during one call.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    local: Team<'a>,
    remote: Team<'a>,
}

impl<'a> Sides<'a> {
    pub fn new(remote: &Team<'a>, local: &'a Communicator) -> Self {
        Self { local: remote.within(local), remote: *remote }
    }

    fn leads(&self) -> bool {
        self.local.rank == LEADER
    }

    pub async fn barrier(self) -> Result<()> {
        barrier::arrive(&self.local, barrier::radix(&self.local)).await?;
        if self.leads() {
            self.remote.exchange((LEADER, View::EMPTY), (LEADER, View::EMPTY)).await?;
        }
        bcast::run(self.local, View::EMPTY, LEADER).await
    }

    /// The side of a broadcast that receives.
    pub async fn bcast(self, data: View<'_>, root: usize) -> Result<()> {
        if self.leads() {
            self.remote.recv(root, data).await?;
        }
        bcast::run(self.local, data, LEADER).await
    }

    /// The side of a gather that sends.
    pub async fn gather(self, own: View<'_>, root: usize) -> Result<()> {
        let mut scratch = Scratch::new();
        let outgoing = if is_direct(&self.local, own) {
            Some(own)
        } else {
            let row = self.leaders_row(&mut scratch, own)?;
            gather::run(self.local, own, row, LEADER).await?;
            row.map(|row| row.all)
        };
        self.remote.step(outgoing.map(|data| (root, data)), None).await
    }

    /// The side of a scatter that receives.
    pub async fn scatter(self, own: View<'_>, root: usize) -> Result<()> {
        if is_direct(&self.local, own) {
            return self.remote.recv(root, own).await.map(drop);
        }
        let mut scratch = Scratch::new();
        let row = self.leaders_row(&mut scratch, own)?;
        self.remote.step(None, row.map(|row| (root, row.all))).await?;
        scatter::run(self.local, row, own, LEADER).await
    }

    /// The groups' blocks may differ in size, so each direction has its own signature.
    pub async fn allgather(self, own: View<'_>, recv: Row<'_>) -> Result<()> {
        let (sent, received) = (own.len(), recv.part(0).len());
        let mut scratch = Scratch::new();
        let row = self.leaders_row(&mut scratch, own)?;
        gather::run(self.local.for_block(sent), own, row, LEADER).await?;
        if let Some(row) = row {
            let mut batch = Batch::new();
            batch.send(&self.remote.for_block(sent), LEADER, row.all);
            batch.recv(&self.remote.for_block(received), LEADER, recv.all);
            batch.finish().await?;
        }
        bcast::run(self.local.for_block(received), recv.all, LEADER).await
    }

    /// Only the other group knows this one's counts, so its leader gathers them.
    pub async fn allgatherv(self, own: View<'_>, recv: Parts<'_>) -> Result<()> {
        let lengths = (0..self.remote.size()).map(|peer| recv.part(peer).len());
        let starts = Cuts::list(lengths.clone());
        let total = starts[self.remote.size()];
        let mut scratch = Scratch::new();
        let packed = Row::new(scratch.bytes(self.local.pool(), total)?, Cuts::Listed(&starts));

        let mut sending = Batch::new();
        sending.send_block(&self.remote, LEADER, own);
        if self.leads() {
            gather::direct(&self.remote, None, Parts::Row(packed)).await?;
        }
        let local = self.local.signed(self.local.signature().size(total).division(lengths));
        bcast::run(local, packed.all, LEADER).await?;
        (0..self.remote.size()).for_each(|peer| recv.part(peer).copy_from(packed.part(peer)));
        sending.finish().await
    }

    /// The side of a reduction that has the terms.
    pub async fn reduce(self, reducer: Reducer<'_>, terms: View<'_>, root: usize) -> Result<()> {
        let mut scratch = Scratch::new();
        let ours = self.reduce_to_leader(reducer, terms, &mut scratch).await?;
        self.remote.step(ours.map(|ours| (root, ours)), None).await
    }

    pub async fn allreduce(
        self,
        reducer: Reducer<'_>,
        terms: View<'_>,
        result: View<'_>,
    ) -> Result<()> {
        self.swap_reductions(reducer, terms, result).await?;
        bcast::run(self.local, result, LEADER).await
    }

    /// The cuts of `terms` are those by which this group divides the other's result.
    pub async fn reduce_scatter(
        self,
        reducer: Reducer<'_>,
        terms: Row<'_>,
        result: View<'_>,
    ) -> Result<()> {
        let mut scratch = Scratch::new();
        let theirs = terms.over(scratch.like(self.local.pool(), terms.all)?);
        self.swap_reductions(reducer, terms.all, theirs.all).await?;

        let lengths = (0..self.local.size()).map(|rank| theirs.part(rank).len());
        let local = self.local.signed(self.local.signature().division(lengths));
        let tree = Tree::new(local.rank, local.size(), LEADER, barrier::radix(&local));
        scatter::spread(&local, &tree, theirs).await?;
        result.copy_from(theirs.part(local.rank));
        Ok(())
    }

    /// Leaves the other group's reduction in the leader's `theirs`.
    async fn swap_reductions(
        &self,
        reducer: Reducer<'_>,
        terms: View<'_>,
        theirs: View<'_>,
    ) -> Result<()> {
        let mut scratch = Scratch::new();
        if let Some(ours) = self.reduce_to_leader(reducer, terms, &mut scratch).await? {
            self.remote.exchange((LEADER, ours), (LEADER, theirs)).await?;
        }
        Ok(())
    }

    async fn reduce_to_leader<'s>(
        &self,
        reducer: Reducer<'_>,
        terms: View<'s>,
        scratch: &'s mut Scratch<'a>,
    ) -> Result<Option<View<'s>>> {
        let ours = if self.leads() { Some(scratch.like(self.local.pool(), terms)?) } else { None };
        reduce::run(self.local, reducer, terms, ours, LEADER).await?;
        Ok(ours)
    }

    /// On the leader, room for a block like `own` for each rank of its group.
    fn leaders_row<'s>(
        &self,
        scratch: &'s mut Scratch<'a>,
        own: View<'_>,
    ) -> Result<Option<Row<'s>>> {
        if !self.leads() {
            return Ok(None);
        }
        let all = scratch.bytes(self.local.pool(), own.len().saturating_mul(self.local.size()))?;
        Ok(Some(Row::new(all, Cuts::of(own.len()))))
    }
}

/// Whether the blocks of `owners` travel one by one, and not through their leader.
fn is_direct(owners: &Team<'_>, block: View<'_>) -> bool {
    Case::new(owners, block.len()).choose::<Rooted>(owners) == Rooted::Direct
}

/// The root's part in a broadcast, or a rank's in a gatherv.
pub async fn send(remote: Team<'_>, to: usize, data: View<'_>) -> Result<()> {
    remote.for_block(data.len()).send(to, data).await.map(drop)
}

/// The root's part in a reduction, or a rank's in a scatterv.
pub async fn recv(remote: Team<'_>, from: usize, room: View<'_>) -> Result<()> {
    remote.for_block(room.len()).recv(from, room).await.map(drop)
}

/// The root's part in a gather or gatherv.
pub async fn gather_at_root(remote: Team<'_>, parts: Parts<'_>) -> Result<()> {
    match parts {
        Parts::Row(row) if !is_direct(&remote, row.part(0)) => recv(remote, LEADER, row.all).await,
        _ => gather::direct(&remote, None, parts).await,
    }
}

/// The root's part in a scatter or scatterv.
pub async fn scatter_at_root(remote: Team<'_>, parts: Parts<'_>) -> Result<()> {
    match parts {
        Parts::Row(row) if !is_direct(&remote, row.part(0)) => send(remote, LEADER, row.all).await,
        _ => scatter::direct(&remote, parts, None).await,
    }
}
