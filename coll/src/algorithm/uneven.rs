//! Gatherv and scatterv, where only the root and a block's owner know its size.
//!
//! On many ranks, a tree carries a record for each: its rank, its block's length and, if that is
//! short, the block. Long blocks go straight between owner and root, so relays need bounded room.

use oxmpi_base::{Error, ErrorKind, Result};
use oxmpi_tuning::coll::Rooted;

use super::{gather, scatter};
use crate::batch::Batch;
use crate::parts::Parts;
use crate::scratch::Scratch;
use crate::table::Case;
use crate::team::Team;
use crate::tree::Tree;
use crate::view::View;

/// Only the root has `parts`. Its `own` block may be one of them.
pub async fn gatherv(
    team: Team<'_>,
    own: View<'_>,
    parts: Option<Parts<'_>>,
    root: usize,
) -> Result<()> {
    let mut relayed = None;
    let case = Case::new(&team, 0);
    if case.gatherv() == Rooted::Tree {
        let (radix, limit) = (case.radix(), team.tuning().gatherv_tree_block);
        relayed = Some(limit);
        let tree = Tree::new(team.rank, team.size(), root, radix);
        let mut scratch = Scratch::new();
        let mut records = Records::new(&team, &tree, &mut scratch, limit)?;
        records.push(team.rank, own);
        for child in tree.nearest_first() {
            records.len += team.recv(child.start, records.room()).or_shorter().await?;
        }
        if let Some(parent) = tree.parent {
            team.send(parent, records.between(0, records.len)).await?;
        }
        if let Some(parts) = parts {
            return receive_recorded(&team, &records, parts, own).await;
        }
    }
    match parts {
        Some(parts) => gather::direct(&team, Some(own), parts).await,
        None if relayed.is_some_and(|limit| own.len() <= limit) => Ok(()),
        None => team.for_block(own.len()).send(root, own).await.map(drop),
    }
}

/// Stores the blocks that came in `records`, and receives those that were too long to.
async fn receive_recorded(
    team: &Team<'_>,
    records: &Records<'_>,
    parts: Parts<'_>,
    own: View<'_>,
) -> Result<()> {
    let mut batch = Batch::new();
    let mut at = 0;
    for _ in 0..team.size() {
        let record = records.read(team, &mut at)?;
        let part = parts.part(record.rank);
        team.check_block(record.rank, record.len, part.len())?;
        match record.block {
            _ if record.rank == team.rank => part.copy_prefix(own),
            Some(block) => part.copy_prefix(block),
            None => batch.recv_block(team, record.rank, part),
        }
        if batch.len() >= team.most_peers() {
            batch.finish().await?;
        }
    }
    batch.finish().await
}

/// Only the root has `parts`. Its `own` block may be one of them.
pub async fn scatterv(
    team: Team<'_>,
    parts: Option<Parts<'_>>,
    own: View<'_>,
    root: usize,
) -> Result<()> {
    let case = Case::new(&team, 0);
    if case.gatherv() == Rooted::Direct {
        return match parts {
            Some(parts) => scatter::direct(&team, parts, Some(own)).await,
            None => team.recv(root, own).await.map(drop),
        };
    }
    let (radix, relayed) = (case.radix(), team.tuning().gatherv_tree_block);
    let tree = Tree::new(team.rank, team.size(), root, radix);
    let mut scratch = Scratch::new();
    let mut records = Records::new(&team, &tree, &mut scratch, relayed)?;
    if let Some(parts) = parts {
        (0..team.size()).for_each(|rank| records.push(rank, parts.part(rank)));
    }
    if let Some(parent) = tree.parent {
        records.len = team.recv(parent, records.room()).or_shorter().await?;
    }
    let mine = pass_down(&team, &tree, &records).await?;
    team.check_block(root, mine.len, own.len())?;

    let Some(parts) = parts else {
        return match mine.block {
            Some(block) => {
                own.copy_prefix(block);
                Ok(())
            }
            None => team.recv(root, own).await.map(drop),
        };
    };
    let mut batch = Batch::new();
    for rank in (0..team.size()).filter(|&rank| rank != root && parts.part(rank).len() > relayed) {
        if batch.len() >= team.most_peers() {
            batch.finish().await?;
        }
        batch.send_block(&team, rank, parts.part(rank));
    }
    own.copy_prefix(parts.part(root));
    batch.finish().await
}

/// Sends each child its subtree's records, which are in rank order, and returns this rank's.
async fn pass_down<'v>(team: &Team<'_>, tree: &Tree, records: &Records<'v>) -> Result<Record<'v>> {
    let (mut starts, mut at) = (vec![0], 0);
    for _ in tree.subtree() {
        records.read(team, &mut at)?;
        starts.push(at);
    }
    let start = |rank: usize| starts[rank - tree.subtree().start];
    let mut batch = Batch::new();
    for child in tree.farthest_first() {
        batch.send(team, child.start, records.between(start(child.start), start(child.end)));
    }
    batch.finish().await?;
    records.read(team, &mut start(team.rank))
}

/// The bytes of a record's rank, and then of its length.
const RANK: usize = size_of::<u32>();
const HEADER: usize = RANK + size_of::<u64>();

/// Records, one after another.
struct Records<'v> {
    bytes: View<'v>,
    len: usize,
    /// The longest block that a record holds.
    relayed: usize,
}

struct Record<'v> {
    rank: usize,
    len: usize,
    block: Option<View<'v>>,
}

impl<'v> Records<'v> {
    /// Room for the records of this rank's subtree.
    fn new<'a>(
        team: &Team<'a>,
        tree: &Tree,
        scratch: &'v mut Scratch<'a>,
        relayed: usize,
    ) -> Result<Self> {
        let bytes = scratch.bytes(team.pool(), tree.subtree().len() * (HEADER + relayed))?;
        Ok(Self { bytes, len: 0, relayed })
    }

    fn between(&self, start: usize, end: usize) -> View<'v> {
        self.bytes.slice(start..end)
    }

    fn room(&self) -> View<'v> {
        self.between(self.len, self.bytes.count())
    }

    fn push(&mut self, rank: usize, block: View<'_>) {
        let room = self.room();
        room.slice(0..RANK).write(&(rank as u32).to_le_bytes());
        room.slice(RANK..HEADER).write(&(block.len() as u64).to_le_bytes());
        self.len += HEADER;
        if block.len() <= self.relayed {
            room.slice(HEADER..HEADER + block.len()).copy_from(block);
            self.len += block.len();
        }
    }

    /// Reads the record at `at`, and moves that past it.
    fn read(&self, team: &Team<'_>, at: &mut usize) -> Result<Record<'v>> {
        let malformed = || Error::new(ErrorKind::Other, "a peer sent a malformed list of blocks");
        let mut take = |len: usize| {
            *at += len;
            (*at <= self.len).then(|| self.between(*at - len, *at)).ok_or_else(malformed)
        };
        let (mut rank, mut len) = ([0; RANK], [0; HEADER - RANK]);
        take(rank.len())?.read(&mut rank);
        take(len.len())?.read(&mut len);
        let (rank, len) = (u32::from_le_bytes(rank) as usize, u64::from_le_bytes(len) as usize);
        let block = (len <= self.relayed).then(|| take(len)).transpose()?;
        if rank < team.size() { Ok(Record { rank, len, block }) } else { Err(malformed()) }
    }
}
