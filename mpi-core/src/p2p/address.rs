//! The envelope of a message as a call gives it, and its checks (MPI 4.1, 3.2.3).

use oxmpi_base::{Error, ErrorKind, Result};
use oxmpi_btl::Rank;
use oxmpi_pml::{ANY_SOURCE, ANY_TAG, Label};
use oxmpi_progress::{Origin, Peer};

use crate::Comm;

/// The largest tag.
pub const MAX_TAG: i32 = i32::MAX;

/// Where a message goes, or which one is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// The other end.
    pub peer: Peer,
    /// The tag, which in a receive may be [`ANY_TAG`].
    pub tag: i32,
    /// Names the element type, or is 0. A receive that names another than its message fails with
    /// [`ErrorKind::Type`], and leaves the message to be received.
    pub signature: u64,
}

/// A checked address: a world rank, and a label. `None` stands for the null process.
pub(super) type Resolved = Option<(Rank, Label)>;

impl Comm {
    /// Checks the address of a send, as a persistent request must when it is made.
    #[inline(always)]
    pub fn destination(&self, to: Address) -> Result<Resolved> {
        match to.peer {
            _ if to.tag < 0 => Err(bad_tag(to.tag)),
            Peer::Any => Err(Error::new(ErrorKind::Rank, "a send cannot go to any rank: name one")),
            _ => self.source(to),
        }
    }

    /// Checks the address of a receive.
    #[inline(always)]
    pub fn source(&self, from: Address) -> Result<Resolved> {
        let Address { peer, tag, signature } = from;
        let rank = match peer {
            _ if tag < ANY_TAG => return Err(bad_tag(tag)),
            Peer::Rank(rank) => self.peers().get(rank).ok_or_else(|| self.bad_rank(rank))?,
            Peer::Any => ANY_SOURCE,
            Peer::Null => return Ok(None),
        };
        Ok(Some((rank, Label { context: self.context(), tag, signature })))
    }

    #[inline(always)]
    pub(super) fn origin(&self, peer: Peer) -> Origin {
        match peer {
            Peer::Rank(rank) => Origin::Rank(rank),
            _ => match self.twin() {
                Some((_, twin)) => Origin::AmongHosts(twin.peers),
                None => Origin::Among(self.peers().clone()),
            },
        }
    }

    /// The rank here of `world_rank`, whose message matched a receive from `asked`.
    #[inline(always)]
    pub(super) fn sender(&self, asked: Peer, world_rank: Rank) -> Peer {
        match asked {
            Peer::Any => self.peers().rank_of(world_rank).map_or(Peer::Any, Peer::Rank),
            _ => asked,
        }
    }

    #[cold]
    fn bad_rank(&self, rank: usize) -> Error {
        let size = self.peers().size();
        let group = if self.is_inter() { "remote group" } else { "communicator" };
        Error::new(ErrorKind::Rank, format!("there is no rank {rank} in a {group} of {size}"))
    }
}

#[cold]
fn bad_tag(tag: i32) -> Error {
    Error::new(ErrorKind::Tag, format!("the tag {tag} is not from 0 to {MAX_TAG}"))
}
