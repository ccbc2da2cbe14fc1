//! The calls that move data to or from a root.

use oxmpi_base::Result;
use oxmpi_progress::Buffer;

use super::{Driver, Launch, Role};
use crate::algorithm::{bcast, gather, inter, scatter, uneven};
use crate::call::{Blocks, Root};
use crate::parts::{Parts, Row};
use crate::signature::Signature;
use crate::table::{Bcast, Case};
use crate::view::View;

/// Which way the blocks go.
#[derive(Clone, Copy)]
pub(super) enum Flow {
    ToRoot,
    FromRoot,
}

impl Flow {
    /// The names of a rank's own buffer, and of the root's buffer for all.
    fn buffers(self) -> (&'static str, &'static str) {
        match self {
            Self::ToRoot => ("send", "receive"),
            Self::FromRoot => ("receive", "send"),
        }
    }
}

impl<'a, D: Driver<'a>> Launch<'a, D> {
    pub(super) fn bcast(self, data: Option<Buffer<'a>>, root: Root) -> Result<D::Output> {
        let (role, signature) = self.role(root)?;
        if matches!(role, Role::Idle) {
            return self.idle();
        }
        let data = self.check.view(self.check.given(data, "data")?)?;
        let team = self.team(signature.size(data.len()));
        match (role, self.sides(&team)) {
            (Role::Within(root), _) => match Case::new(&team, data.len()).choose(&team) {
                Bcast::Tree(radix) if team.nodes.is_none() => {
                    self.drive(async move { bcast::tree(&team, data, root, radix).await })
                }
                _ => self.drive_apart(move || bcast::run(team, data, root)),
            },
            (Role::Facing(root), Some(sides)) => self.drive(sides.bcast(data, root)),
            _ => self.drive(inter::send(team, inter::LEADER, data)),
        }
    }

    /// Gather or scatter: each rank has its `own` block, and the root has room for `all`.
    pub(super) fn equal_blocks(
        self,
        flow: Flow,
        own: Option<Buffer<'a>>,
        all: Option<Buffer<'a>>,
        root: Root,
    ) -> Result<D::Output> {
        match self.role(root)? {
            (Role::Within(root), signature) => {
                let (own, row) = self.even(flow, own, all, root)?;
                let team = self.team(signature.size(own.len()));
                match flow {
                    Flow::ToRoot => self.drive(gather::run(team, own, row, root)),
                    Flow::FromRoot => self.drive(scatter::run(team, row, own, root)),
                }
            }
            (Role::Facing(root), signature) => {
                let own = self.block(flow, own)?;
                let sides = self.facing(signature.size(own.len()));
                match flow {
                    Flow::ToRoot => self.drive(sides.gather(own, root)),
                    Flow::FromRoot => self.drive(sides.scatter(own, root)),
                }
            }
            (Role::Root, signature) => {
                let row = self.roots_row(flow, all)?;
                self.root_across(flow, signature.size(row.part(0).len()), Parts::Row(row))
            }
            (Role::Idle, _) => self.idle(),
        }
    }

    /// Gatherv or scatterv, as [`equal_blocks`](Self::equal_blocks).
    pub(super) fn unequal_blocks(
        self,
        flow: Flow,
        own: Option<Buffer<'a>>,
        all: Option<Blocks<'a>>,
        root: Root,
    ) -> Result<D::Output> {
        match self.role(root)? {
            (Role::Within(root), signature) => {
                let (own, parts) = self.uneven(flow, own, all, root)?;
                let team = self.team(signature.varied());
                match flow {
                    Flow::ToRoot => self.drive(uneven::gatherv(team, own, parts, root)),
                    Flow::FromRoot => self.drive(uneven::scatterv(team, parts, own, root)),
                }
            }
            (Role::Facing(root), signature) => {
                let own = self.block(flow, own)?;
                let team = self.team(signature.varied());
                match flow {
                    Flow::ToRoot => self.drive(inter::send(team, root, own)),
                    Flow::FromRoot => self.drive(inter::recv(team, root, own)),
                }
            }
            (Role::Root, signature) => {
                let parts = self.roots_blocks(flow, all)?;
                self.root_across(flow, signature.varied(), parts)
            }
            (Role::Idle, _) => self.idle(),
        }
    }

    /// The root's part, on an intercommunicator.
    fn root_across(self, flow: Flow, signature: Signature, parts: Parts<'a>) -> Result<D::Output> {
        let team = self.team(signature);
        match flow {
            Flow::ToRoot => self.drive(inter::gather_at_root(team, parts)),
            Flow::FromRoot => self.drive(inter::scatter_at_root(team, parts)),
        }
    }

    /// The one buffer of a rank that is not the root.
    fn block(&self, flow: Flow, own: Option<Buffer<'a>>) -> Result<View<'a>> {
        self.check.view(self.check.given(own, flow.buffers().0)?)
    }

    fn roots_row(&self, flow: Flow, all: Option<Buffer<'a>>) -> Result<Row<'a>> {
        self.check.row(self.check.given(all, flow.buffers().1)?, self.comm.peers().size())
    }

    fn roots_blocks(&self, flow: Flow, all: Option<Blocks<'a>>) -> Result<Parts<'a>> {
        Ok(self.check.blocks(self.check.given(all, flow.buffers().1)?, self.comm.peers().size())?.0)
    }

    /// This rank's block, and on the root everyone's, which are equal.
    fn even(
        &self,
        flow: Flow,
        own: Option<Buffer<'a>>,
        all: Option<Buffer<'a>>,
        root: usize,
    ) -> Result<(View<'a>, Option<Row<'a>>)> {
        if self.comm.rank() != root {
            return Ok((self.block(flow, own)?, None));
        }
        let row = self.roots_row(flow, all)?;
        Ok((self.roots_own(flow, own, row.part(root), row.all)?, Some(row)))
    }

    /// This rank's block, and on the root everyone's, which may differ.
    fn uneven(
        &self,
        flow: Flow,
        own: Option<Buffer<'a>>,
        all: Option<Blocks<'a>>,
        root: usize,
    ) -> Result<(View<'a>, Option<Parts<'a>>)> {
        if self.comm.rank() != root {
            return Ok((self.block(flow, own)?, None));
        }
        let parts = self.roots_blocks(flow, all)?;
        Ok((self.roots_own(flow, own, parts.part(root), parts.part(root))?, Some(parts)))
    }

    fn roots_own(
        &self,
        flow: Flow,
        own: Option<Buffer<'a>>,
        part: View<'a>,
        all: View<'a>,
    ) -> Result<View<'a>> {
        let own = self.check.own(own, part, all)?;
        match flow {
            Flow::ToRoot => self.check.same_len(own, part)?,
            Flow::FromRoot => self.check.same_len(part, own)?,
        }
        Ok(own)
    }
}
