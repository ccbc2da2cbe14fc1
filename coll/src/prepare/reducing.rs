//! The calls that reduce (MPI 4.1, 6.9 to 6.11).

use oxmpi_base::{ErrorKind, Result};
use oxmpi_progress::Buffer;
use oxmpi_tuning::coll::{Allreduce, Reduce};

use super::check::Check;
use super::driver::Driver;
use super::invocation::Invocation;
use crate::algorithm::{allreduce, inter, reduce, reduce_scatter, scan};
use crate::call::{Numbers, Reduction, Root};
use crate::many_core::{self, Site};
use crate::parts::{Offsets, Row};
use crate::reducer::Reducer;
use crate::role::Role;
use crate::signature::Signature;
use crate::table::Case;
use crate::team::Team;
use crate::view::View;

impl Check {
    /// The terms, wherever they are.
    #[inline(always)]
    fn terms<'a>(self, data: &Reduction<'a>, count: usize) -> Result<View<'a>> {
        let base = data.send.map_or(data.recv, <*const u8>::cast_mut);
        self.view(Buffer { base, count, datatype: data.datatype })
    }

    #[inline(always)]
    fn result<'a>(self, data: &Reduction<'a>, count: usize) -> Result<View<'a>> {
        self.view(Buffer { base: data.recv, count, datatype: data.datatype })
    }

    /// `terms` terms, and room for `results` results.
    #[inline(always)]
    fn both<'a>(
        self,
        data: &Reduction<'a>,
        terms: usize,
        results: usize,
    ) -> Result<(View<'a>, View<'a>)> {
        let (terms, result) = (self.terms(data, terms)?, self.result(data, results)?);
        if data.send.is_some() {
            self.disjoint(terms, result)?;
        }
        Ok((terms, result))
    }
}

impl<'a, D: Driver<'a>> Invocation<'a, D> {
    pub(super) fn reduce(self, data: Reduction<'a>, count: usize, root: Root) -> Result<D::Output> {
        let (role, signature) = self.role(root)?;
        if role == Role::Idle {
            return self.idle();
        }
        let reducer = Reducer::new(data.op, data.datatype)?;
        let signature = signature.reducing(data.op, data.datatype);
        let (terms, result, root) = match role {
            Role::Root => {
                let (terms, result) = self.check.both(&data, count, count)?;
                (terms, Some(result), self.comm.rank())
            }
            Role::NonRoot(root) | Role::InterNonRoot(root) => {
                self.check.given(data.send, "send")?;
                (self.check.terms(&data, count)?, None, root)
            }
            Role::InterRoot | Role::Idle => {
                let result = self.check.result(&data, count)?;
                let team = self.team(signature.size(result.len()));
                return self.drive(inter::recv(team, inter::LEADER, result));
            }
        };
        if self.is_empty(terms.len()) {
            return self.skip(signature);
        }
        let team = self.team(signature.size(terms.len()));
        if let Some(groups) = self.groups(&team) {
            return self.drive(groups.reduce(reducer, terms, root));
        }
        let case = Case::new(&team, terms.len());
        if team.nodes.is_none() && case.quiet().reduce() == Reduce::Tree {
            case.log("reduce", || Reduce::Tree.name());
            let radix = case.reduce_radix();
            return self.drive(async move {
                reduce::tree(&team, &reducer, terms, result, root, radix).await
            });
        }
        self.out_of_line(move |this| match this.reduction_site(&team, &reducer, terms) {
            Some(site) => this
                .drive_out_of_line(move || many_core::reduce(site, reducer, terms, result, root)),
            None => this.drive(reduce::run(team.for_messages(), reducer, terms, result, root)),
        })
    }

    #[inline(always)]
    pub(super) fn allreduce(self, data: Reduction<'a>, count: usize) -> Result<D::Output> {
        self.refuse_inter_in_place(&data.send)?;
        let reducer = Reducer::new(data.op, data.datatype)?;
        let (terms, result) = self.check.both(&data, count, count)?;
        let signature = self.reduction(&data, terms);
        if self.is_empty(terms.len()) {
            return self.skip(signature);
        }
        let team = self.team(signature);
        if let Some(groups) = self.groups(&team) {
            return self.drive_out_of_line(move || groups.allreduce(reducer, terms, result));
        }
        if team.nodes.is_none() {
            return self.allreduce_by_messages(team, reducer, terms, result);
        }
        self.out_of_line(move |this| match this.reduction_site(&team, &reducer, terms) {
            Some(site) => {
                this.drive_out_of_line(move || many_core::allreduce(site, reducer, terms, result))
            }
            None => this.allreduce_by_messages(team.for_messages(), reducer, terms, result),
        })
    }

    #[inline(always)]
    fn allreduce_by_messages(
        self,
        team: Team<'a>,
        reducer: Reducer<'a>,
        terms: View<'a>,
        result: View<'a>,
    ) -> Result<D::Output> {
        let case = Case::new(&team, terms.len());
        if team.nodes.is_some()
            || case.quiet().allreduce(reducer.is_commutative()) != Allreduce::Doubling
        {
            return self.drive_out_of_line(move || allreduce::run(team, reducer, terms, result));
        }
        case.log("allreduce", || Allreduce::Doubling.name());
        match (D::DONE, reducer.kernel()) {
            (Some(done), Some(kernel)) if team.size().is_power_of_two() => {
                allreduce::doubling_blocking(self.kind.blocking(), &team, kernel, terms, result)
                    .map(|()| done)
            }
            (None, Some(kernel)) if team.size().is_power_of_two() => self
                .drive_out_of_line(move || allreduce::doubling_evenly(team, kernel, terms, result)),
            _ => self.drive_out_of_line(move || allreduce::doubling(team, reducer, terms, result)),
        }
    }

    pub(super) fn reduce_scatter_block(
        self,
        data: Reduction<'a>,
        count: usize,
    ) -> Result<D::Output> {
        let total = self.check.product(count, self.comm.size())?;
        self.reduce_and_scatter(data, total, count, None)
    }

    pub(super) fn reduce_scatter(
        self,
        data: Reduction<'a>,
        counts: Numbers<'a>,
    ) -> Result<D::Output> {
        let (rank, size) = (self.comm.rank(), self.comm.size());
        let starts = self.check.starts(counts, size)?;
        self.reduce_and_scatter(data, starts[size], starts[rank + 1] - starts[rank], Some(starts))
    }

    /// Of `total` results this rank gets `count`, as all do unless their `starts` are given.
    fn reduce_and_scatter(
        self,
        data: Reduction<'a>,
        total: usize,
        count: usize,
        starts: Option<Vec<usize>>,
    ) -> Result<D::Output> {
        self.refuse_inter_in_place(&data.send)?;
        let reducer = Reducer::new(data.op, data.datatype)?;
        let (terms, result) = self.check.both(&data, total, count)?;
        let mut signature = self.reduction(&data, terms);
        if self.is_empty(terms.len()) {
            return self.skip(signature);
        }
        // The groups of an intercommunicator each divide in their own way.
        if let Some(starts) = starts.as_ref().filter(|_| !self.comm.is_inter()) {
            signature = signature.division(starts.iter().map(|start| start * data.datatype.size()));
        }
        let team = self.team(signature);
        if let Some(site) = self.reduction_site(&team, &reducer, terms) {
            return self.drive_out_of_line(move || async move {
                let offsets = starts.as_deref().map_or(Offsets::of(count), Offsets::Listed);
                many_core::reduce_scatter(site, reducer, Row::new(terms, offsets), result).await
            });
        }
        let groups = self.groups(&team);
        self.drive(async move {
            let terms =
                Row::new(terms, starts.as_deref().map_or(Offsets::of(count), Offsets::Listed));
            match groups {
                Some(groups) => groups.reduce_scatter(reducer, terms, result).await,
                None => reduce_scatter::run(team, reducer, terms, result).await,
            }
        })
    }

    pub(super) fn scan(self, data: Reduction<'a>, count: usize) -> Result<D::Output> {
        let reducer = self.scan_reducer(&data)?;
        let (terms, result) = self.check.both(&data, count, count)?;
        let signature = self.reduction(&data, terms);
        if self.is_empty(terms.len()) {
            return self.skip(signature);
        }
        let team = self.team(signature);
        self.drive(scan::inclusive(team, reducer, terms, result, 0))
    }

    pub(super) fn exscan(self, data: Reduction<'a>, count: usize) -> Result<D::Output> {
        let reducer = self.scan_reducer(&data)?;
        let (terms, result) = match self.comm.rank() {
            0 => (self.check.terms(&data, count)?, None),
            _ => {
                self.check.both(&data, count, count).map(|(terms, result)| (terms, Some(result)))?
            }
        };
        let signature = self.reduction(&data, terms);
        if self.is_empty(terms.len()) {
            return self.skip(signature);
        }
        let team = self.team(signature);
        self.drive(scan::exclusive(team, reducer, terms, result))
    }

    fn scan_reducer(&self, data: &Reduction<'a>) -> Result<Reducer<'a>> {
        if self.comm.is_inter() {
            let complaint = format_args!("an intercommunicator has no scans");
            return Err(self.check.error(ErrorKind::Communicator, complaint));
        }
        Reducer::new(data.op, data.datatype)
    }

    /// As [`site`](Self::site). The groups of a node's hierarchy need not be in rank order.
    #[inline(always)]
    fn reduction_site(
        &self,
        team: &Team<'a>,
        reducer: &Reducer<'_>,
        terms: View<'_>,
    ) -> Option<Site<'a>> {
        team.nodes.filter(|_| reducer.is_commutative()).and_then(|_| self.site(team, terms.len()))
    }

    #[inline(always)]
    fn reduction(&self, data: &Reduction<'_>, terms: View<'_>) -> Signature {
        self.signature().reducing(data.op, data.datatype).size(terms.len())
    }
}

/// # Safety
/// Both buffers are valid for `count` elements, and nothing else uses them.
pub(crate) unsafe fn reduce_local(data: Reduction<'_>, count: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    let check = unsafe { Check::new("reduce_local") };
    let reducer = Reducer::new(data.op, data.datatype)?;
    check.given(data.send, "send")?;
    let (terms, result) = check.both(&data, count, count)?;
    reducer.apply(terms, result);
    Ok(())
}
