//! Algorithms that are nothing but a series of exchanges, as those for short messages are.
//!
//! Such an algorithm only describes its rounds. A blocking call then runs them as a plain loop, which
//! saves the few hundred instructions that a future spends on storing and reloading its state.

use std::marker::PhantomData;

use oxmpi_pml::{Sink, Source};

use super::team::{Leg, Team};
use super::view::View;
use crate::Result;

/// One send and one receive, of memory that is valid for `'v`.
pub(super) struct Round<'v> {
    pub(super) to: usize,
    pub(super) source: Source,
    pub(super) from: usize,
    pub(super) sink: Sink,
    memory: PhantomData<View<'v>>,
}

impl<'v> Round<'v> {
    #[inline(always)]
    pub(super) fn new(outgoing: Leg<'v>, incoming: Leg<'v>) -> Self {
        Self::with_sink(outgoing, incoming, incoming.1.sink())
    }

    /// With a `sink` that writes only the incoming view.
    #[inline(always)]
    pub(super) fn with_sink((to, data): Leg<'v>, (from, _): Leg<'v>, sink: Sink) -> Self {
        Self { to, source: data.source(), from, sink, memory: PhantomData }
    }

    /// Messages without data.
    #[inline(always)]
    pub(super) fn signal(to: usize, from: usize) -> Self {
        Self { to, source: Source::EMPTY, from, sink: Sink::EMPTY, memory: PhantomData }
    }
}

/// A rank's own block and its place in the result. It is copied once the first send is on its way.
#[derive(Clone, Copy)]
pub(super) struct OwnBlock<'v> {
    pub(super) from: View<'v>,
    pub(super) to: View<'v>,
}

#[inline(always)]
fn settle(own: Option<OwnBlock<'_>>) {
    if let Some(OwnBlock { from, to }) = own {
        to.copy_from(from);
    }
}

/// A number of rounds, and what makes each from its index. They are made once, in order.
pub(super) struct Rounds<F>(pub(super) usize, pub(super) F);

impl<'v, F: FnMut(usize) -> Round<'v>> Rounds<F> {
    pub(super) async fn play(self, team: Team<'_>, mut own: Option<OwnBlock<'_>>) -> Result<()> {
        let Self(count, mut round) = self;
        for index in 0..count {
            let exchange = team.start(round(index));
            settle(own.take());
            exchange.await?;
        }
        settle(own);
        Ok(())
    }

    /// As [`play`](Self::play), but it blocks, in the MPI function `call`.
    #[inline(always)]
    pub(super) fn play_now(
        self,
        call: &'static str,
        team: &Team<'_>,
        own: Option<OwnBlock<'_>>,
    ) -> Result<()> {
        let Self(count, mut round) = self;
        if count == 0 {
            settle(own);
            return Ok(());
        }
        // Outside the loop, the first round is compiled knowing its index.
        team.exchange_now(call, round(0), || settle(own))?;
        for index in 1..count {
            team.exchange_now(call, round(index), || {})?;
        }
        Ok(())
    }
}
