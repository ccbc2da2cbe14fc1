//! How the members of a new communicator come to share its context.

use oxmpi_datatype::Primitive;
use oxmpi_pml::{Label, Sink, Source};

use super::Comm;
use crate::{Buffer, Group, Runtime, coll};
use crate::{Error, ErrorKind, Result};

/// The members of a new communicator, and where they meet.
pub(super) struct Meeting<'a> {
    pub(super) runtime: &'a Runtime,
    pub(super) group: &'a Group,
    pub(super) rank: usize,
    pub(super) label: Label,
}

impl Meeting<'_> {
    /// Has member 0 issue a context, and passes it down a binomial tree.
    ///
    /// `arguments` is a [`digest`] of what all members must have given alike.
    pub(super) async fn agree(self, arguments: u64) -> Result<u64> {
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
                runtime.post_recv(parent, label, Sink::bytes(words.as_mut_ptr().cast(), len))
            }
            .await?;
            reach
        };
        for child in (0..reach.ilog2()).rev().filter_map(|level| group.get(rank + (1 << level))) {
            // SAFETY: as above.
            unsafe { runtime.post_send(child, label, Source::bytes(words.as_ptr().cast(), len)) }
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
    /// A meeting of some of its ranks, as its collective call number `sequence`.
    pub(super) fn meeting<'a>(
        &'a self,
        sequence: i32,
        group: &'a Group,
        rank: usize,
    ) -> Meeting<'a> {
        let label = Label { context: self.context() | 1, tag: sequence, signature: coll::CREATION };
        self.runtime.diagnosis().history.remember(label);
        Meeting { runtime: &self.runtime, group, rank, label }
    }
}

impl Runtime {
    pub(super) fn issue_context(&self) -> u64 {
        self.communicators().issue(self.rank(), self.size())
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

/// A hash that is the same in every build.
pub(super) fn digest(numbers: impl IntoIterator<Item = u64>) -> u64 {
    let mix =
        |digest: u64, n: u64| (digest.rotate_left(29) ^ n).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    numbers.into_iter().fold(1, mix)
}

/// Checks the tag that tells concurrent creations apart.
pub(super) fn check_tag(tag: i32) -> Result<()> {
    if tag < 0 {
        return Err(Error::new(ErrorKind::Tag, format!("the tag {tag} is negative")));
    }
    Ok(())
}
