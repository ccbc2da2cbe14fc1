//! One call on its way from its arguments to its driver.

use std::future::ready;

use oxmpi_base::{ErrorKind, Result};

use super::check::Check;
use super::driver::Driver;
use crate::algorithm::inter::Groups;
use crate::call::Root;
use crate::communicator::Communicator;
use crate::many_core::Site;
use crate::mismatch::SHORT_BLOCK;
use crate::role::Role;
use crate::round::Round;
use crate::schedule::{OwnBlock, Schedule};
use crate::signature::{ElementType, Kind, Signature};
use crate::table::Case;
use crate::team::Team;
use crate::view::View;

/// One call on its way from its arguments to its driver.
pub(super) struct Invocation<'a, D> {
    pub(super) comm: &'a Communicator,
    pub(super) kind: Kind,
    pub(super) check: Check,
    element: ElementType,
    driver: D,
}

impl<'a, D: Driver<'a>> Invocation<'a, D> {
    /// # Safety
    /// As for [`Check::new`].
    #[inline(always)]
    pub(super) unsafe fn new(
        comm: &'a Communicator,
        kind: Kind,
        element: ElementType,
        driver: D,
    ) -> Self {
        // SAFETY: the caller's promise.
        Self { comm, kind, check: unsafe { Check::new(kind.name()) }, element, driver }
    }

    #[inline(always)]
    pub(super) fn signature(&self) -> Signature {
        Signature::new(self.kind).of_elements(self.element)
    }

    /// This rank's role, and the signature that names the root.
    #[inline(always)]
    pub(super) fn role(&self, root: Root) -> Result<(Role, Signature)> {
        let role = Role::of(self.comm, root)?;
        let root = if let Root::Rank(root) = root { root } else { self.comm.rank() };
        Ok((role, self.signature().root(root)))
    }

    /// Takes the call's sequence number. No check may fail after this.
    #[inline(always)]
    pub(super) fn team(&self, signature: Signature) -> Team<'a> {
        Team::new(self.comm, self.driver.tag(self.comm), signature)
    }

    /// Both groups, if the communicator has two.
    #[inline]
    pub(super) fn groups(&self, team: &Team<'a>) -> Option<Groups<'a>> {
        self.comm.local().map(|local| Groups::new(team, local))
    }

    /// As [`team`](Self::team), on an intercommunicator.
    pub(super) fn inter_team(&self, signature: Signature) -> Groups<'a> {
        self.groups(&self.team(signature)).expect("the caller has seen two groups")
    }

    /// Where the call runs, if with so many `bytes` it takes the algorithm for many-core nodes.
    #[inline(always)]
    pub(super) fn site(&self, team: &Team<'a>, bytes: usize) -> Option<Site<'a>> {
        let nodes = team.nodes?;
        let hierarchy = nodes.hierarchy.as_ref()?;
        let site = || Site::new(*team, nodes, hierarchy, D::DONE.is_some());
        Case::new(team, bytes).is_many_core(self.kind, nodes).then(site)
    }

    /// Whether a call whose size, the same on all ranks, is `len` can be [skipped](Self::skip).
    /// An intercommunicator's cannot, as its idle ranks do not know the size.
    #[inline(always)]
    pub(super) fn is_empty(&self, len: usize) -> bool {
        len == 0 && !self.comm.is_inter() && !self.comm.workspace().options.is_strict
    }

    /// Ends a call of no bytes without a sequence number, so that other ranks may leave it out, as
    /// they may under MPICH.
    #[inline(always)]
    pub(super) fn skip(self, signature: Signature) -> Result<D::Output> {
        std::hint::cold_path();
        let history = &self.comm.workspace().history;
        history.remember_empty(self.comm.collective_context(), signature.size(0));
        D::DONE.map_or_else(|| self.drive(ready(Ok(()))), Ok)
    }

    /// Takes the sequence number on a rank that has nothing to do.
    pub(super) fn idle(self) -> Result<D::Output> {
        self.driver.tag(self.comm);
        self.drive(ready(Ok(())))
    }

    #[inline(always)]
    pub(super) fn drive(self, work: impl Future<Output = Result<()>> + 'a) -> Result<D::Output> {
        self.driver.drive(self.comm, self.kind, move || work)
    }

    /// As [`drive`](Self::drive), which leaves the caller's short paths a small stack frame.
    #[inline(never)]
    pub(super) fn drive_out_of_line<F: Future<Output = Result<()>> + 'a>(
        self,
        work: impl FnOnce() -> F,
    ) -> Result<D::Output> {
        self.driver.drive(self.comm, self.kind, work)
    }

    /// Runs what follows a short path that does not apply, and leaves that path a small stack frame.
    #[inline(never)]
    pub(super) fn out_of_line(
        self,
        rest: impl FnOnce(Self) -> Result<D::Output>,
    ) -> Result<D::Output> {
        rest(self)
    }

    #[inline(always)]
    pub(super) fn drive_schedule(
        self,
        team: Team<'a>,
        schedule: Schedule<impl FnMut(usize) -> Round<'a> + 'a>,
        own: Option<OwnBlock<'a>>,
    ) -> Result<D::Output> {
        match D::DONE {
            Some(done) => schedule.run_blocking(self.kind.blocking(), &team, own).map(|()| done),
            None => self.drive_out_of_line(move || schedule.run(team, own)),
        }
    }

    /// Checks that what this rank sends to itself fits the room that it gives for that.
    #[inline(always)]
    pub(super) fn own_block_fits(&self, sent: View<'_>, room: View<'_>) -> Result<()> {
        #[cold]
        fn judge(comm: &Communicator, check: Check, sent: usize, room: usize) -> Result<()> {
            let error = |kind| {
                let complaint = format_args!(
                    "this rank's block has {sent} bytes as sent, but {room} as received"
                );
                check.error(kind, complaint)
            };
            if sent > room {
                return Err(error(ErrorKind::Truncated));
            }
            comm.progress().tolerate(SHORT_BLOCK, || error(ErrorKind::Count))
        }
        let (sent, room) = (sent.len(), room.len());
        if sent == room { Ok(()) } else { judge(self.comm, self.check, sent, room) }
    }

    /// Refuses a call in place on an intercommunicator (MPI 4.1, 6.2.3).
    #[inline]
    pub(super) fn refuse_inter_in_place<T>(&self, send: &Option<T>) -> Result<()> {
        if send.is_none() && self.comm.is_inter() {
            let complaint = format_args!("an intercommunicator has no form in place");
            return Err(self.check.error(ErrorKind::Buffer, complaint));
        }
        Ok(())
    }
}
