//! Checks a call's arguments, and makes the future that carries it out.

mod check;
mod moving;
mod reducing;
mod rooted;

use std::future::ready;

use check::Check;
use moving::Layout;
pub(super) use reducing::reduce_local;
use rooted::Flow;

use oxmpi_base::{ErrorKind, Result};
use oxmpi_progress::Buffer;

use super::algorithm::inter::Sides;
use super::call::{Call, Root};
use super::rounds::{OwnBlock, Round, Rounds};
use super::signature::{Kind, Signature};
use super::team::Team;
use crate::communicator::Communicator;

/// What becomes of a call whose arguments are good.
///
/// It is given each algorithm's own future, so a blocking call builds only the one that it runs.
pub(super) trait Driver<'a> {
    type Output;

    /// If calls block, what one gives that has been run on the spot.
    const DONE: Option<Self::Output>;

    /// The tag of the call's messages. This is asked once.
    fn tag(&self, comm: &Communicator) -> i32;

    fn drive(
        self,
        comm: &Communicator,
        kind: Kind,
        work: impl Future<Output = Result<()>> + 'a,
    ) -> Result<Self::Output>;
}

/// # Safety
/// As for [`block_on`](crate::block_on), for `'a`.
#[inline(always)]
pub(super) unsafe fn dispatch<'a, D: Driver<'a>>(
    comm: &'a Communicator,
    call: Call<'a>,
    driver: D,
) -> Result<D::Output> {
    let launch = |kind: Kind| {
        // SAFETY: the check is given only this call's buffers, for which the caller vouches.
        let check = unsafe { Check::new(kind.name()) };
        Launch { comm, driver, kind, check }
    };
    match call {
        Call::Barrier => launch(Kind::Barrier).barrier(),
        Call::Bcast { data, root } => launch(Kind::Bcast).bcast(data, root),
        Call::Gather { send, recv, root } => {
            launch(Kind::Gather).equal_blocks(Flow::ToRoot, send, recv, root)
        }
        Call::Gatherv { send, recv, root } => {
            launch(Kind::Gatherv).unequal_blocks(Flow::ToRoot, send, recv, root)
        }
        Call::Scatter { send, recv, root } => {
            launch(Kind::Scatter).equal_blocks(Flow::FromRoot, recv, send, root)
        }
        Call::Scatterv { send, recv, root } => {
            launch(Kind::Scatterv).unequal_blocks(Flow::FromRoot, recv, send, root)
        }
        Call::Allgather { send, recv } => launch(Kind::Allgather).allgather(send, recv),
        Call::Allgatherv { send, recv } => launch(Kind::Allgatherv).allgatherv(send, recv),
        Call::Alltoall { send, recv } => launch(Kind::Alltoall).alltoall(send, recv),
        Call::Alltoallv { send, recv } => launch(Kind::Alltoallv).alltoallv(send, recv),
        Call::Reduce { data, count, root } => launch(Kind::Reduce).reduce(data, count, root),
        Call::Allreduce { data, count } => launch(Kind::Allreduce).allreduce(data, count),
        Call::ReduceScatterBlock { data, count } => {
            launch(Kind::ReduceScatterBlock).reduce_scatter_block(data, count)
        }
        Call::ReduceScatter { data, counts } => {
            launch(Kind::ReduceScatter).reduce_scatter(data, counts)
        }
        Call::Scan { data, count } => launch(Kind::Scan).scan(data, count),
        Call::Exscan { data, count } => launch(Kind::Exscan).exscan(data, count),
        Call::NeighborAllgather { send, recv } => {
            launch(Kind::NeighborAllgather).neighbors(Layout::Repeated(send), Layout::Row(recv))
        }
        Call::NeighborAllgatherv { send, recv } => {
            launch(Kind::NeighborAllgatherv).neighbors(Layout::Repeated(send), Layout::Blocks(recv))
        }
        Call::NeighborAlltoall { send, recv } => {
            launch(Kind::NeighborAlltoall).neighbors(Layout::Row(send), Layout::Row(recv))
        }
        Call::NeighborAlltoallv { send, recv } => {
            launch(Kind::NeighborAlltoallv).neighbors(Layout::Blocks(send), Layout::Blocks(recv))
        }
    }
}

/// # Safety
/// As for [`dispatch`].
pub(super) unsafe fn split<'a, D: Driver<'a>>(
    comm: &'a Communicator,
    send: Buffer<'a>,
    recv: Buffer<'a>,
    driver: D,
) -> Result<D::Output> {
    // SAFETY: the caller's promise.
    let check = unsafe { Check::new(Kind::Split.name()) };
    Launch { comm, driver, kind: Kind::Split, check }.allgather(Some(send), recv)
}

/// One call on its way to its driver.
struct Launch<'a, D> {
    comm: &'a Communicator,
    driver: D,
    kind: Kind,
    check: Check,
}

/// A rank's part in a call with a root.
#[derive(Clone, Copy)]
enum Role {
    /// On an intracommunicator, with this root.
    Within(usize),
    /// The root, on an intercommunicator.
    Root,
    /// In the group that faces this root.
    Facing(usize),
    /// In the root's group, with nothing to do.
    Idle,
}

impl<'a, D: Driver<'a>> Launch<'a, D> {
    #[inline]
    fn signature(&self) -> Signature {
        Signature::new(self.kind)
    }

    /// Takes this rank's turn. No check may fail after this.
    #[inline(always)]
    fn team(&self, signature: Signature) -> Team<'a> {
        Team::new(self.comm, self.driver.tag(self.comm), signature)
    }

    #[inline]
    fn sides(&self, team: &Team<'a>) -> Option<Sides<'a>> {
        self.comm.local().map(|local| Sides::new(team, local))
    }

    /// Takes the turn of a rank that faces the root, on an intercommunicator.
    fn facing(&self, signature: Signature) -> Sides<'a> {
        self.sides(&self.team(signature)).expect("only an intercommunicator has this role")
    }

    #[inline(always)]
    fn drive(self, work: impl Future<Output = Result<()>> + 'a) -> Result<D::Output> {
        self.driver.drive(self.comm, self.kind, work)
    }

    #[inline(always)]
    fn play(
        self,
        team: Team<'a>,
        rounds: Rounds<impl FnMut(usize) -> Round<'a> + 'a>,
        own: Option<OwnBlock<'a>>,
    ) -> Result<D::Output> {
        match D::DONE {
            Some(done) => rounds.play_now(self.kind.blocking(), &team, own).map(|()| done),
            None => self.drive(rounds.play(team, own)),
        }
    }

    /// Runs any call. Kept out of line, it leaves the short calls a small frame.
    #[inline(never)]
    fn drive_apart<F: Future<Output = Result<()>> + 'a>(
        self,
        work: impl FnOnce() -> F,
    ) -> Result<D::Output> {
        self.drive(work())
    }

    /// Takes the turn of a rank that has nothing to do.
    fn idle(self) -> Result<D::Output> {
        self.driver.tag(self.comm);
        self.drive(ready(Ok(())))
    }

    /// This rank's role, and the signature that names the root.
    #[inline(always)]
    fn role(&self, root: Root) -> Result<(Role, Signature)> {
        let ranks = self.comm.peers().size();
        let (role, root) = match (root, self.comm.is_inter()) {
            (Root::Rank(root), _) if root >= ranks => {
                let complaint = format_args!("the root is {root}, but there are {ranks} ranks");
                return Err(self.check.error(ErrorKind::Root, complaint));
            }
            (Root::Rank(root), false) => (Role::Within(root), root),
            (Root::Rank(root), true) => (Role::Facing(root), root),
            (Root::Here, true) => (Role::Root, self.comm.rank()),
            (Root::Beside, true) => (Role::Idle, 0),
            (Root::Here | Root::Beside, false) => {
                let complaint =
                    format_args!("the root must be a rank, except on an intercommunicator");
                return Err(self.check.error(ErrorKind::Root, complaint));
            }
        };
        Ok((role, self.signature().root(root)))
    }

    /// Refuses a call in place on an intercommunicator.
    #[inline]
    fn not_in_place_across<T>(&self, send: &Option<T>) -> Result<()> {
        if send.is_none() && self.comm.is_inter() {
            let complaint = format_args!("an intercommunicator has no form in place");
            return Err(self.check.error(ErrorKind::Buffer, complaint));
        }
        Ok(())
    }
}
