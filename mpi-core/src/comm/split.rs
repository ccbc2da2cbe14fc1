//! Dividing a communicator by colours.

use std::sync::Arc;

use super::agree::bytes;
use super::{Comm, Shape};
use crate::Result;
use crate::{Group, Info, coll};

/// What [`Comm::split_type`] divides by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitType {
    /// `MPI_COMM_TYPE_SHARED`: by node.
    Shared,
    /// `MPI_COMM_TYPE_HW_UNGUIDED`: by node, if that makes smaller communicators, and else none.
    Unguided,
}

impl SplitType {
    /// What the hints of `MPI_COMM_TYPE_HW_GUIDED` ask for, if it is something that we know of.
    pub fn guided(info: &Info) -> Option<Self> {
        (info.get("mpi_hw_resource_type") == Ok(Some("mpi_shared_memory"))).then_some(Self::Shared)
    }
}

/// What each rank tells the others.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Ballot {
    /// The context for a communicator that this rank leads, or 0 if it joins none.
    context: u64,
    /// The colour and, once the ballot has been picked out by it, the rank that cast it.
    label: u32,
    pub(super) key: i32,
}

/// The numbers of one call on an intercommunicator and on its local side.
#[derive(Clone, Copy)]
pub(super) struct Turns {
    pub(super) whole: i32,
    local: i32,
}

/// The ballots of both groups of an intercommunicator.
pub(super) struct Sides {
    pub(super) local: Vec<Ballot>,
    pub(super) remote: Vec<Ballot>,
}

impl Sides {
    /// A context that both groups choose alike.
    pub(super) fn leaders_context(&self) -> u64 {
        self.local[0].context.min(self.remote[0].context)
    }
}

/// Communicators of up to this many ranks keep their ballots on the stack.
const FEW: usize = 8;

impl Comm {
    /// `MPI_Comm_split`: the ranks of one colour, in order of key and then of rank.
    ///
    /// Gives none without a colour or, for an intercommunicator, if one group lacks the colour.
    pub fn split(&self, color: Option<u32>, key: i32) -> Result<Option<Arc<Self>>> {
        self.block_on("MPI_Comm_split", self.split_async(color, key))
    }

    /// [`split`](Self::split), for the caller to poll.
    ///
    /// It takes one allgather of 16 bytes a rank. Only groups that follow no stride keep a list.
    pub async fn split_async(&self, color: Option<u32>, key: i32) -> Result<Option<Arc<Self>>> {
        if self.is_inter() {
            return Box::pin(self.split_both_sides("split", color, key)).await;
        }
        let (mut few, mut many) = ([Ballot::default(); FEW], Vec::new());
        let ballots = few.get_mut(..self.peers.size()).unwrap_or_else(|| {
            many.resize(self.peers.size(), Ballot::default());
            &mut many
        });
        self.poll(self.next_collective(), self.ballot(color, key), ballots).await?;
        Ok(color.and_then(|color| pick(ballots, color, &self.peers)).and_then(
            |(group, context)| {
                let rank = group.iter().position(|member| member == self.runtime.rank())?;
                Some(Self::new(&self.runtime, context, Shape::intra("split", group, rank)))
            },
        ))
    }

    /// `MPI_Comm_split_type`.
    pub fn split_type(&self, kind: Option<SplitType>, key: i32) -> Result<Option<Arc<Self>>> {
        self.block_on("MPI_Comm_split_type", self.split_type_async(kind, key))
    }

    /// [`split_type`](Self::split_type), for the caller to poll.
    pub async fn split_type_async(
        &self,
        kind: Option<SplitType>,
        key: i32,
    ) -> Result<Option<Arc<Self>>> {
        let node = self.runtime.node_of(self.runtime.rank());
        let mut members = self.group().iter().chain(self.peers.iter());
        let divides = kind.is_some_and(|kind| {
            kind == SplitType::Shared || members.any(|member| self.runtime.node_of(member) != node)
        });
        self.split_async(divides.then_some(node), key).await
    }

    pub(super) async fn split_both_sides(
        &self,
        origin: &'static str,
        color: Option<u32>,
        key: i32,
    ) -> Result<Option<Arc<Self>>> {
        let mut sides = self.poll_both_sides(self.next_turns(), color, key).await?;
        Ok(color.and_then(|color| {
            let (group, ours) = pick(&mut sides.local, color, self.group())?;
            let (remote, theirs) = pick(&mut sides.remote, color, &self.peers)?;
            let rank = group.rank_of(self.runtime.rank())?;
            let shape = Shape { remote: Some(remote), ..Shape::intra(origin, group, rank) };
            Some(Self::new(&self.runtime, ours.min(theirs), shape))
        }))
    }

    /// Numbers a call now, so that it may be polled after later calls have begun.
    pub(super) fn next_turns(&self) -> Turns {
        let local = self.local.as_ref().map_or(0, |local| local.next_collective());
        Turns { whole: self.next_collective(), local }
    }

    pub(super) async fn poll_both_sides(
        &self,
        turns: Turns,
        color: Option<u32>,
        key: i32,
    ) -> Result<Sides> {
        let own = self.ballot(color, key);
        let [mut local, mut remote] =
            [self.group(), &self.peers].map(|group| vec![Ballot::default(); group.size()]);
        self.poll(turns.whole, own, &mut remote).await?;
        self.local.as_deref().unwrap_or(self).poll(turns.local, own, &mut local).await?;
        Ok(Sides { local, remote })
    }

    fn ballot(&self, color: Option<u32>, key: i32) -> Ballot {
        let context = color.map_or(0, |_| self.runtime.issue_context());
        Ballot { context, label: color.unwrap_or(0), key }
    }

    /// Gathers each peer's ballot.
    async fn poll(&self, sequence: i32, mut own: Ballot, all: &mut [Ballot]) -> Result<()> {
        let [send, recv] = [&raw mut own, all.as_mut_ptr()].map(|base| bytes(base, 1));
        // SAFETY: `all` has a ballot for each peer, and any bytes are a ballot.
        unsafe { coll::run_split(self, sequence, send, recv) }.await
    }
}

/// The members of `voters` that have this colour, in their new order, and their leader's context.
fn pick(ballots: &mut [Ballot], color: u32, voters: &Group) -> Option<(Group, u64)> {
    let mut count = 0;
    for rank in 0..ballots.len() {
        if ballots[rank].label == color && ballots[rank].context != 0 {
            ballots[count] = Ballot { label: rank as u32, ..ballots[rank] };
            count += 1;
        }
    }
    let chosen = &mut ballots[..count];
    chosen.sort_unstable_by_key(|ballot| (ballot.key, ballot.label));
    let members = chosen.iter().map(|ballot| voters.world_rank(ballot.label as usize));
    Some((members.collect(), chosen.first()?.context))
}
