//! The calls that move data to or from a root.

use super::{Driver, Launch, Role};
use crate::Result;
use crate::raw::Buffer;
use crate::raw::coll::algorithm::{bcast, gather, inter, scatter, uneven};
use crate::raw::coll::call::{Blocks, Root};
use crate::raw::coll::parts::{Parts, Row};
use crate::raw::coll::table::{Bcast, Case};
use crate::raw::coll::view::View;

/// Which way the blocks go.
#[derive(Clone, Copy)]
enum Flow {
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

    pub(super) fn gather(
        self,
        send: Option<Buffer<'a>>,
        recv: Option<Buffer<'a>>,
        root: Root,
    ) -> Result<D::Output> {
        match self.role(root)? {
            (Role::Within(root), signature) => {
                let (own, row) = self.even(Flow::ToRoot, send, recv, root)?;
                let team = self.team(signature.size(own.len()));
                self.drive(gather::run(team, own, row, root))
            }
            (Role::Facing(root), signature) => {
                let own = self.block(Flow::ToRoot, send)?;
                let sides = self.facing(signature.size(own.len()));
                self.drive(sides.gather(own, root))
            }
            (Role::Root, signature) => {
                let row = self.roots_row(Flow::ToRoot, recv)?;
                let team = self.team(signature.size(row.part(0).len()));
                self.drive(inter::gather_at_root(team, Parts::Row(row)))
            }
            (Role::Idle, _) => self.idle(),
        }
    }

    pub(super) fn scatter(
        self,
        send: Option<Buffer<'a>>,
        recv: Option<Buffer<'a>>,
        root: Root,
    ) -> Result<D::Output> {
        match self.role(root)? {
            (Role::Within(root), signature) => {
                let (own, row) = self.even(Flow::FromRoot, recv, send, root)?;
                let team = self.team(signature.size(own.len()));
                self.drive(scatter::run(team, row, own, root))
            }
            (Role::Facing(root), signature) => {
                let own = self.block(Flow::FromRoot, recv)?;
                let sides = self.facing(signature.size(own.len()));
                self.drive(sides.scatter(own, root))
            }
            (Role::Root, signature) => {
                let row = self.roots_row(Flow::FromRoot, send)?;
                let team = self.team(signature.size(row.part(0).len()));
                self.drive(inter::scatter_at_root(team, Parts::Row(row)))
            }
            (Role::Idle, _) => self.idle(),
        }
    }

    pub(super) fn gatherv(
        self,
        send: Option<Buffer<'a>>,
        recv: Option<Blocks<'a>>,
        root: Root,
    ) -> Result<D::Output> {
        let (role, signature) = self.role(root)?;
        match role {
            Role::Within(root) => {
                let (own, parts) = self.uneven(Flow::ToRoot, send, recv, root)?;
                let team = self.team(signature.varied());
                self.drive(uneven::gatherv(team, own, parts, root))
            }
            Role::Facing(root) => {
                let (own, team) = (self.block(Flow::ToRoot, send)?, self.team(signature.varied()));
                self.drive(inter::send(team, root, own))
            }
            Role::Root => {
                let (parts, team) =
                    (self.roots_blocks(Flow::ToRoot, recv)?, self.team(signature.varied()));
                self.drive(inter::gather_at_root(team, parts))
            }
            Role::Idle => self.idle(),
        }
    }

    pub(super) fn scatterv(
        self,
        send: Option<Blocks<'a>>,
        recv: Option<Buffer<'a>>,
        root: Root,
    ) -> Result<D::Output> {
        let (role, signature) = self.role(root)?;
        match role {
            Role::Within(root) => {
                let (own, parts) = self.uneven(Flow::FromRoot, recv, send, root)?;
                let team = self.team(signature.varied());
                self.drive(uneven::scatterv(team, parts, own, root))
            }
            Role::Facing(root) => {
                let (own, team) =
                    (self.block(Flow::FromRoot, recv)?, self.team(signature.varied()));
                self.drive(inter::recv(team, root, own))
            }
            Role::Root => {
                let (parts, team) =
                    (self.roots_blocks(Flow::FromRoot, send)?, self.team(signature.varied()));
                self.drive(inter::scatter_at_root(team, parts))
            }
            Role::Idle => self.idle(),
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
