//! How the members of a new communicator come to share its context.

use oxmpi_base::{Error, ErrorKind, Group, Result};
use oxmpi_btl::Rank;
use oxmpi_datatype::Primitive;
use oxmpi_pml::{Label, Sink, Source};
use oxmpi_progress::{Buffer, Transfer};

use super::Comm;
use crate::Runtime;
use crate::coll::{self, Call, Root};

/// The members of a new communicator, and the label under which they agree on its context.
pub(super) struct Agreement<'a> {
    pub(super) runtime: &'a Runtime,
    pub(super) group: &'a Group,
    pub(super) rank: usize,
    pub(super) label: Label,
}

impl Agreement<'_> {
    /// Has member 0 issue a context, and passes it down a binomial tree.
    ///
    /// `arguments` is a digest of what all members must have given alike.
    pub(super) async fn run(self, arguments: u64) -> Result<u64> {
        let Self { runtime, group, rank, label } = self;
        let mut words = [0, arguments];
        let len = size_of_val(&words);
        let reach = if rank == 0 {
            words[0] = runtime.issue_context();
            group.size().next_power_of_two()
        } else {
            let reach = 1 << rank.trailing_zeros();
            let parent = group.world_rank(rank - reach);
            // SAFETY: the words outlive the transfer, and nothing else uses them until it ends.
            unsafe {
                Transfer::receive(
                    runtime,
                    parent,
                    label,
                    Sink::bytes(words.as_mut_ptr().cast(), len),
                )
            }
            .await?;
            reach
        };
        for child in (0..reach.ilog2()).rev().filter_map(|level| group.get(rank + (1 << level))) {
            // SAFETY: as above.
            unsafe {
                Transfer::send(runtime, child, label, Source::bytes(words.as_ptr().cast(), len))
            }
            .await?;
        }
        if words[1] != arguments {
            let (ours, leader) = (runtime.rank(), group.world_rank(0));
            let message = format!(
                "ranks {leader} and {ours} gave different arguments for one new communicator: \
                 all its members must give the same group and topology"
            );
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        Ok(words[0])
    }
}

impl Comm {
    /// An agreement among some of its ranks, as its collective call number `sequence`.
    pub(super) fn agreement<'a>(
        &'a self,
        sequence: i32,
        group: &'a Group,
        rank: usize,
    ) -> Agreement<'a> {
        let label =
            Label { context: self.collective_context(), tag: sequence, signature: coll::CREATION };
        self.runtime.workspace().history.remember(label);
        Agreement { runtime: &self.runtime, group, rank, label }
    }
}

/// The bytes of `count` values.
#[inline]
pub(super) fn bytes<T>(base: *mut T, count: usize) -> Buffer<'static> {
    Buffer {
        base: base.cast(),
        count: count * size_of::<T>(),
        datatype: Primitive::Byte.datatype(),
    }
}

/// Checks the tag that tells concurrent creations apart.
pub(super) fn check_tag(tag: i32) -> Result<()> {
    if tag < 0 {
        return Err(Error::new(ErrorKind::Tag, format!("the tag {tag} is negative")));
    }
    Ok(())
}

impl Comm {
    pub(super) fn require_outside(&self, world_rank: Rank) -> Result<()> {
        if self.peers().contains(world_rank) {
            let message = format!(
                "world rank {world_rank} is on both sides of an intercommunicator, \
                 whose groups must be disjoint"
            );
            return Err(Error::new(ErrorKind::Rank, message));
        }
        Ok(())
    }

    pub(super) async fn exchange<T: Into<u64>>(
        &self,
        (peer, label): (Rank, Label),
        ours: &[T],
        theirs: &mut [T],
    ) -> Result<()> {
        // SAFETY: the slices outlive the exchange, and any bytes are an integer.
        let exchange = unsafe {
            let source = Source::bytes(ours.as_ptr().cast(), size_of_val(ours));
            let sink = Sink::bytes(theirs.as_mut_ptr().cast(), size_of_val(theirs));
            Transfer::exchange(self.progress(), label, Some((peer, source)), (peer, sink))
        };
        exchange.await.map(drop)
    }

    pub(super) async fn broadcast<T: Into<u64>>(
        &self,
        numbers: &mut [T],
        root: usize,
    ) -> Result<()> {
        let data = Some(bytes(numbers.as_mut_ptr(), numbers.len()));
        let call = Call::Bcast { data, root: Root::Rank(root) };
        // SAFETY: the slice outlives the call, and any bytes are an integer.
        unsafe { coll::run(self, self.next_sequence(), call) }.await
    }
}
