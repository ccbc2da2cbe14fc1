//! The calls without a root that only move data.

use oxmpi_base::{ErrorKind, Result};
use oxmpi_progress::Buffer;

use super::{Driver, Launch};
use crate::algorithm::{allgather, alltoall, barrier, neighbor};
use crate::call::Blocks;
use crate::parts::Parts;
use crate::rounds::OwnBlock;
use crate::table::{Allgather, Alltoall, Barrier, Case};

/// How one side of a neighbourhood collective holds its blocks.
pub(super) enum Layout<'a> {
    Repeated(Buffer<'a>),
    Row(Buffer<'a>),
    Blocks(Blocks<'a>),
}

impl<'a, D: Driver<'a>> Launch<'a, D> {
    #[inline(always)]
    pub(super) fn barrier(self) -> Result<D::Output> {
        let team = self.team(self.signature());
        if let Some(sides) = self.sides(&team) {
            return self.drive_apart(move || sides.barrier());
        }
        if team.nodes.is_none()
            && Case::new(&team, 0).choose::<Barrier>(&team) == Barrier::Dissemination
        {
            return self.play(team, barrier::dissemination(team), None);
        }
        self.drive_apart(move || barrier::run(team))
    }

    #[inline(always)]
    pub(super) fn allgather(self, send: Option<Buffer<'a>>, recv: Buffer<'a>) -> Result<D::Output> {
        let row = self.check.row(recv, self.comm.peers().size())?;
        if self.comm.is_inter() {
            let own = self.check.view(self.check.given(send, "send")?)?;
            self.check.apart(own, row.all)?;
            let sides = self.facing(self.signature().varied());
            return self.drive_apart(move || sides.allgather(own, row));
        }
        let part = row.part(self.comm.rank());
        let own = self.check.own(send, part, row.all)?;
        self.check.same_len(own, part)?;
        let team = self.team(self.signature().size(own.len()));
        if team.nodes.is_none()
            && own.is_dense()
            && part.is_dense()
            && Case::new(&team, own.len()).choose::<Allgather>(&team) == Allgather::Doubling
        {
            let rounds = allgather::doubling(&team, own, row);
            return self.play(team, rounds, Some(OwnBlock { from: own, to: part }));
        }
        self.drive_apart(move || allgather::run(team, own, Parts::Row(row), row.all.len()))
    }

    pub(super) fn allgatherv(
        self,
        send: Option<Buffer<'a>>,
        recv: Blocks<'a>,
    ) -> Result<D::Output> {
        let peers = self.comm.peers().size();
        let (parts, total) = self.check.blocks(recv, peers)?;
        if self.comm.is_inter() {
            let own = self.check.view(self.check.given(send, "send")?)?;
            let sides = self.facing(self.signature().varied());
            return self.drive(sides.allgatherv(own, parts));
        }
        let part = parts.part(self.comm.rank());
        let own = self.check.own(send, part, part)?;
        self.check.same_len(own, part)?;
        let lengths = (0..peers).map(|peer| parts.part(peer).len());
        let team = self.team(self.signature().size(total).division(lengths));
        self.drive(allgather::run(team, own, parts, total))
    }

    pub(super) fn alltoall(self, send: Option<Buffer<'a>>, recv: Buffer<'a>) -> Result<D::Output> {
        self.not_in_place_across(&send)?;
        let peers = self.comm.peers().size();
        let recv = self.check.row(recv, peers)?;
        let send = send.map(|send| self.check.row(send, peers)).transpose()?;
        if let Some(send) = send {
            self.check.apart(send.all, recv.all)?;
            if self.comm.is_inter() {
                let (team, size) = (self.team(self.signature().varied()), self.comm.size());
                return self.drive(alltoall::across(
                    team,
                    size,
                    Parts::Row(send),
                    Parts::Row(recv),
                ));
            }
            self.check.same_len(send.part(0), recv.part(0))?;
        }
        let team = self.team(self.signature().size(recv.part(0).len()));
        let algorithm: Alltoall = Case::new(&team, recv.part(0).len()).choose(&team);
        if let (Some(send), Alltoall::Pairwise { window: 1 }) = (send, algorithm) {
            let own = OwnBlock { from: send.part(team.rank), to: recv.part(team.rank) };
            return self.play(team, alltoall::one_by_one(&team, send, recv), Some(own));
        }
        self.drive_apart(move || alltoall::run(team, send, recv))
    }

    pub(super) fn alltoallv(self, send: Option<Blocks<'a>>, recv: Blocks<'a>) -> Result<D::Output> {
        self.not_in_place_across(&send)?;
        let (peers, rank) = (self.comm.peers().size(), self.comm.rank());
        let (recv, _) = self.check.blocks(recv, peers)?;
        let send =
            send.map(|send| self.check.blocks(send, peers)).transpose()?.map(|(send, _)| send);
        if let Some(send) = send {
            (0..peers).try_for_each(|peer| self.check.apart(send.part(peer), recv.part(peer)))?;
            if self.comm.is_inter() {
                let (team, size) = (self.team(self.signature().varied()), self.comm.size());
                return self.drive(alltoall::across(team, size, send, recv));
            }
            self.check.same_len(send.part(rank), recv.part(rank))?;
        }
        let team = self.team(self.signature().varied());
        self.drive(alltoall::uneven(team, send, recv))
    }

    pub(super) fn neighbors(self, send: Layout<'a>, recv: Layout<'a>) -> Result<D::Output> {
        let Some(topology) = self.comm.neighborhood() else {
            let complaint = format_args!("the communicator has no topology");
            return Err(self.check.error(ErrorKind::Topology, complaint));
        };
        let parts = |layout, peers| match layout {
            // A rank that sends to no one need not have a buffer.
            Layout::Repeated(block) if peers > 0 => self.check.view(block).map(Parts::Repeated),
            Layout::Repeated(row) | Layout::Row(row) => self.check.row(row, peers).map(Parts::Row),
            Layout::Blocks(blocks) => self.check.blocks(blocks, peers).map(|(parts, _)| parts),
        };
        let send = parts(send, topology.destinations.len())?;
        let recv = parts(recv, topology.sources.len())?;
        let team = self.team(self.signature().varied());
        self.drive(neighbor::run(team, topology, send, recv))
    }
}
