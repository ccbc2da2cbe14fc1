//! Collectives between the two groups of an intercommunicator (MPI 4.1, 6.2.2).
//!
//! Most run within each group, with one message between the groups' leaders, which are their ranks 0.

use oxmpi_base::Result;
use oxmpi_tuning::coll::Rooted;

use super::{barrier, bcast, gather, reduce, scatter};
use crate::batch::{Batch, step};
use crate::communicator::Communicator;
use crate::parts::{Offsets, Parts, Row};
use crate::reducer::Reducer;
use crate::scratch::Scratch;
use crate::table::Case;
use crate::team::Team;
use crate::tree::Tree;
use crate::view::View;

/// The rank through which a group talks to the other.
pub const LEADER: usize = 0;

/// Both groups, during one call.
#[derive(Clone, Copy)]
pub struct Groups<'a> {
    local: Team<'a>,
    remote: Team<'a>,
}

impl<'a> Groups<'a> {
    pub fn new(remote: &Team<'a>, local: &'a Communicator) -> Self {
        Self { local: remote.within(local), remote: *remote }
    }

    fn leads(&self) -> bool {
        self.local.rank == LEADER
    }

    pub async fn barrier(self) -> Result<()> {
        barrier::arrive(&self.local, Case::new(&self.local, 0).radix()).await?;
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
        let mut sending = Batch::new();
        self.start_gather(own, root, &mut scratch, &mut sending).await?;
        sending.finish().await
    }

    /// Starts the send of this rank's block to the remote `root`, or on the leader that of all.
    async fn start_gather<'s>(
        &self,
        own: View<'s>,
        root: usize,
        scratch: &'s mut Scratch<'a>,
        sending: &mut Batch<'s>,
    ) -> Result<()> {
        if is_direct(&self.local, own) {
            sending.send_block(&self.remote, root, own);
            return Ok(());
        }
        let row = self.leaders_row(scratch, own)?;
        gather::run(self.local.for_block(own.len()), own, row, LEADER).await?;
        if let Some(row) = row {
            sending.send(&self.remote.for_block(own.len()).relayed(), root, row.all);
        }
        Ok(())
    }

    /// The side of a scatter that receives.
    pub async fn scatter(self, own: View<'_>, root: usize) -> Result<()> {
        if is_direct(&self.local, own) {
            return self.remote.for_any_block().recv(root, own).await.map(drop);
        }
        let mut scratch = Scratch::new();
        let row = self.leaders_row(&mut scratch, own)?;
        step(&self.remote.relayed(), None, row.map(|row| (root, row.all))).await?;
        scatter::run(self.local, row, own, LEADER).await
    }

    /// A gather to each group's leader from the other group, and a broadcast. The groups' blocks may
    /// differ in size, so each direction has its own signature.
    pub async fn allgather(self, own: View<'_>, recv: Row<'_>) -> Result<()> {
        let (mut scratch, received) = (Scratch::new(), recv.part(0).len());
        let mut sending = Batch::new();
        self.start_gather(own, LEADER, &mut scratch, &mut sending).await?;
        if self.leads() {
            gather_at_root(self.remote.for_block(received), Parts::Row(recv)).await?;
        }
        bcast::run(self.local.for_block(received), recv.all, LEADER).await?;
        sending.finish().await
    }

    /// Only the other group knows this one's counts, so its leader gathers them.
    pub async fn allgatherv(self, own: View<'_>, recv: Parts<'_>) -> Result<()> {
        let lengths = (0..self.remote.size()).map(|peer| recv.part(peer).len());
        let starts = Offsets::list(lengths.clone());
        let total = starts[self.remote.size()];
        let mut scratch = Scratch::new();
        let packed = Row::new(scratch.bytes(self.local.pool(), total)?, Offsets::Listed(&starts));

        let mut sending = Batch::new();
        sending.send_block(&self.remote, LEADER, own);
        if self.leads() {
            gather::direct(&self.remote, None, recv).await?;
            (0..self.remote.size()).for_each(|peer| packed.part(peer).copy_from(recv.part(peer)));
        }
        let local = self.local.signed(self.local.signature().size(total).division(lengths));
        bcast::run(local, packed.all, LEADER).await?;
        if !self.leads() {
            (0..self.remote.size()).for_each(|peer| recv.part(peer).copy_from(packed.part(peer)));
        }
        sending.finish().await
    }

    /// The side of a reduction that has the terms.
    pub async fn reduce(self, reducer: Reducer<'_>, terms: View<'_>, root: usize) -> Result<()> {
        let mut scratch = Scratch::new();
        let ours = self.reduce_to_leader(reducer, terms, &mut scratch).await?;
        step(&self.remote, ours.map(|ours| (root, ours)), None).await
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

    /// The offsets of `terms` are those by which this group divides the other's result.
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
        let tree = Tree::new(local.rank, local.size(), LEADER, Case::new(&local, 0).radix());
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
        Ok(Some(Row::new(all, Offsets::of(own.len()))))
    }
}

/// Whether the blocks of `owners` travel one by one, and not through their leader.
fn is_direct(owners: &Team<'_>, block: View<'_>) -> bool {
    Case::new(owners, block.len()).inter_gather() == Rooted::Direct
}

/// The root's part in a broadcast, or a rank's in a gatherv.
pub async fn send(remote: Team<'_>, to: usize, data: View<'_>) -> Result<()> {
    remote.for_block(data.len()).send(to, data).await.map(drop)
}

/// The root's part in a reduction, or a rank's in a scatterv.
pub async fn recv(remote: Team<'_>, from: usize, room: View<'_>) -> Result<()> {
    remote.recv(from, room).await.map(drop)
}

/// The root's part in a gather or gatherv.
pub async fn gather_at_root(remote: Team<'_>, parts: Parts<'_>) -> Result<()> {
    match parts {
        Parts::Row(row) if !is_direct(&remote, row.part(0)) => {
            recv(remote.relayed(), LEADER, row.all).await
        }
        _ => gather::direct(&remote, None, parts).await,
    }
}

/// The root's part in a scatter or scatterv.
pub async fn scatter_at_root(remote: Team<'_>, parts: Parts<'_>) -> Result<()> {
    match parts {
        Parts::Row(row) if !is_direct(&remote, row.part(0)) => {
            send(remote.relayed(), LEADER, row.all).await
        }
        _ => scatter::direct(&remote, parts, None).await,
    }
}
