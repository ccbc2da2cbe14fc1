//! The one step that every reduction is made of: receive, and combine.

use oxmpi_base::Result;
use oxmpi_btl::Combine;
use oxmpi_datatype::{Datatype, Op};
use oxmpi_pml::{Side, Sink};

use crate::batch::step;
use crate::round::{PeerData, Round};
use crate::scratch::Scratch;
use crate::team::Team;
use crate::view::View;

/// An operation that has been found to suit its datatype.
#[derive(Clone, Copy)]
pub(crate) struct Reducer<'a> {
    op: &'a Op,
    kernel: Option<Combine>,
}

/// Terms to be received and combined with this rank's own.
#[derive(Clone, Copy)]
pub(crate) struct Merge<'v> {
    pub(crate) from: usize,
    pub(crate) mine: View<'v>,
    /// Where the result goes, which may be `mine`.
    pub(crate) out: View<'v>,
}

impl<'v> Merge<'v> {
    /// The round in which both ranks do this merge, each sending the other its own terms.
    #[inline(always)]
    pub(crate) fn mutual(self, team: &Team<'_>, kernel: Combine) -> Round<'v> {
        let sink = self.out.combining(kernel, self.mine, side(team, self.from));
        Round::with_sink((self.from, self.mine), (self.from, self.out), sink)
    }
}

impl<'a> Reducer<'a> {
    #[inline(always)]
    pub(crate) fn new(op: &'a Op, datatype: &Datatype) -> Result<Self> {
        let kernel = op.combine(datatype);
        if kernel.is_none() {
            op.check(datatype)?;
        }
        Ok(Self { op, kernel })
    }

    pub(crate) fn is_commutative(&self) -> bool {
        self.op.is_commutative()
    }

    /// What combines terms as they arrive, if anything can.
    #[inline(always)]
    pub(crate) fn kernel(&self) -> Option<Combine> {
        self.kernel
    }

    /// Replaces each element of `right` by `left ∘ right`.
    #[inline(always)]
    pub(crate) fn apply(&self, left: View<'_>, right: View<'_>) {
        match self.kernel {
            Some(kernel) => right.combine(kernel, left),
            None => right.apply(self.op, left),
        }
    }

    /// A sink that does `merge` as the terms arrive, if the operation has a kernel.
    #[inline]
    fn on_arrival(&self, team: &Team<'_>, merge: &Merge<'_>) -> Option<Sink> {
        Some(merge.out.combining(self.kernel?, merge.mine, side(team, merge.from)))
    }

    pub(crate) async fn merge(&self, team: &Team<'_>, merge: Merge<'_>) -> Result<()> {
        match self.on_arrival(team, &merge) {
            Some(sink) => team.post_recv(merge.from, merge.out, sink).await.map(drop),
            None => self.merge_afterwards(team, None, merge).await,
        }
    }

    /// Sends `outgoing`, which does not overlap the result, during a merge.
    #[inline]
    pub(crate) async fn exchange(
        &self,
        team: &Team<'_>,
        outgoing: PeerData<'_>,
        merge: Merge<'_>,
    ) -> Result<()> {
        match self.on_arrival(team, &merge) {
            Some(sink) => team
                .start(Round::with_sink(outgoing, (merge.from, merge.out), sink))
                .await
                .map(drop),
            None => self.merge_afterwards(team, Some(outgoing), merge).await,
        }
    }

    /// Merges with an operation that works only in place, on whole elements, and outside the engine.
    async fn merge_afterwards(
        &self,
        team: &Team<'_>,
        outgoing: Option<PeerData<'_>>,
        Merge { from, mine, out }: Merge<'_>,
    ) -> Result<()> {
        let theirs_first = matches!(side(team, from), Side::Left);
        let mut scratch = Scratch::new();
        let theirs =
            if theirs_first || out.is(mine) { scratch.like(team.pool(), out)? } else { out };
        step(team, outgoing, Some((from, theirs))).await?;
        if theirs_first {
            out.copy_from(mine);
            out.apply(self.op, theirs);
        } else {
            theirs.apply(self.op, mine);
            out.copy_from(theirs);
        }
        Ok(())
    }
}

/// Lower ranks' terms go on the left. That keeps rank order (MPI 4.1, 6.9.5), and gives two
/// ranks that exchange terms the same bits.
#[inline]
fn side(team: &Team<'_>, from: usize) -> Side {
    if from < team.rank { Side::Left } else { Side::Right }
}

/// Two buffers that hold the partial result alternately, so that each round can send the last one
/// while it writes the next. The last goes to the caller's own buffer.
pub(crate) struct DoubleBuffer<'v> {
    /// The partial result so far.
    pub(crate) current: View<'v>,
    next: View<'v>,
    after: View<'v>,
}

impl<'v> DoubleBuffer<'v> {
    /// Prepares for `merges` merges that lead from `terms` to `result`.
    #[inline(always)]
    pub(crate) fn new<'a>(
        team: &Team<'a>,
        scratch: &'v mut Scratch<'a>,
        terms: View<'v>,
        result: View<'v>,
        merges: u32,
    ) -> Result<Self> {
        let in_place = terms.is(result);
        if merges == 1 && !in_place {
            return Ok(Self { current: terms, next: result, after: result });
        }
        if merges == 0 {
            result.copy_from(terms);
            return Ok(Self { current: result, next: result, after: result });
        }
        let spare = scratch.like(team.pool(), result)?;
        if merges.is_multiple_of(2) {
            return Ok(Self { current: terms, next: spare, after: result });
        }
        if in_place {
            spare.copy_from(terms);
        }
        Ok(Self { current: if in_place { spare } else { terms }, next: result, after: spare })
    }

    /// The next merge, with the terms that `from` sends.
    #[inline(always)]
    pub(crate) fn advance(&mut self, from: usize) -> Merge<'v> {
        let merge = Merge { from, mine: self.current, out: self.next };
        *self = Self { current: self.next, next: self.after, after: self.next };
        merge
    }
}
